"""From a session's events to a run: a try at a task is an attempt, and each event a step or part of one."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, ClassVar

from superwitness.plugin.importing import Imported, ImportedVerdict, Transcript, read_time
from superwitness.plugin.steps import Message, Part, Step, StepKind, as_count, as_usd, count_tokens, said
from superwitness.plugin.text import as_text, clip, short_hash
from superwitness_tilth import wording
from superwitness_tilth.wording import Payload

SOURCE = "tilth"
_FAILED_EXIT = re.compile(r"\[exit -?[1-9]\d*\]\s*\Z")
# What a step has fields for, or what only places an event in the log.
_SHOWN_ELSEWHERE = {
    *("task_id", "trace_id", "span_id", "prompt_tokens", "eval_tokens", "cached_tokens", "reasoning_tokens"),
    *("cost", "tokens_used_total", "model", "provider", "finish_reason", "reasoning", "reasoning_details"),
    *("tool", "args", "content", "result_preview"),
}
_ROLES = ("worker", "evaluator")


def _mark(step: Step | None, **marks: Any) -> None:
    if step:
        step.details = (step.details or {}) | marks


class Session:
    """Tilth logs whole seconds and no durations, so a step has the time of its event and no end."""

    def __init__(self, id: str) -> None:
        self._transcript = Transcript(f"{SOURCE}:{id}", "tilth session")
        self._root = self._transcript.root
        self._root.agent = SOURCE
        self._verdicts: list[ImportedVerdict] = []
        self._models: dict[str, str] = {}
        self._prompts: dict[str, Payload] = {}
        self._summaries: list[str] = []
        self._stop: Payload | None = None
        self._attempts: dict[str, Step] = {}
        self._attempt: Step | None = None
        self._call: Step | None = None
        self._tool: Step | None = None
        self._met: Counter[str] = Counter()
        self._type = ""
        self._now_ns = 0

    def add(self, event: dict[str, Any]) -> None:
        # Line order is the only order, so a clock that was set back must not reorder steps.
        self._now_ns = max(self._now_ns, read_time(event.get("ts")))
        self._root.start_ns = self._root.start_ns or self._now_ns
        self._type, payload = event["type"], event["payload"]
        self._attempt = self._attempt_of(payload)
        if self._attempt or self._type == "session_resume":
            self._stop = None
        self._READERS.get(self._type, Session._unknown)(self, payload)

    def imported(self) -> Imported:
        for role, prompt in self._prompts.items():
            self._type = "prompt_assembled"
            self._note(f"unanswered {role} prompt", as_text(prompt.get("content")), prompt)
        self._transcript.ended = self._stop is not None
        if self._stop is None:
            self._root.end_ns = 0
        else:
            self._root.result = "\n".join(self._summaries)
            if self._stop.get("reason") != "all_done":
                self._root.error = clip(wording.why_stopped(self._stop), 500)
        return Imported(self._transcript.telemetry(), self._verdicts)

    def _attempt_of(self, payload: Payload) -> Step | None:
        if not (task := as_text(payload.get("task_id"))):
            return None
        key = f"{task} {as_text(payload.get('trace_id'))}"
        if key not in self._attempts or self._type == "context_reset":
            attempt = self._attempts[key] = self._transcript.add("agent", task, start_ns=self._now_ns)
            attempt.attempt = "attempt_" + short_hash(f"{self._transcript.run} {self._numbered(key)}", 24)
            attempt.task = task
        return self._attempts[key]

    def _numbered(self, name: str) -> str:
        """A name that stays the same when other lines of the log are lost or mended."""
        self._met[name] += 1
        return f"{name} {self._met[name]}"

    def _step(self, kind: StepKind, name: str, payload: Payload, **fields: Any) -> Step:
        step = self._transcript.add(kind, name, self._attempt, start_ns=self._now_ns, **fields)
        step.details = {key: value for key, value in payload.items() if key not in _SHOWN_ELSEWHERE}
        step.details["event"] = self._type
        if self._attempt:
            step.attempt, step.task = self._attempt.attempt, self._attempt.task
        return step

    def _note(self, name: str, text: str, payload: Payload) -> Step:
        return self._step("note", name, payload, result=text)

    def _unknown(self, payload: Payload) -> None:
        self._note(self._type.replace("_", " "), as_text(payload), {})

    def _start(self, payload: Payload) -> None:
        self._models = {role: as_text(payload.get(f"{role}_model")) for role in _ROLES}
        self._transcript.facets |= {"model": self._models["worker"], "evaluator": self._models["evaluator"]}
        project, feature = PurePosixPath(as_text(payload.get("source"))).name, as_text(payload.get("feature"))
        self._transcript.attributes |= {
            "project.name": project,
            "run.title": ": ".join(filter(None, (project, feature))),
            "case.id": feature and f"{project}/{feature}",
        }
        self._root.arguments = feature and f"Build the feature {feature} in {project}."
        self._note("session started", self._root.arguments, payload)

    def _resume(self, payload: Payload) -> None:
        self._note("session resumed", as_text(payload.get("plan")), payload)

    def _memory(self, payload: Payload) -> None:
        note = self._note("memory loaded", wording.memory(payload), payload)
        channels = wording.channels_of(payload).items()
        if clipped := [
            f"The memory channel {name}" for name, channel in channels if channel.get("truncated")
        ]:
            _mark(note, clipped=clipped)

    def _prompt(self, payload: Payload) -> None:
        self._prompts[as_text(payload.get("role")) or "worker"] = payload

    def _model_call(self, payload: Payload) -> None:
        role = "evaluator" if payload.get("phase") == "evaluator" else "worker"
        model = as_text(payload.get("model")) or self._models.get(role, "")
        self._call = call = self._step("model", f"{role} {model}".strip(), payload, agent=role, model=model)
        call.provider = as_text(payload.get("provider"))
        call.finish_reason = as_text(payload.get("finish_reason"))
        call.tokens = count_tokens(
            payload.get("prompt_tokens"),
            payload.get("eval_tokens"),
            payload.get("cached_tokens"),
            None,
            payload.get("reasoning_tokens"),
        )
        call.reported_usd = as_usd(payload.get("cost"))
        if thoughts := wording.reasoning(payload):
            call.output = (Message("assistant", (Part("reasoning", thoughts),)),)
        if prompt := self._prompts.pop(role, None):
            call.input = (said("user", as_text(prompt.get("content"))),)
            _mark(call, prompt_chars=prompt.get("chars"), partly_recorded=bool(prompt.get("truncated")))
        if (health := as_text(payload.get("health")).strip().lower()) in ("empty", "provider_error"):
            call.error = clip(as_text(payload.get("health_detail")) or health, 500)
            _mark(call, empty=health == "empty")
        self._tool = None

    def _answer(self, part: Part) -> None:
        if call := self._call:
            call.output = (Message("assistant", (*(call.output[0].parts if call.output else ()), part)),)

    def _tool_call(self, payload: Payload) -> None:
        name, arguments = as_text(payload.get("tool")), payload.get("args")
        self._tool = tool = self._step("tool", name, payload, agent="worker", tool=name)
        tool.call_id = f"call_{tool.id}"
        if isinstance(arguments, str):
            tool.error = f"its arguments could not be parsed {clip(arguments, 200)}"
        else:
            tool.arguments = as_text(arguments)
        self._answer(Part("tool_call", tool.arguments, tool.call_id, name))

    def _hook(self, payload: Payload) -> None:
        if self._tool:
            _mark(self._tool, hook=payload.get("outcome"))
        else:
            self._unknown(payload)

    def _tool_result(self, payload: Payload) -> None:
        """A result has no id: it belongs to the call before it, unless that line was lost."""
        if not self._tool or self._tool.tool != payload.get("tool"):
            self._tool_call(payload)
        tool, self._tool = self._tool, None
        assert tool
        tool.result = wording.tool_result(payload)
        vetoed = self._type == "pre_tool_block"
        exited = tool.tool == "bash" and _FAILED_EXIT.search(tool.result[-30:])
        if vetoed or exited or tool.result.startswith("ERROR:"):
            tool.error = tool.result or "failed"
        if vetoed:
            _mark(tool, vetoed=True)

    def _nudge(self, payload: Payload) -> None:
        _mark(self._call, discarded=True)
        self._note("nudge", as_text(payload.get("content")), payload)

    def _parse_error(self, payload: Payload) -> None:
        _mark(self._call, discarded=True)
        words = as_text(payload.get("error"))
        if self._type == "case_parse_error" and self._tool:
            self._tool.error = clip(words, 500) or "failed"
        whose = "case" if self._type == "case_parse_error" else "verdict"
        self._note(f"unparseable {whose}", words, payload)

    def _verdict(self, payload: Payload) -> None:
        if payload.get("parse_failed"):
            # Tilth makes up a reject so that it can go on. Nobody judged anything.
            self._note("no verdict", "The evaluator's answers could not be parsed.", payload)
        elif self._attempt and payload.get("verdict") in ("accept", "reject"):
            note = self._note("verdict", wording.verdict(payload), payload)
            self._verdicts.append(
                ImportedVerdict(
                    key=self._numbered(f"{self._attempt.attempt} {as_count(payload.get('iter'))}"),
                    subject_kind="attempt",
                    subject_ref=self._attempt.attempt,
                    value={"decision": "pass" if payload["verdict"] == "accept" else "fail"},
                    reason=note.result,
                    steps=[note.id],
                )
            )
        else:
            self._unknown(payload)

    def _task_ended(self, payload: Payload) -> None:
        failed = self._type == "task_failed"
        words = wording.why_stopped(payload) if failed else as_text(payload.get("summary"))
        if payload.get("reason") == "no_case":
            _mark(self._call, discarded=True)
        self._note("task failed" if failed else "task done", words, payload)
        if self._attempt:
            self._attempt.end_ns, self._attempt.error = self._now_ns, words if failed else None
            self._summaries += [] if failed else [f"{self._attempt.name}: {words}"]

    def _commit(self, payload: Payload) -> None:
        self._note("commit", as_text(payload.get("sha")) or "nothing changed", payload)

    def _stopped(self, payload: Payload) -> None:
        self._stop, self._root.end_ns = payload, self._now_ns
        self._note("stopped", wording.why_stopped(payload), payload)
        last = next(reversed(self._attempts.values()), None)
        if last and not last.end_ns:
            last.end_ns, last.error = self._now_ns, clip(wording.why_stopped(payload), 500)

    def _archived(self, payload: Payload) -> None:
        # It can come days after the work, and is no part of the session's duration.
        _mark(self._root, archived=True)

    def _nothing_new(self, payload: Payload) -> None:
        """A reset only opens its attempt, and a ledger entry repeats its verdict."""

    _READERS: ClassVar[dict[str, Callable[["Session", Payload], None]]] = {
        "session_start": _start,
        "session_resume": _resume,
        "context_reset": _nothing_new,
        "memory_load": _memory,
        "prompt_assembled": _prompt,
        "model_call": _model_call,
        "tool_call": _tool_call,
        "hook_run": _hook,
        "tool_result": _tool_result,
        "pre_tool_block": _tool_result,
        "nudge": _nudge,
        "case_parse_error": _parse_error,
        "evaluator_parse_error": _parse_error,
        "evaluator_verdict": _verdict,
        "judge_verdict": _verdict,
        "ledger_appended": _nothing_new,
        "task_done": _task_ended,
        "task_failed": _task_ended,
        "commit": _commit,
        "stop": _stopped,
        "archived": _archived,
    }
