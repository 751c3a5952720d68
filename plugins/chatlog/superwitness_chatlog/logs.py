"""Message logs: a record is a conversation, one message, or one request with its response."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from superwitness.plugin.importing import Imported, Importer, ImportFile
from superwitness.plugin.steps import Message, first_of, parsed_object, read_message
from superwitness.plugin.text import as_text
from superwitness_chatlog.conversations import Entry, Names, doubts, read_entry, time_of, transcribe

_LISTS = ("messages", "conversation", "input")
_ITEM_TYPES = ("function_call", "function_call_output", "reasoning")
_CONVERSATION_IDS = ("conversation_id", "session_id", "sessionId", "thread_id")
_ATTRIBUTES = {
    "case.id": ("case_id", "task_id"),
    "session.id": ("session_id", "sessionId"),
    "user.id": ("user_id", "user"),
    "run.title": ("title",),
}
# How many conversations with the same opening a request is matched against.
_OPEN_CONVERSATIONS = 16


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return (
        "role" in value or value.get("type") in _ITEM_TYPES or "role" in parsed_object(value.get("message"))
    )


def _request(value: Any) -> dict[str, Any] | None:
    """What holds the record's messages, with those under `messages`."""
    if isinstance(value, list):
        value = {"messages": value}
    if not isinstance(value, dict):
        return None
    holder = value | parsed_object(first_of(value, "request", "body"))
    for key in _LISTS:
        if isinstance(found := holder.get(key), list) and found and all(map(_is_message, found)):
            return holder | {"messages": found}
    # The Responses API takes a lone question as text.
    if isinstance(question := holder.get("input"), str) and isinstance(holder.get("response"), dict):
        return holder | {"messages": [{"role": "user", "content": question}]}
    return None


def _unpacked(value: Any) -> list[Any]:
    """The conversations of an export such as `{"conversations": […]}`, or else the value itself."""
    if isinstance(value, dict) and not (_is_message(value) or _request(value)):
        for inner in value.values():
            if isinstance(inner, list) and inner and _request(inner[0]):
                return inner
    return [value]


def _system(fields: dict[str, Any]) -> list[Entry]:
    system = first_of(fields, "system", "instructions")
    return [Entry(read_message({"role": "system", "content": system}, "system"))] if system else []


def _answer(request: dict[str, Any]) -> Entry | None:
    """The response beside a request, in the shape of Chat Completions, Responses or Messages."""
    response = request.get("response", request if "choices" in request else None)
    if response is None and not request.get("error"):
        return None
    fields = {"content": response} if isinstance(response, str | list) else parsed_object(response)
    fields = fields | parsed_object(fields.get("body"))
    if isinstance(choices := fields.get("choices"), list) and choices:
        choice = parsed_object(choices[0])
        fields = fields | choice | parsed_object(choice.get("message"))
    if isinstance(output := fields.get("output"), list):
        parts = tuple(part for item in output for part in read_message(item, "assistant").parts)
    else:
        parts = read_message(fields | {"role": "assistant"}, "assistant").parts
    beside = {key: request[key] for key in ("model", "usage", "error", "timestamp") if key in request}
    return Entry(Message("assistant", parts), beside | fields | {"role": "assistant", "id": None})


@dataclass
class _Conversation:
    run: str = ""
    entries: list[Entry] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)
    sent: list[Message] = field(default_factory=list)
    """The messages of its latest request."""

    def imported(self) -> Imported:
        transcript = transcribe(self.run, self.entries, self.about)
        described = parsed_object(self.about.get("metadata")) | self.about
        for name, keys in _ATTRIBUTES.items():
            if text := as_text(first_of(described, *keys)):
                transcript.attributes[name] = text
        return Imported(transcript.telemetry())


class _Requests:
    """Joins each request to the conversation that it resends, so that no answer is counted twice."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self.by_opening: defaultdict[object, list[_Conversation]] = defaultdict(list)

    def add(self, request: dict[str, Any], entries: list[Entry], answer: Entry) -> None:
        sent = [entry.message for entry in entries]
        question = next((message for message in sent if message.role == "user"), None)
        kin = self.by_opening[as_text(first_of(request, *_CONVERSATION_IDS)), question]
        fitting = [known for known in kin[-_OPEN_CONVERSATIONS:] if _continues(known, sent)]
        answered = [known for known in fitting if sent[len(known.sent)] == known.entries[-1].message]
        if known := max(answered or fitting, key=lambda known: len(known.sent), default=None):
            start = len(known.sent)
            while start < len(sent) and sent[start].role == "assistant":
                start += 1
            entries = entries[start:]
        else:
            about = {key: value for key, value in request.items() if key not in ("usage", "messages")}
            kin.append(known := _Conversation(self._names.name(request), about=about))
        known.entries += [*(Entry(entry.message, is_history=True) for entry in entries), answer]
        known.sent = sent


def _continues(known: _Conversation, sent: list[Message]) -> bool:
    length = len(known.sent)
    return len(sent) > length and sent[length].role == "assistant" and sent[:length] == known.sent


class ChatLogs(Importer):
    name = "chatlog"

    def recognises(self, file: ImportFile) -> bool:
        return any(_is_message(value) or _request(_unpacked(value)[0]) for value in file.sample)

    def read(self, file: ImportFile) -> Iterator[Imported]:
        names = Names(file.config)
        requests = _Requests(names)
        loose: defaultdict[tuple[int, str], _Conversation] = defaultdict(_Conversation)
        for line, array, value in (
            (record.line, record.array, value)
            for record in file.records()
            for value in _unpacked(record.value)
        ):
            if request := _request(value):
                entries = _system(request) + [read_entry(item) for item in request["messages"]]
                for doubt in doubts([request, *(entry.fields for entry in entries)]):
                    file.report(line, doubt)
                if answer := _answer(request):
                    requests.add(request, entries, answer)
                else:
                    label = as_text(first_of(request, "id", "custom_id", "conversation_id"))
                    yield _Conversation(names.name(value, label), entries, request).imported()
            elif _is_message(value):
                conversation = loose[array, as_text(first_of(value, *_CONVERSATION_IDS))]
                conversation.entries.append(read_entry(value))
                for doubt in doubts([conversation.entries[-1].fields]):
                    file.report(line, doubt)
                conversation.about = {key: value[key] for key in _CONVERSATION_IDS if key in value}
            else:
                file.report(line, "not a message with a `role`, nor an object with a list of them")
        for (_, label), conversation in loose.items():
            # The name must last as the file grows, so it comes from the place and the opening alone.
            messages = [entry.message for entry in conversation.entries]
            question = next((message for message in messages if message.role == "user"), None)
            if question or not file.growing:
                # An id with a time tells it from any other, so its file may be moved or rotated.
                started = time_of(conversation.entries[0].fields) if label else 0
                content = [started or str(file.path.resolve()), label, messages[0], question]
                conversation.run = names.name(content, label or file.path.name.partition(".")[0])
                yield conversation.imported()
        yield from (known.imported() for kin in requests.by_opening.values() for known in kin)
