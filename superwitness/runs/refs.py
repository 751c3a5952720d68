"""The names and addresses of runs."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

import sqlalchemy as sa
from pydantic import Field, ValidationInfo, model_validator

from superwitness.errors import MissingArgument, Refusal
from superwitness.operations import Arguments
from superwitness.runs.tables import run_aliases, runs
from superwitness.runs.unclaimed import with_source
from superwitness.settings import SOURCE_NAME

if TYPE_CHECKING:
    from superwitness.host import Host

ATTEMPT_ID = re.compile(r"attempt_[A-Za-z0-9_-]{1,128}")
RUN_PATH = "/v1/runs/{source}/{run_id}"
_REF = re.compile(rf"({SOURCE_NAME}):([^\0]{{1,256}})")


class RunRef(NamedTuple):
    source: str
    external_ref: str

    def __str__(self) -> str:
        return f"{self.source}:{self.external_ref}"

    @classmethod
    def of(cls, ref: str) -> "RunRef":
        """Split a ref that is known to be good."""
        return cls(*ref.split(":", 1))


def parse_ref(host: "Host", text: str) -> RunRef | None:
    if not (match := _REF.fullmatch(text)):
        return None
    source = host.run_sources.get(match[1])
    return RunRef(match[1], match[2]) if source is None or source.accepts(match[2]) else None


def run_page(host: "Host", ref: str) -> str:
    """The path of a run's page. With `/v1` in front, it is the run's address in the API."""
    name, external_ref = RunRef.of(ref)
    source = host.run_sources.get(name)
    segments = external_ref.split("/", len(source.ref_fields) - 1) if source else [external_ref]
    return f"/runs/{name}/" + "/".join(quote(segment, safe="") for segment in segments)


def current_ref(name: Any) -> sa.ColumnElement[str]:
    """In SQL, the ref that a name (a value or a column, such as a verdict's subject) stands for now."""
    merged = sa.select(run_aliases.c.ref).where(run_aliases.c.alias == name).correlate_except(run_aliases)
    return sa.func.coalesce(merged.scalar_subquery(), name)


_BY_NAME = sa.select(runs).where(runs.c.ref == current_ref(sa.bindparam("name", type_=sa.Text)))


def find_run(host: "Host", name: str) -> sa.Row[Any] | None:
    """The registry's row for a ref or an alias. A run whose spans have been acknowledged is found."""
    with host.db.read() as connection:
        row = connection.execute(_BY_NAME, {"name": name}).first()
    if row is None and host.summaries.catch_up():
        with host.db.read() as connection:
            return connection.execute(_BY_NAME, {"name": name}).first()
    return row


def names_of_run(connection: sa.Connection, ref: str) -> list[str]:
    """Every name of the run that `ref` stands for, its attempts' included. The first is the current one."""
    current: str = connection.scalars(sa.select(current_ref(sa.literal(ref, sa.Text)))).one()
    return [current, *connection.scalars(sa.select(run_aliases.c.alias).where(run_aliases.c.ref == current))]


class RunArguments(Arguments):
    """Names a run by its `ref`, by `source` and `run_id`, or by the fields that its source declares."""

    ref: str = Field(description="A run's ref, such as `otlp:4bf92f35…`, as run lists give it.")

    @property
    def run(self) -> RunRef:
        return RunRef.of(self.ref)

    @classmethod
    def input_schema(cls, host: "Host") -> dict[str, Any]:
        schema = cls.model_json_schema()
        schema["required"].remove("ref")
        for name in _parts(host):
            schema["properties"][name] = {"type": "string", "description": "Names the run in place of `ref`."}
        return schema

    @model_validator(mode="before")
    @classmethod
    def _join_parts(cls, values: Mapping[str, Any], info: ValidationInfo) -> dict[str, Any]:
        return cls.named(info.context.host, values)  # type: ignore[union-attr]

    @staticmethod
    def named(host: "Host", values: Mapping[str, Any]) -> dict[str, Any]:
        """The values, with the run named by its `ref` alone."""
        rest = dict(values)
        parts = {name: str(value) for name in _parts(host) if (value := rest.pop(name, None)) is not None}
        ref = str(rest["ref"]) if rest.get("ref") else _joined(host, parts)
        rest["ref"] = with_source(ref)
        if parse_ref(host, rest["ref"]) is None:
            raise Refusal(
                400, "invalid_run_ref", "that is not the name of a run; run lists give each run's ref"
            )
        return rest


def _parts(host: "Host") -> list[str]:
    fields = (field for source in host.run_sources.values() for field in source.ref_fields)
    return list(dict.fromkeys(["source", "run_id", *fields]))


def _joined(host: "Host", parts: dict[str, str]) -> str:
    name = parts.pop("source", None)
    if name and parts.keys() == {"run_id"}:
        return f"{name}:{parts['run_id']}"
    for source in host.run_sources.values():
        if len(parts) > 1 and parts.keys() == set(source.ref_fields):
            if name not in (None, "", source.name):
                raise Refusal(
                    400, "invalid_source", f"{' and '.join(parts)} name a run of {source.name} only"
                )
            return f"{source.name}:" + "/".join(parts[field] for field in source.ref_fields)
    raise MissingArgument(400, "invalid_run_ref", "name the run by `ref`, or by `source` and `run_id`")
