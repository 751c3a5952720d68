"""Made-up judges: a model that is right nine times in ten, a reviewer, and users who vote."""

from collections.abc import Sequence
from random import Random
from typing import Any

from superwitness.plugin import Context, Host
from superwitness.plugin.access import OWNER, Principal
from superwitness.plugin.judging import SUCCESS, create_rubric, record_verdict
from superwitness.plugin.quality import record_outcome, record_vote
from superwitness.plugin.telemetry import STATUS_ERROR
from superwitness_demo import analysis, coding
from superwitness_demo.performance import Performance

_JUDGING = frozenset({"read", "verdicts:write"})
_MODEL = Principal("prn_synthetic-judge", "service", _JUDGING, local=True)
_SHOP = Principal("prn_synthetic-shop", "service", _JUDGING, local=True)
_REVIEWER = Principal("prn_synthetic-reviewer", "human", _JUDGING, local=True)
_RUBRICS = {
    "clarity": (
        {"min": 1, "max": 5},
        "Could a colleague act on the answer without asking again?\n\n"
        "- **5**: the figure and its period are there\n- **1**: it is hard to tell what was found",
    ),
    "failure-mode": (
        {"kind": "label", "labels": ["wrong answer", "ignored an error", "gave up", "went in circles"]},
        "For a run that went wrong, pick what went wrong **first**.",
    ),
}


def _judge(host: Host, judge: Principal, run: Performance, value: dict[str, Any], **more: Any) -> str:
    fields = {"subject_kind": "run", "subject_ref": run.ref, "standard": SUCCESS, "value": value} | more
    key = f"{run.trace_id} {fields['standard']} {value}"
    return record_verdict(Context(host, judge), idempotency_key=key, **fields).id


def _decision(good: bool) -> dict[str, str]:
    return {"decision": "pass" if good else "fail"}


def _review(host: Host, run: Performance, chance: Random) -> None:
    if run.good:
        _judge(host, _REVIEWER, run, _decision(True))
        return
    earlier = _judge(host, _REVIEWER, run, _decision(True)) if chance.random() < 0.3 else None
    comment = "The request was not carried out, though nothing stood in the way."
    cited = [run.spans[-2].span_id]
    _judge(host, _REVIEWER, run, _decision(False), comment=comment, evidence_refs=cited, supersedes=earlier)


def judge_fleet(host: Host, runs: Sequence[Performance]) -> None:
    chance, owner = Random(13), Context(host, OWNER)
    for name, (scale, body) in _RUBRICS.items():
        create_rubric(owner, id=name, name=name.replace("-", " ").capitalize(), scale=scale, body=body)
    for run in runs:
        if chance.random() < 0.9:
            is_right = chance.random() < 0.92 or run.spans[-1].status == STATUS_ERROR
            _judge(host, _MODEL, run, _decision(run.good == is_right))
            if chance.random() < 0.2:
                _review(host, run, chance)
        if chance.random() < 0.15:
            vote = "up" if run.good == (chance.random() < 0.8) else "down"
            record_vote(Context(host, _SHOP), subject_ref=run.ref, vote=vote, end_user="synthetic-user")
        if run.agent is coding.AGENT:
            record_outcome(
                Context(host, _SHOP), subject_ref=run.ref, outcome=run.good and chance.random() < 0.9
            )
        if run.agent is analysis.AGENT:
            score = chance.choice((0.75, 1, 1) if run.good else (0.25, 0.5))
            _judge(host, _MODEL, run, {"score": score}, standard="rubric:clarity@1")
