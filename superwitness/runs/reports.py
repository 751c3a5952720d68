"""Reports: how a source tells the registry about its runs."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import sqlalchemy as sa
from msgspec import Struct
from pydantic import BeforeValidator, Field, ValidationError, WithJsonSchema, field_validator, model_validator

from superwitness.access.principals import Principal
from superwitness.access.rates import Rate
from superwitness.errors import Refusal
from superwitness.operations import Arguments, Context, Time, describe_fault, operation
from superwitness.runs.enrichment import ENRICH, has_live_source
from superwitness.runs.gathering import telemetry_id_of
from superwitness.runs.refs import RunRef
from superwitness.runs.tables import FINISHED, RUNS_LOCK, RunStatus, runs
from superwitness.settings import PRINCIPAL_ID, SOURCE_NAME
from superwitness.telemetry.ingest import drops_content, masked
from superwitness.text import clip

if TYPE_CHECKING:
    from superwitness.host import Host

MAX_REPORTS = 100
MAX_CLOCK_LEAD = timedelta(minutes=5)
_ISSUED_PRINCIPAL = re.compile("prn_[0-9a-f]{20}")


def _not_null(value: Any) -> Any:
    if value is None:
        raise ValueError("must be left out rather than null")
    return value


_Id = Annotated[str, Field(min_length=1, max_length=128)]
_Name = Annotated[str, Field(min_length=1, max_length=200)]
_NotNull = BeforeValidator(_not_null)


class Scope(Arguments):
    id: _Id
    name: Annotated[_Name | None, _NotNull] = None


class Executor(Arguments):
    id: Annotated[Annotated[str, Field(pattern=f"^{PRINCIPAL_ID}$")] | None, _NotNull] = None
    name: _Name


class Report(Arguments):
    """The state of one run. A newer report replaces every field of an older one."""

    source: str = Field(pattern=f"^{SOURCE_NAME}$")
    external_ref: str = Field(min_length=1, max_length=256)
    scope: Annotated[Scope | None, _NotNull] = None
    title: Annotated[_Name | None, _NotNull] = None
    stage_key: Annotated[_Id | None, _NotNull] = None
    card_id: Annotated[_Id | None, _NotNull] = None
    executor: Annotated[Executor | None, _NotNull] = None
    status: RunStatus
    source_status: str = Field(min_length=1, max_length=64)
    started_at: Time | None = None
    ended_at: Time | None = None
    reported_at: Time

    def columns(self) -> dict[str, Any]:
        return self.model_dump(exclude={"scope", "executor"}) | {
            "scope_id": self.scope and self.scope.id,
            "scope_name": self.scope and self.scope.name,
            "executor": self.executor and self.executor.id,
            "executor_name": self.executor and self.executor.name,
        }


class Reports(Arguments):
    """One report, or `{"runs": […]}`."""

    codes: ClassVar[Mapping[str, str]] = {"runs": "invalid_json"}
    runs: list[Annotated[Any, WithJsonSchema({"type": "object"})]] = Field(
        min_length=1, max_length=MAX_REPORTS
    )
    single: Annotated[bool, WithJsonSchema({"not": {}})] = False

    @model_validator(mode="before")
    @classmethod
    def _one_or_many(cls, values: Mapping[str, Any]) -> Mapping[str, Any]:
        if "runs" in values and len(values) > 1:
            raise ValueError("a batch has no key but `runs`")
        return values if "runs" in values else {"runs": [values], "single": True}

    @field_validator("*")
    @classmethod
    def _storable(cls, value: Any) -> Any:
        return value  # Each report is checked by itself, so that the refusal can say which.

    @classmethod
    def input_schema(cls, host: "Host") -> dict[str, Any]:
        report = Report.model_json_schema()
        definitions = report.pop("$defs")
        many = {"type": "array", "items": report, "minItems": 1, "maxItems": MAX_REPORTS}
        batch = {"type": "object", "properties": {"runs": many}, "required": ["runs"]}
        return {"oneOf": [report, batch], "$defs": definitions}


class Result(Struct):
    external_ref: str
    applied: bool


class Results(Struct):
    results: list[Result]


def record_reports(host: "Host", reports: Sequence[Report]) -> list[bool]:
    """Store reports, all or none. One applies if its run is unreported or it is newer than the last."""
    now = host.now()
    with host.db.write(RUNS_LOCK) as connection:
        applied = [_apply(host, connection, report, now) for report in reports]
    host.summaries.wake()
    host.jobs.wake()
    return applied


def _masked_columns(host: "Host", report: Report) -> dict[str, Any]:
    """Its columns, with the free text among them masked, and cut to fit again."""
    columns = report.columns() | ({"title": None} if drops_content(host) else {})
    limits = {"title": 200, "scope_name": 200, "executor_name": 200, "source_status": 64}
    texts = masked(host, {name: columns[name] for name in limits if columns[name]})
    return columns | {name: clip(text, limits[name]) for name, text in texts.items()}


def _apply(host: "Host", connection: sa.Connection, report: Report, now: datetime) -> bool:
    run = RunRef(report.source, report.external_ref)
    values = _masked_columns(host, report) | {"reported": True, "updated_at": now, "settle_at": now}
    telemetry_id = telemetry_id_of(host, run)
    new = host.db.insert(runs).values(**values, first_seen_at=now, telemetry_id=telemetry_id, revision=1)
    upsert = new.on_conflict_do_update(
        index_elements=["source", "external_ref"],
        set_={name: new.excluded[name] for name in values}
        | {
            "title": sa.case((runs.c.erased == "forgotten", None), else_=new.excluded.title),
            "revision": runs.c.revision + 1,
            "telemetry_id": sa.func.coalesce(runs.c.telemetry_id, telemetry_id),
        },
        where=sa.or_(~runs.c.reported, runs.c.reported_at < new.excluded.reported_at),
    )
    applied = connection.execute(upsert.returning(runs.c.id)).first() is not None
    # A run that has ended may wait for days at a gate, and its cost is known already.
    if applied and (report.status in FINISHED or report.ended_at) and has_live_source(host, run):
        host.jobs.enqueue(connection, ENRICH.kind, str(run), key=str(run))
    return applied


def _reporter(caller: Principal) -> None:
    if caller.via != "bearer":
        raise Refusal(
            403, "bearer_required", "runs are reported with a bearer credential, not from a browser"
        )
    if caller.kind != "service":
        raise Refusal(
            403, "service_principal_required", "runs are reported by a service; see `key create --kind`"
        )


def _checked(context: Context, values: Any, place: dict[str, Any]) -> Report:
    try:
        report = Report.model_validate(values)
    except ValidationError as error:
        raise Refusal(422, "invalid_report", describe_fault(error.errors()[0]), **place) from None
    if report.reported_at > context.host.now() + MAX_CLOCK_LEAD:
        raise Refusal(422, "invalid_report", "reported_at: is more than five minutes ahead", **place)
    # The principals of this server's own keys are named after the keys; an issuer's have one form.
    executor = report.executor and report.executor.id
    if executor and not (context.caller.local or _ISSUED_PRINCIPAL.fullmatch(executor)):
        raise Refusal(422, "invalid_report", "executor.id: must be prn_ and 20 hex digits", **place)
    return report


def _check_allowed(context: Context, report: Report, place: dict[str, Any]) -> None:
    caller = context.caller
    allowed = context.host.settings.run_sources.get(caller.id, report.source if caller.local else None)
    if report.source != allowed:
        raise Refusal(
            403,
            "source_not_allowed",
            f"SW_RUN_SOURCES does not let {caller.id} report {report.source}",
            **place,
        )
    caller.require_project(report.scope.id if report.scope else None)
    if caller.project:
        same = sa.select(runs.c.scope_id).where(runs.c.ref == f"{report.source}:{report.external_ref}")
        with context.host.db.read() as connection:
            for scope in connection.scalars(same):
                caller.require_project(scope)


@operation(
    "POST /v1/runs",
    grant="runs:write",
    authorize=_reporter,
    rate=Rate("reports", per_minute=600, burst=100),
    max_body_bytes=256 * 1024,
    mcp=False,
)
def report_runs(context: Context, args: Reports) -> Results:
    """Report the state of one run, or of up to 100 in one transaction."""
    places: list[dict[str, Any]] = [
        {} if args.single else {"index": index} for index in range(len(args.runs))
    ]
    reports = [_checked(context, values, place) for values, place in zip(args.runs, places, strict=True)]
    for report, place in zip(reports, places, strict=True):
        _check_allowed(context, report, place)
    applied = record_reports(context.host, reports)
    return Results([Result(report.external_ref, done) for report, done in zip(reports, applied, strict=True)])
