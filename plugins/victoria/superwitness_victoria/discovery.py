"""Finds the runs that were sent straight to Victoria, and marks them to be summarised.

Victoria does not record when a row arrived. So rows are counted by short periods of their own time, and a
period whose count has grown is looked into. The last few minutes are counted in every sweep, and so is one
hour of the past week in turn, which finds latecomers and the runs from before this server was installed.
"""

import itertools
import logging
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from superwitness.plugin import Host, Service, SuperWitnessError
from superwitness.plugin.store import batched
from superwitness.plugin.telemetry import SESSION_STREAM, run_id_of, stream_namer
from superwitness.plugin.text import to_ns
from superwitness_victoria.endpoint import Row, Unrouted
from superwitness_victoria.engines import VictoriaEngine, engines_of
from superwitness_victoria.fields import RESOURCE_PREFIX, RUN_ID, SESSION_IDS, SPAN_PREFIX
from superwitness_victoria.logsql import COUNT, between, either, present, quote
from superwitness_victoria.rows import time_ns
from superwitness_victoria.tables import marks, periods

log = logging.getLogger(__name__)

SWEEP_S = 5
_PERIOD_S = 10
_PERIOD_NS = _PERIOD_S * 10**9
_HOUR_NS = 3600 * 10**9
_RECENT_NS = _HOUR_NS // 4
_PAST_HOURS = 7 * 24

# A fleet's Victoria also holds its health checks and page views, which are no agent's runs.
_MARKED_SPAN = present(
    RESOURCE_PREFIX + RUN_ID,
    *(
        SPAN_PREFIX + name
        for name in (
            *(RUN_ID, "gen_ai.operation.name", "gen_ai.system", "gen_ai.request.model", "ai.operationId"),
            *("openinference.span.kind", "traceloop.span.kind", "langfuse.observation.type"),
        )
    ),
)
_AGENT_SPAN = either([_MARKED_SPAN, 'name:="claude_code."*'])
_AGENT_LOG = either([present(RUN_ID, "gen_ai.system", *SESSION_IDS), '"event.name":="gen_ai."*'])
# The fields that a record's stream is told from.
_SPAN_NAMES = (
    *("trace_id", "name", RESOURCE_PREFIX + "service.name"),
    *(SPAN_PREFIX + name for name in SESSION_IDS),
)
_LOG_NAMES = ("trace_id", RUN_ID, "gen_ai.system", "event.name", "service.name", *SESSION_IDS)


class Discovery(Service):
    def __init__(self, host: Host) -> None:
        self._host = host
        self._engines = engines_of(host)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="victoria-discovery", daemon=True)
        self._faults: dict[str, str] = {}

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(2)

    def _loop(self) -> None:
        for hours_back in itertools.cycle(range(_PAST_HOURS)):
            for engine in self._engines:
                self._try(engine, hours_back)
            if self._stopping.wait(SWEEP_S):
                return

    def _try(self, engine: VictoriaEngine[Any], hours_back: int) -> None:
        recent_ns = to_ns(self._host.now()) // _PERIOD_NS * _PERIOD_NS - _RECENT_NS
        past_ns = (recent_ns // _HOUR_NS - hours_back) * _HOUR_NS
        try:
            with self._host.db.exclusive(f"victoria-{engine.signal}") as alone:
                if alone:
                    self._sweep(engine, recent_ns, recent_ns + 48 * _HOUR_NS)
                    self._sweep(engine, past_ns, past_ns + _HOUR_NS)
            self._faults.pop(engine.signal, None)
        except Exception as error:
            cause = "it needs LogsQL, which is not served" if isinstance(error, Unrouted) else str(error)
            if engine.signal not in self._faults:
                fields = {"signal": engine.signal, "cause": cause}
                unexpected = not isinstance(error, SuperWitnessError)
                log.warning("victoria.discovery_paused", extra=fields, exc_info=unexpected)
            self._faults[engine.signal] = cause

    def _sweep(self, engine: VictoriaEngine[Any], start_ns: int, end_ns: int) -> None:
        db = self._host.db
        # Later releases of VictoriaTraces keep index rows beside the spans.
        theirs = f"!{engine.ours} {'span_id:*' if engine.signal == 'traces' else _AGENT_LOG}"
        rows = engine.select.query(
            f"{between(start_ns, end_ns)} {theirs} | stats by (_time:{_PERIOD_S}s) {COUNT}"
        )
        if not rows:
            return
        mine = periods.c.signal == engine.signal
        with db.read() as connection:
            counted = sa.select(periods.c.start_ns, periods.c.records)
            within = counted.where(mine, periods.c.start_ns.between(start_ns, end_ns))
            known = {row.start_ns: row.records for row in connection.execute(within)}
        counts = {time_ns(row["_time"]): int(row["records"]) for row in rows}
        grown = sorted(start for start, records in counts.items() if records > known.get(start, 0))
        for starts in batched(grown, 30):
            streams, now = self._streams(engine, starts, theirs), self._host.now()
            count = db.insert(periods)
            with db.write() as connection:
                for some in batched(streams, 32):
                    connection.execute(
                        marks.insert().values(signal=engine.signal, streams=some, marked_at=now)
                    )
                connection.execute(
                    count.on_conflict_do_update(
                        index_elements=["signal", "start_ns"], set_={"records": count.excluded.records}
                    ),
                    [{"signal": engine.signal, "start_ns": at, "records": counts[at]} for at in starts],
                )
                forgotten = periods.c.start_ns < to_ns(now) - (_PAST_HOURS + 24) * _HOUR_NS
                connection.execute(periods.delete().where(mine, forgotten))
            self._host.summaries.wake()

    def _streams(self, engine: VictoriaEngine[Any], starts: Sequence[int], theirs: str) -> list[str]:
        grown = f"{either(between(start, start + _PERIOD_NS) for start in starts)} {theirs}"
        if engine.signal == "traces":
            # A root ends last, and often has no mark of an agent on it.
            around = between(starts[0] - _HOUR_NS, starts[-1] + _HOUR_NS)
            grown += f" trace_id:in({around} {_AGENT_SPAN} | fields trace_id)"
        names = ", ".join(map(quote, _SPAN_NAMES if engine.signal == "traces" else _LOG_NAMES))
        return sorted(set(self._agents_streams(engine, engine.select.query(f"{grown} | uniq by ({names})"))))

    def _agents_streams(self, engine: VictoriaEngine[Any], rows: list[Row]) -> Iterable[str]:
        stream_of = stream_namer(self._host.dialects)
        for row in rows:
            record = engine.record_of({name: value for name, value in row.items() if value})
            stream = stream_of(record)
            is_genai = row.get("gen_ai.system") or row.get("event.name", "").startswith("gen_ai.")
            is_agents = engine.signal == "traces" or run_id_of(record) or is_genai
            if stream.startswith(SESSION_STREAM) or (is_agents and stream and "\0" not in stream):
                yield stream
