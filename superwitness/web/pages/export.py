"""Every run that passes a filter, as a file."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from msgspec import structs
from starlette.responses import Response, StreamingResponse

from superwitness.configurations.selectors import format_selector
from superwitness.errors import Refusal
from superwitness.host import Host
from superwitness.runs.filters import RunFilter
from superwitness.runs.listing import NEWEST_FIRST, ListedRun, list_runs, listed_run
from superwitness.runs.tables import runs
from superwitness.spreadsheets import write_csv
from superwitness.steps.usage import RunUsage
from superwitness.store.database import batched
from superwitness.store.lists import among
from superwitness.text import as_text, write_json
from superwitness.verdicts.history import latest_verdicts
from superwitness.web.formats import elapsed_ms
from superwitness.web.parts import page
from superwitness.web.periods import run_filter
from superwitness.web.visits import Visit

_RUNS_AT_ONCE = 500
_AS_LISTED = ("ref", "title", "status", "started_at", "ended_at", "session_id", "case_id", "user_id", "error")
_COLUMNS = (
    *_AS_LISTED,
    *("input_preview", "output_preview", "project", "configuration", "duration_ms", "findings"),
    *("verdict", "verdict_standard", "verdict_judge", *RunUsage.__struct_fields__),
)


def _cells(run: ListedRun) -> list[Any]:
    verdict = run.latest_verdict
    return [
        *(getattr(run, name) for name in _AS_LISTED),
        run.input,
        run.output,
        run.scope and run.scope.id,
        format_selector(run.config),
        elapsed_ms(run.started_at, run.ended_at),
        " ".join(dict.fromkeys(finding.kind for finding in run.findings)),
        *(
            (as_text(next(iter(verdict.value.values()), "")), verdict.standard, verdict.judge)
            if verdict
            else [""] * 3
        ),
        *structs.astuple(run.usage),
    ]


def _listed(host: Host, ids: Sequence[int]) -> list[ListedRun]:
    with host.db.read() as connection:
        rows = connection.execute(sa.select(runs).where(among(runs.c.id, ids)).order_by(*NEWEST_FIRST)).all()
        latest = latest_verdicts(connection, [row.ref for row in rows])
    return [listed_run(host, row, latest.get(row.ref)) for row in rows]


@page("GET /runs/export")
def export(visit: Visit) -> Response:
    """Download every run that passes a filter, as CSV or JSON Lines."""
    chosen, format = run_filter(visit), visit.query.get("format", "csv")
    if format not in ("csv", "jsonl"):
        raise Refusal(400, "invalid_format", "format: must be csv or jsonl")
    visit.call(list_runs, **chosen, limit=1, snippets=False)  # It refuses what the list would.
    # The filter is applied once, and a slow download holds no connection.
    matching = sa.select(runs.c.id).where(*RunFilter.model_validate(chosen).conditions(visit.host))
    with visit.host.db.read() as connection:
        ids = connection.scalars(matching.order_by(*NEWEST_FIRST)).all()

    def chunks() -> Iterator[bytes]:
        if format == "csv":
            yield write_csv([_COLUMNS]).encode()
        for some in batched(ids, _RUNS_AT_ONCE):
            listed = _listed(visit.host, some)
            if format == "csv":
                yield write_csv(map(_cells, listed), continued=True).encode()
            else:
                yield b"".join(write_json(run) + b"\n" for run in listed)

    kind = "text/csv" if format == "csv" else "application/x-ndjson"
    return StreamingResponse(
        chunks(), 200, {"Content-Disposition": f'attachment; filename="runs.{format}"'}, kind
    )
