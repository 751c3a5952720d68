"""Turns `gen_ai.evaluation.result` events into verdicts."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from superwitness.plugin import Host, Refusal
from superwitness.plugin.access import Principal
from superwitness.plugin.judging import (
    CreateRubric,
    NewVerdict,
    Rubric,
    add_rubric,
    check_may_judge,
    find_rubric,
    judge_kind_of,
    open_ledger,
)
from superwitness.plugin.reading import find_run
from superwitness.plugin.telemetry import Attributes, Telemetry, run_id_of
from superwitness.plugin.text import as_text, clip, short_hash

EVENT = "gen_ai.evaluation.result"
OWN_VERDICT = "superwitness.verdict.id"
"""Marks an event that a SuperWitness sent out for a stored verdict, so that it does not come back as one."""
_ENDS: dict[float, str] = {0: "fail", 1: "pass"}


class _Evaluation(NamedTuple):
    subject: str
    span_id: str
    at_ns: int
    attributes: Attributes

    def get(self, key: str) -> Any:
        return self.attributes.get(f"gen_ai.evaluation.{key}")


def _evaluations(telemetry: Telemetry) -> Iterator[_Evaluation]:
    for span in telemetry.spans:
        for event in span.events:
            if event.name == EVENT:
                yield _Evaluation(span.trace_id, span.span_id, event.time_ns, event.attributes)
    for log in telemetry.logs:
        if log.event == EVENT and (subject := log.trace_id or run_id_of(log)):
            yield _Evaluation(subject, log.span_id, log.at_ns, log.attributes)


def record_evaluations(host: Host, telemetry: Telemetry, sender: Principal) -> list[str]:
    """Call it after the batch is stored. Returns why any event, though kept as telemetry, is no verdict."""
    events = [event for event in _evaluations(telemetry) if OWN_VERDICT not in event.attributes]
    if events and not sender.holds("verdicts:write"):
        return ["evaluation events became no verdicts, because this key lacks the verdicts:write grant"]
    problems = []
    for event in events:
        try:
            _record(host, event, sender)
        except Refusal as refusal:
            if refusal.code == "store_unavailable":
                raise
            problems.append(f"the evaluation {as_text(event.get('name'))[:60]!r} is no verdict: {refusal}")
    return problems


def _record(host: Host, event: _Evaluation, sender: Principal) -> None:
    name = as_text(event.get("name"))
    rubric_id = re.sub(r"[^a-z0-9_.]+", "-", name.lower()).strip("-")[:64] or short_hash(name)
    if not name:
        raise Refusal(400, "invalid_value", "it has no gen_ai.evaluation.name")
    # An event may come before its span, so a run that is not known yet can still be judged.
    ref = f"otlp:{clip(event.subject, 200)}"
    if (sender.kind == "agent" or sender.project) and (row := find_run(host, ref)):
        check_may_judge(host, sender, "run", row.ref)
    elif sender.kind == "agent":
        raise Refusal(
            403, "self_judgement", "an agent's key may judge only runs that are known to be another's"
        )
    with open_ledger(host) as ledger:
        rubric = find_rubric(ledger.connection, rubric_id)
        if rubric is None:
            scale = {} if event.get("score.value") is None or event.get("score.label") else {"kind": "score"}
            rubric = add_rubric(
                host,
                ledger.connection,
                CreateRubric(id=rubric_id, name=clip(name, 200), scale=scale),
                sender.id,
            )
        if failure := as_text(event.attributes.get("error.type")):
            ledger.note_error("run", ref, rubric.standard, sender.id, failure)
            return
        ledger.append(
            NewVerdict(
                idempotency_key=f"otlp:{short_hash(repr(event), 32)}",
                subject_ref=ref,
                standard=rubric.standard,
                value=_value(event, rubric),
                judge=sender.id,
                # Whoever holds the key, what an SDK emits is a program's judgement.
                judge_kind="grader" if sender.kind == "human" else judge_kind_of(sender),
                kind="eval",
                evidence_refs=[event.span_id] if event.span_id else [],
                reason=as_text(event.get("explanation")) or None,
            )
        )


def _value(event: _Evaluation, rubric: Rubric) -> dict[str, Any]:
    scale = rubric.recognised_scale or {}
    score, label = event.get("score.value"), clip(as_text(event.get("score.label")), 200)
    low, high = scale.get("min", 0), scale.get("max", 1)
    if scale.get("kind", "score") == "score" and isinstance(score, int | float) and low <= score <= high:
        return {"score": (score - low) / (high - low)}
    if choices := scale.get("options") or scale.get("labels"):
        # Evaluators write PASS, or only 1, where the rubric has `pass`.
        word = label or (_ENDS.get(score, "") if isinstance(score, int | float) else "")
        alike = (choice for choice in choices if choice.lower() == word.lower())
        return {scale["kind"]: word if word in choices else next(alike, word or as_text(score))}
    if label and scale.get("kind") != "score":
        return {scale.get("kind", "label"): label}
    if score is None:
        raise Refusal(400, "invalid_value", "it has no score.value or score.label that its rubric takes")
    remedy = f'add a rubric {rubric.id} with its scale, such as {{"min": 1, "max": 5}}'
    raise Refusal(400, "invalid_value", f"its score is not a number from {low} to {high}; {remedy}")
