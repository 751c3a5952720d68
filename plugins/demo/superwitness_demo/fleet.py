"""Two weeks of the fleet's work, and what was thought of it."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from random import Random
from typing import Any

from msgspec import structs

from superwitness.plugin import Context, Host
from superwitness.plugin.access import OWNER, Principal
from superwitness.plugin.sources import report_runs
from superwitness.plugin.telemetry import Telemetry, ingest
from superwitness.plugin.text import format_time, to_ns
from superwitness_demo import analysis, coding, support
from superwitness_demo.performance import Performance
from superwitness_demo.verdicts import judge_fleet

log = logging.getLogger(__name__)

_MINUTE = 60 * 10**9
_DAY = 24 * 60 * _MINUTE
_SENDER = Principal("prn_demo-fleet", "service", frozenset({"telemetry:write", "runs:write"}), local=True)
_LIVE_RUNS = 100
_STEP_S = 2


def _performances(now_ns: int, trials: int) -> Iterator[Performance]:
    chance = Random(11)

    def start(busiest_days_ago: float) -> int:
        return now_ns - 15 * _MINUTE - round(abs(chance.triangular(-2, 14, busiest_days_ago)) * _DAY)

    for _ in range(trials):
        for case in range(support.CASES):
            for agent, days_ago in ((support.OLD, 9), (support.NEW, 1)):
                user = f"customer-{1000 + case}"
                run = Performance(agent, chance, start(days_ago), case_id=f"support-{case:02}", user_id=user)
                support.perform(run, case)
                yield run
        for case in [*range(coding.CASES)] * 2:
            run = Performance(coding.AGENT, chance, start(2))
            coding.perform(run, case)
            yield run
    for session in range(4 * trials):
        began = start(2)
        history: list[dict[str, Any]] = []
        for turn in range(analysis.TURNS):
            run = Performance(
                analysis.AGENT, chance, began + 2 * turn * _MINUTE, session_id=f"chat-{session + 1}"
            )
            run.history = history
            analysis.perform(run, session, turn)
            yield run


def _send(host: Host, runs: Sequence[Performance]) -> None:
    spans, logs = [span for run in runs for span in run.spans], [line for run in runs for line in run.logs]
    ingest(host, Telemetry(spans, logs), _SENDER)
    while host.summaries.is_behind():
        host.summaries.catch_up()


def _report_waiting(host: Host) -> None:
    began = format_time(host.now() - timedelta(minutes=40))
    report = {
        "source": "approvals",
        "external_ref": "refund-A-7731",
        "scope": {"id": "storefront", "name": "storefront"},
        "title": "Refund of $840 for order A-7731 needs a person's approval",
        "status": "waiting",
        "source_status": "awaiting_approval",
        "started_at": began,
        "reported_at": began,
    }
    report_runs(Context(host, _SENDER), **report)


def fill_store(host: Host, trials: int = 3) -> None:
    """Each case is tried `trials` times by each version of its agent."""
    runs = list(_performances(to_ns(host.now()), trials))
    _send(host, runs)
    _report_waiting(host)
    judge_fleet(host, runs)
    function: Any = Callable
    for fill in host.collect("register_demo_data", function):
        try:
            fill(Context(host, OWNER))
        except Exception:
            log.exception("demo.data_failed", extra={"plugin": fill.__module__})


def keep_working(host: Host, stopping: threading.Event) -> None:
    """Act out runs a step at a time, so that there is one to watch."""
    chance = Random(12)
    for _ in range(_LIVE_RUNS):
        began = at = to_ns(host.now())
        run = Performance(coding.AGENT, chance, began)
        coding.perform(run, chance.randrange(coding.CASES))
        for span in run.spans:
            if stopping.wait(_STEP_S):
                return
            start, at = at if span.parent_id else began, to_ns(host.now())
            ingest(host, Telemetry([structs.replace(span, start_ns=start, end_ns=at)], []), _SENDER)
            host.summaries.wake()
