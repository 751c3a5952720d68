"""Every run that passes a filter, as a file."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs
from starlette.responses import Response, StreamingResponse

from superwitness.configurations.selectors import format_selector
from superwitness.errors import Refusal
from superwitness.runs.listing import MAX_RUNS, ListedRun, ListRuns, list_runs, page_of_runs
from superwitness.spreadsheets import write_csv
from superwitness.steps.usage import RunUsage
from superwitness.text import as_text, write_json
from superwitness.web.formats import elapsed_ms
from superwitness.web.parts import page
from superwitness.web.periods import run_filter
from superwitness.web.visits import Visit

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


@page("GET /runs/export")
def export(visit: Visit) -> Response:
    """Download every run that passes a filter, as CSV or JSON Lines."""
    chosen, format = run_filter(visit) | {"snippets": False}, visit.query.get("format", "csv")
    if format not in ("csv", "jsonl"):
        raise Refusal(400, "invalid_format", "format: must be csv or jsonl")
    first = visit.call(list_runs, **chosen, limit=MAX_RUNS)

    def chunks() -> Iterator[bytes]:
        runs, cursor = first.runs, first.next_cursor
        if format == "csv":
            yield write_csv([_COLUMNS]).encode()
        while True:
            if format == "csv":
                yield write_csv(map(_cells, runs), continued=True).encode()
            else:
                yield b"".join(write_json(run) + b"\n" for run in runs)
            if not cursor:
                return
            rest = ListRuns.model_validate(chosen | {"limit": MAX_RUNS, "cursor": cursor})
            runs, cursor = page_of_runs(visit.host, rest, sum(first.counts.values()))

    kind = "text/csv" if format == "csv" else "application/x-ndjson"
    return StreamingResponse(
        chunks(), 200, {"Content-Disposition": f'attachment; filename="runs.{format}"'}, kind
    )
