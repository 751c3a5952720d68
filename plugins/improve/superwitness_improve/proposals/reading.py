"""The inbox, and one proposal with all that a person needs to decide on it."""

import json
import time
from typing import Any

import sqlalchemy as sa
from msgspec import Struct, structs
from pydantic import Field

from superwitness.plugin import Arguments, Context, Host, operation
from superwitness.plugin.commands import more
from superwitness.plugin.configurations import unified_diff
from superwitness.plugin.operations import Cursor, Limit, paged
from superwitness.plugin.quality import Comparison, compare_configurations
from superwitness.plugin.reading import runs
from superwitness.plugin.text import format_optional, format_time
from superwitness_evals.public import find_scorer, subject_page
from superwitness_improve.proposals.drafting import base_text
from superwitness_improve.proposals.model import (
    OPEN,
    WORKING,
    Draft,
    Status,
    Stored,
    Target,
    Validation,
    find_proposal,
)
from superwitness_improve.proposals.trials import comparison_of
from superwitness_improve.registry.usage import usage_of
from superwitness_improve.registry.versions import Name, find_version
from superwitness_improve.tables import proposals

_HEADINGS = {"criteria": "Criteria", "accept": "A good answer", "reject": "A good answer never"}


class Proposal(Struct, kw_only=True):
    id: str
    kind: str
    name: str
    base_version: int
    status: str
    is_stale: bool
    """Whether another version has taken the place of its base, so that it cannot be published."""
    validation: Validation | None
    problem: str | None
    """Why it failed, or what it waits for."""
    experiment: str | None
    published_version: int | None
    created_by: str
    created_at: str
    closed_by: str | None
    closed_at: str | None
    closing_note: str | None
    page: str


def version_in_use(host: Host, kind: str, name: str) -> int:
    if kind == "judge":
        return find_scorer(host, name).version
    with host.db.read() as connection:
        return int(find_version(connection, kind, name).version)


def summary_of(host: Host, proposal: Stored) -> Proposal:
    row = proposal.row
    values = {name: value for name, value in row._asdict().items() if name in Proposal.__struct_fields__}
    values |= {
        "is_stale": row.status in OPEN and version_in_use(host, row.kind, row.name) != row.base_version,
        "validation": proposal.validation,
        "created_at": format_time(row.created_at),
        "closed_at": format_optional(row.closed_at),
        "page": f"/inbox/{row.id}",
    }
    return Proposal(**values)


class ListProposals(Arguments):
    status: list[Status] = Field(list(OPEN), description="By default, those that are pending or being made.")
    kind: Target | None = None
    name: Name | None = None
    cursor: Cursor = None
    limit: Limit = 50


class Proposals(Struct):
    proposals: list[Proposal]
    next_cursor: str | None
    counts: dict[str, int]
    """By status, whichever were asked for."""


def show_line(proposal: dict[str, Any]) -> str:
    state = [proposal["status"], *(["stale"] if proposal["is_stale"] else [])]
    state += [proposal["validation"]["decision"]] if proposal["validation"] else []
    state += [f"now version {proposal['published_version']}"] if proposal["published_version"] else []
    return "{id}  {kind} {name}@{base_version}  ".format(**proposal) + ", ".join(state)


def _show_list(answer: dict[str, Any]) -> str:
    return "\n".join([*map(show_line, answer["proposals"]), *more(answer)]) or "No such proposals."


@operation("GET /v1/proposals", grant="read", command="proposal list", show=_show_list)
def list_proposals(context: Context, args: ListProposals) -> Proposals:
    """List proposals for better prompts, tools and judges, the newest first. By default, the inbox."""
    host = context.host
    same = [proposals.c[name] == value for name in ("kind", "name") if (value := getattr(args, name))]
    query = sa.select(proposals).where(*same, proposals.c.status.in_(args.status))
    query = query.order_by(proposals.c.created_at.desc(), proposals.c.id)
    counted = sa.select(proposals.c.status, sa.func.count()).where(*same).group_by(proposals.c.status)
    with host.db.read() as connection:
        rows, cursor = paged(connection, query, args.cursor, args.limit)
        counts = dict(connection.execute(counted).all())
    return Proposals([summary_of(host, Stored(row)) for row in rows], cursor, counts)


class Evidence(Struct):
    number: int
    ref: str
    title: str | None
    page: str
    why: str | None
    is_quoted: bool
    """Whether the draft repeats some of its words."""


class Detail(Proposal, kw_only=True):
    draft: Draft | None
    diff: str | None
    evidence: list[Evidence]
    """All that the drafter saw."""
    model: str
    agent_model: str | None
    dataset: str | None
    standard: str
    basis: str
    """With `standard`, the verdicts that found the fault, and on which it is compared once it is live."""
    notes: list[str]
    comparison: Comparison | None
    """The experiment, by the scorer that decided."""
    live: Comparison | None
    """Once it is published and has been used: its runs against those of its base."""


def _readable(kind: str, text: str) -> str:
    if kind != "judge":
        return text
    return "\n\n".join(f"# {_HEADINGS[name]}\n{words}" for name, words in json.loads(text).items() if words)


def _evidence(host: Host, proposal: Stored) -> list[Evidence]:
    shown = proposal.examples(host, "evidence")
    query = sa.select(runs.c.ref, runs.c.title).where(runs.c.ref.in_([one.ref for one in shown]))
    with host.db.read() as connection:
        titles = dict(connection.execute(query).all())
    return [
        Evidence(
            number=one.number,
            ref=one.ref,
            title=titles.get(one.ref),
            page=subject_page(host, one.subject_kind, one.ref),
            why=one.why,
            is_quoted=one.is_quoted,
        )
        for one in shown
    ]


def _live(context: Context, proposal: Stored) -> Comparison | None:
    row, plan = proposal.row, proposal.plan
    if row.kind == "judge" or not row.published_version:
        return None
    with context.host.db.read() as connection:
        both = [
            find_version(connection, row.kind, row.name, n) for n in (row.base_version, row.published_version)
        ]
        before, after = (usage.selector for usage in usage_of(connection, both))
    if not (before and after):
        return None
    asked = {"standard": plan.standard, "basis": plan.basis, "mode": "live"}
    return compare_configurations(context, baseline=before, candidate=after, **asked)


class NamedProposal(Arguments):
    id: str = Field(max_length=64)


class GetProposal(NamedProposal):
    wait_s: float = Field(0, ge=0, le=30, description="Wait up to this long for it to be validated.")


def show_detail(proposal: dict[str, Any]) -> str:
    found, draft = proposal["validation"] or {}, proposal["draft"] or {}
    lines = [show_line(proposal), proposal["problem"], found.get("sentence")]
    if found.get("kappa_before") is not None and found.get("kappa_after") is not None:
        lines.append("Kappa: {kappa_before:.2f} before, {kappa_after:.2f} after.".format(**found))
    lines += [*found.get("notes", ()), *proposal["notes"]]
    lines += [f"In production: {proposal['live']['sentence']}"] if proposal["live"] else []
    parts = "\n".join(filter(None, lines)), draft.get("reasoning"), proposal["diff"]
    return "\n\n".join(filter(None, parts))


@operation("GET /v1/proposals/{id}", grant="read", command="proposal show ID", show=show_detail)
def get_proposal(context: Context, args: GetProposal) -> Detail:
    """Read a proposal: its draft and diff, its evidence, how it tested, and how it does once published."""
    host, deadline = context.host, time.monotonic() + args.wait_s
    while (proposal := find_proposal(host, args.id)).row.status in WORKING and time.monotonic() < deadline:
        if host.jobs.stopping.wait(0.1):
            break
    row, plan, draft, found = proposal.row, proposal.plan, proposal.draft, proposal.validation
    texts = [_readable(row.kind, text) for text in (base_text(host, proposal), draft.text)] if draft else None
    evidence = _evidence(host, proposal)
    quoted = ", ".join(str(one.number) for one in evidence if one.is_quoted and draft)
    warning = f"The draft repeats words from its evidence ({quoted}). Check that none are personal."
    return Detail(
        **structs.asdict(summary_of(host, proposal)),
        draft=draft,
        diff=unified_diff(texts[0], texts[1], (f"{row.name}@{row.base_version}", "proposed"))
        if texts
        else None,
        evidence=evidence,
        model=plan.model,
        agent_model=plan.agent_model,
        dataset=plan.asked["dataset"],
        standard=plan.standard,
        basis=plan.basis,
        notes=[*plan.notes, warning] if quoted else plan.notes,
        comparison=comparison_of(context, row.experiment, found.scorer) if found and found.scorer else None,
        live=_live(context, proposal),
    )
