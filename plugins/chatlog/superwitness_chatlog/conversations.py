"""From a list of messages to a run: each answer is a model call, and each tool call a step."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from msgspec import structs

from superwitness.plugin.importing import Transcript, read_time, unreadable_time
from superwitness.plugin.steps import (
    Message,
    Part,
    Step,
    Tokens,
    as_usd,
    count_tokens,
    first_of,
    parsed_object,
    read_message,
)
from superwitness.plugin.text import as_text, clip, short_hash, write_json

SOURCE = "chatlog"
# OpenAI's format has no flag for a failed tool, and by custom the result says so first.
_FAILURE = re.compile(r"\s*(\w*error|exception):|\s*Traceback \(most recent call last\)", re.IGNORECASE)


def time_of(fields: Mapping[str, Any]) -> int:
    return read_time(_written_time(fields))


def _written_time(fields: Mapping[str, Any]) -> Any:
    return fields.get("timestamp") or fields.get("created_at") or fields.get("created")


def tokens_of(fields: Mapping[str, Any]) -> Tokens | None:
    usage = parsed_object(fields.get("usage"))
    sent = parsed_object(first_of(usage, "prompt_tokens_details", "input_tokens_details"))
    made = parsed_object(first_of(usage, "completion_tokens_details", "output_tokens_details"))
    read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    return count_tokens(
        first_of(usage, "prompt_tokens", "input_tokens"),
        first_of(usage, "completion_tokens", "output_tokens"),
        sent.get("cached_tokens", read),
        written,
        made.get("reasoning_tokens"),
        # Anthropic's `input_tokens` leaves the cache out.
        cache_apart="prompt_tokens" not in usage and bool(read or written),
    )


@dataclass
class Entry:
    message: Message
    fields: Mapping[str, Any] = field(default_factory=dict)
    """What the log says beside the message, such as its time, model and usage."""
    is_history: bool = False
    """Whether it was only sent as context, so that no call in this log produced it."""


def read_entry(item: Any) -> Entry:
    """A message, bare or under `message`."""
    if not isinstance(item, dict):
        return Entry(read_message(item, "user"))
    is_wrapped = "role" not in item and isinstance(item.get("message"), dict)
    message = item["message"] if is_wrapped else item
    if isinstance(role := message.get("role"), str):
        message = message | {"role": role.strip()}
    return Entry(
        read_message(message, "assistant" if item.get("type") == "reasoning" else "user"), item | message
    )


def doubts(records: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """What is wrong with the fields of messages that are kept all the same."""
    for fields in records:
        if "role" in fields and not read_message({"role": fields["role"]}, "").role:
            yield f"the role {clip(as_text(fields['role']), 40)!r} is unknown, so it was read as `user`"
        if (written := _written_time(fields)) and not read_time(written):
            yield unreadable_time(written)


class Names:
    """Names runs after their content. Equal runs in one file, or under other facets, are different runs."""

    def __init__(self, config: Mapping[str, str]) -> None:
        self._config = config
        self._met: Counter[str] = Counter()

    def name(self, content: Any, label: str = "") -> str:
        digest = short_hash(write_json([content, self._config], sort_keys=True), 16)
        self._met[digest] += 1
        repeat = str(self._met[digest]) if self._met[digest] > 1 else ""
        label = re.sub(r"[^\w.-]+", "-", label[:60], flags=re.ASCII).strip("-")
        return f"{SOURCE}:{'-'.join(filter(None, (label, digest, repeat)))}"


def _same_answer(earlier: Entry, later: Entry) -> bool:
    """The Responses API, and logs of streams, write one answer as several items."""
    if (
        not earlier.message.role == later.message.role == "assistant"
        or earlier.is_history != later.is_history
    ):
        return False
    if "role" not in earlier.fields or "role" not in later.fields:
        return True
    return bool(earlier.fields.get("id")) and earlier.fields.get("id") == later.fields.get("id")


def _whole_answers(entries: list[Entry]) -> list[Entry]:
    groups: list[list[Entry]] = []
    for entry in entries:
        if groups and _same_answer(groups[-1][-1], entry):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return [
        Entry(
            Message(group[0].message.role, tuple(part for entry in group for part in entry.message.parts)),
            {key: value for entry in group for key, value in entry.fields.items() if value is not None},
            group[0].is_history,
        )
        for group in groups
    ]


class _Calls:
    """Pairs tool calls with their results. Logs reuse ids or have none, so each call gets one of its own."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._answered: set[str] = set()
        self._open: defaultdict[str, deque[Step]] = defaultdict(deque)

    def open(self, part: Part, step: Step) -> Part:
        self._uses[part.id] += 1
        use = self._uses[part.id]
        step.call_id = part.id if part.id and use == 1 else f"{part.id or 'call'}#{use}"
        self._open[part.id].append(step)
        if part.id:
            self._open[""].append(step)  # A result without an id answers the oldest call that is open.
        return structs.replace(part, id=step.call_id)

    def answer(self, part: Part, at_ns: int) -> Part | None:
        waiting = self._open[part.id]
        while waiting and waiting[0].call_id in self._answered:
            waiting.popleft()
        if not waiting:
            return None
        step = waiting.popleft()
        self._answered.add(step.call_id)
        step.result, step.end_ns = part.text, at_ns
        if part.failed or _FAILURE.match(part.text[:200]):
            step.error = clip(part.text.strip(), 500) or "failed"
        return structs.replace(part, id=step.call_id, failed=step.error is not None)

    def forget_open(self) -> None:
        self._open.clear()


def transcribe(run: str, entries: list[Entry], about: Mapping[str, Any]) -> Transcript:
    """`about` is what the log says of the whole conversation."""
    transcript = Transcript(run, "conversation", chained=True)
    entries = _whole_answers(entries)
    times = [time_of(entry.fields) for entry in entries]
    known = [ns for ns in times if ns]
    root = transcript.root
    root.start_ns = min(known, default=time_of(about))
    root.end_ns = max(known) if len(set(known)) > 1 else 0
    root.model, root.tokens = as_text(about.get("model")), tokens_of(about)
    # Steps are ordered by time, so they have times only if all of them can.
    answered = [ns for ns, entry in zip(times, entries, strict=True) if _is_answer(entry)]
    if not all(answered) or any(later < earlier for earlier, later in pairwise(known)):
        times = [0] * len(entries)
    calls, tools = _Calls(), as_text(first_of(dict(about), "tools", "functions") or None)
    pending: list[Message] = []
    unanswered: list[tuple[Message, int]] = []
    made: list[Step] = []
    for entry, before_ns, at_ns in zip(entries, [0, *times], times, strict=False):
        if _is_answer(entry):
            step = _model_call(transcript, entry, root.model, calls, before_ns, at_ns)
            step.input, step.tools = tuple(pending), "" if made else tools
            made.append(step)
            pending, unanswered = [], []
            continue
        parts = entry.message.parts
        paired = [calls.answer(part, at_ns) if part.type == "tool_result" else None for part in parts]
        pending.append(Message(entry.message.role, tuple(p or q for p, q in zip(paired, parts, strict=True))))
        if rest := tuple(part for part, pair in zip(parts, paired, strict=True) if not pair):
            unanswered.append((Message(entry.message.role, rest), at_ns or max(before_ns, *answered[-1:], 0)))
    for message, at_ns in unanswered:
        words = "\n".join(part.text for part in message.parts if part.type != "media")
        transcript.add("note", f"{message.role} message", result=words, start_ns=at_ns)
    if not made:
        root.arguments = next((message.text for message in pending if message.role == "user"), "")
    elif len(made) == 1 and not made[0].tokens:
        made[0].tokens, root.tokens = root.tokens, None
    if made and made[-1].error:
        root.error = made[-1].error
    return transcript


def _is_answer(entry: Entry) -> bool:
    return entry.message.role == "assistant" and not entry.is_history


def _model_call(
    transcript: Transcript, entry: Entry, model: str, calls: _Calls, asked_ns: int, at_ns: int
) -> Step:
    fields = dict(entry.fields)
    model = as_text(fields.get("model")) or model
    failure = fields.get("error")
    step = transcript.add(
        "model",
        f"chat {model}".strip(),
        model=model,
        tokens=tokens_of(fields),
        reported_usd=as_usd(parsed_object(fields.get("usage")).get("cost")),
        finish_reason=as_text(first_of(fields, "finish_reason", "stop_reason")),
        error=clip(as_text(parsed_object(failure).get("message") or failure), 500) if failure else None,
        start_ns=asked_ns or at_ns,
        end_ns=at_ns if asked_ns else 0,
    )
    calls.forget_open()
    parts = []
    for part in entry.message.parts:
        if part.type == "tool_call":
            tool = transcript.add("tool", part.name, tool=part.name, arguments=part.text, start_ns=at_ns)
            part = calls.open(part, tool)
        parts.append(part)
    step.output = (Message("assistant", tuple(parts)),)
    return step
