"""Sends many small runs, and judges them as a scorer plugin would."""

import secrets

from superwitness.plugin.judging import SUCCESS, NewVerdict, open_ledger
from tests.support.otlp import new_trace, send, span


def add_runs(server, version, cases, *, at=0, seconds=1, error=None, service="shop", **attributes):
    """One run for each of `cases`, where `None` is a run without one. `session__id` is `session.id`."""
    shared = {"agent.version": version} | {key.replace("__", "."): value for key, value in attributes.items()}
    spans = [
        span(
            new_trace(),
            1,
            0,
            shared | ({} if case is None else {"case.id": str(case)}),
            start=at + number / 1000,
            end=at + number / 1000 + seconds,
            error=error,
        )
        for number, case in enumerate(cases)
    ]
    send(server.http, *spans, resource={"service.name": service})
    server.settle()
    return [f"otlp:{each['traceId']}" for each in spans]


def score(server, refs, values, judge="scorer", kind="grader", standard=SUCCESS):
    """True and false are `pass` and `fail`, other text is a decision, and a float is a score."""
    with open_ledger(server.host) as ledger:
        made = []
        for ref, value in zip(refs, values, strict=True):
            word = value if isinstance(value, str) else "pass" if value else "fail"
            made.append(
                NewVerdict(
                    idempotency_key=secrets.token_hex(8),
                    subject_ref=ref,
                    standard=standard,
                    value={"score": value} if isinstance(value, float) else {"decision": word},
                    judge=judge,
                    judge_kind=kind,
                    reason=f"It looks like {word}.",
                )
            )
        ledger.append_all(made)


def scored_runs(server, version, values, cases=None, **more):
    refs = add_runs(server, version, cases or [None] * len(values), **more)
    score(server, refs, values)
    return refs


def caveats(answer):
    return {caveat["kind"] for caveat in answer["caveats"]}


def person(server, name):
    return server.caller(name, "human", "read", "verdicts:write")
