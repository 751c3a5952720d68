"""Scorers and their versions, which never change."""

import json
import re
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field, ValidationError

from superwitness.plugin import Arguments, Host, Refusal
from superwitness.plugin.judging import SCORER, CreateRubric, Rubric, add_rubric, find_rubric, rubric_of
from superwitness.plugin.text import format_time
from superwitness_evals.access import NAME, Name
from superwitness_evals.scorers.model import Config, ScorerKind
from superwitness_evals.tables import scorers

SCALES: dict[str, dict[str, Any]] = {
    "pass_fail": {"kind": "decision", "options": ["pass", "fail"]},
    "score": {"kind": "score"},
}
BUILT_IN = "built-in"
"""The author of the scorers that nobody had to save."""
_REFERENCE = re.compile(rf"(?:scorer:)?({NAME})(?:@([1-9][0-9]{{0,8}}))?")


class Scorer(Struct):
    name: str
    version: int
    judge: str
    """What its verdicts give as their judge: `scorer:<name>@<version>`. Empty for a draft."""
    kind: str
    config: dict[str, Any]
    standard: str
    description: str
    created_by: str
    created_at: str

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


def scorer_of(row: sa.Row[Any]) -> Scorer:
    read = {"config": json.loads(row.config), "created_at": format_time(row.created_at)}
    return Scorer(**{**row._mapping, **read}, judge=f"{SCORER}{row.name}@{row.version}")


def scorer_kinds(host: Host) -> dict[str, ScorerKind[Any]]:
    return {kind.name: kind for kind in host.collect("register_scorer", ScorerKind)}


def kind_named(host: Host, name: str) -> ScorerKind[Any]:
    kinds = scorer_kinds(host)
    if name not in kinds:
        raise Refusal(400, "invalid_kind", f"kind: there is no {name}; the kinds are {', '.join(kinds)}")
    return kinds[name]


def read_config(kind: ScorerKind[Any], values: dict[str, Any]) -> Config:
    try:
        config: Config = kind.config.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(["config", *map(str, fault["loc"])])
        words = {
            "missing": "is required",
            "extra_forbidden": f"is none of {', '.join(kind.config.model_fields)}",
        }
        message = words.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        raise Refusal(400, "invalid_config", f"{where}: {message}") from None
    return config


def versions_of(name: str) -> sa.Select[Any]:
    return sa.select(scorers).where(scorers.c.name == name).order_by(scorers.c.version.desc())


def is_ready_made(kind: ScorerKind[Any]) -> bool:
    return not any(field.is_required() for field in kind.config.model_fields.values())


def find_scorer(host: Host, reference: str) -> Scorer:
    """`name@version`, or `name` for the latest. A kind that needs no config is made a scorer on first use."""
    match = _REFERENCE.fullmatch(reference)
    if match:
        query = versions_of(match[1]).limit(1)
        with host.db.read() as connection:
            row = connection.execute(
                query.where(scorers.c.version == int(match[2])) if match[2] else query
            ).first()
        if row:
            return scorer_of(row)
        if not match[2] and (kind := scorer_kinds(host).get(match[1])) and is_ready_made(kind):
            return add_scorer(host, SaveScorer(name=kind.name, kind=kind.name), BUILT_IN)
    raise Refusal(404, "scorer_not_found", f"there is no scorer {reference}; see superwitness scorer list")


class DraftScorer(Arguments):
    kind: str = Field(description="Such as `exact`, `regex`, `judge` or `python`; `scorer kinds` lists them.")
    config: dict[str, Any] = Field({}, description="The kind's settings.")
    standard: str | None = Field(
        None, description="The rubric that its verdicts are on. By default, one named after the scorer."
    )


class SaveScorer(DraftScorer):
    name: Name
    description: str = Field("", max_length=2000)
    base_version: int | None = Field(
        None, ge=0, description="Refuse if this is no longer the latest version."
    )


def named_rubric(connection: sa.Connection, standard: str) -> Rubric:
    rubric = rubric_of(connection, standard)
    if rubric is None:
        raise Refusal(422, "unknown_rubric", f"there is no {standard}; see GET /v1/rubrics")
    if (rubric.recognised_scale or {"kind": "text"})["kind"] == "text":
        raise Refusal(422, "invalid_standard", f"{standard} has no scale that a score can be put on")
    return rubric


def _own_rubric(host: Host, connection: sa.Connection, new: SaveScorer, scale: str, author: str) -> Rubric:
    """Versions of a scorer share a rubric while they share a scale, so people's reviews apply to them all."""
    rubric = find_rubric(connection, new.name)
    if rubric and rubric.scale == SCALES[scale]:
        return rubric
    made = CreateRubric(id=new.name, name=new.name, scale=SCALES[scale], body=new.description)
    return add_rubric(host, connection, made, author)


def add_scorer(host: Host, new: SaveScorer, author: str) -> Scorer:
    """Save the next version, unless it would be the same as the latest. Grants are the caller's to check."""
    kind = kind_named(host, new.kind)
    config = kind.pin(host, read_config(kind, new.config))
    with host.db.write("rubrics") as connection:
        latest = connection.execute(versions_of(new.name).limit(1)).first()
        number = latest.version if latest else 0
        if new.base_version not in (None, number):
            raise Refusal(409, "stale_version", f"{new.name} is now at version {number}; look at it again")
        rubric = (
            named_rubric(connection, new.standard)
            if new.standard
            else _own_rubric(host, connection, new, kind.scale(config), author)
        )
        row = {
            "name": new.name,
            "kind": new.kind,
            "config": config.model_dump_json(),
            "standard": rubric.standard,
            "description": new.description,
        }
        if latest and all(latest._mapping[name] == value for name, value in row.items()):
            return scorer_of(latest)
        insert = scorers.insert().values(**row, version=number + 1, created_by=author, created_at=host.now())
        return scorer_of(connection.execute(insert.returning(scorers)).one())


def bare_url(url: str) -> str:
    """Only the host, since the rest of a webhook's address is often its secret."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{re.split('[/?#]', rest)[0].rpartition('@')[2]}/…"
