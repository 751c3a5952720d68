"""What a run's telemetry says about it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec import Struct

from superwitness.configurations.facets import read_facets
from superwitness.imports.leftovers import without_leftovers
from superwitness.prices.book import Prices
from superwitness.runs.pieces import Piece, first_text
from superwitness.runs.tables import RunStatus
from superwitness.steps.dialects import Dialect
from superwitness.steps.media import without_media
from superwitness.steps.model import Step
from superwitness.steps.readable import answer_of, question_of
from superwitness.steps.reading import read_steps
from superwitness.steps.usage import Line, RunUsage, add_up, price_steps
from superwitness.telemetry.records import (
    CONTENT_DROPPED,
    KEY_AGENT,
    MASKED,
    TRACE_FULL,
    Attributes,
    Log,
    Span,
    Telemetry,
)
from superwitness.text import short_hash

DERIVED_CASE = "sha256:"
"""What a case id starts with when it is the hash of the run's question."""
# What libraries write in place of every question when content is off.
_HIDDEN = re.compile(r"([\W_]{1,8}redacted){1,20}[\W_]{1,8}", re.IGNORECASE)
# The start of JSON, which may be cut short, but not of "[URGENT] refund me".
_JSON = re.compile(r"""\{\s*["'}]|\[\s*(["'{\[\]]|[-\d.]+\s*,)""")


class Notice(Struct):
    """Something to know about the record itself.

    Kinds are `incomplete`, `dropped`, `masked`, `withheld`, `expired`, `forgotten`, `unread` and `caveat`.
    """

    kind: str
    message: str


@dataclass(slots=True)
class Recording:
    telemetry: Telemetry
    steps: list[Step]
    by_span: dict[str, Step]
    attributes: Attributes
    root: Step | None
    status: RunStatus
    source_status: str
    started_ns: int
    ended_ns: int
    """The last moment recorded, also while the run goes on. 0 is unknown, as for `started_ns`."""
    input: str
    output: str
    error: str | None
    agent: str
    agents: list[str]
    session: str
    user: str
    case: str
    facets: dict[str, str]
    texts: dict[str, str]
    lines: list[Line]
    usage: RunUsage
    notices: list[Notice]

    @property
    def title(self) -> str:
        question = "" if _JSON.match(self.input) else self.input[:1000]
        words = first_text(self.attributes, "run.title") or question
        first = self.root or next(iter(self.by_span.values()), None)
        if not words:
            words = first.name if first else self.agent
        return " ".join(words.split())


def read_recording(
    pieces: Sequence[Piece],
    telemetry_id: str | None,
    dialects: Sequence[Dialect],
    prices: Prices,
    *,
    quiet: bool,
) -> Recording:
    """`quiet` says that nothing has arrived for `SW_QUIET_AFTER`, so a missing root is not awaited."""
    # A stray copy of a call is the root of its own trace, and says nothing of how the run went.
    own = [piece for piece in pieces if piece.telemetry_id == telemetry_id] or list(pieces)
    own.sort(key=lambda piece: piece.telemetry.spans[0].start_ns if piece.telemetry.spans else 2**63)
    telemetry = Telemetry()
    for piece in pieces:
        telemetry.add(without_leftovers(piece))
    attributes: Attributes = {}
    for piece in reversed(own):
        attributes.update(piece.attributes)
    read = read_steps(telemetry, dialects)
    steps = read.steps
    attributes.update({key: value for key, value in read.attributes.items() if key not in attributes})
    roots = [step for piece in own for span in piece.roots if (step := read.step_of(span))]
    first = min(roots, key=lambda root: root.start_ns, default=None)
    last = max(roots, key=lambda root: root.end_ns, default=None)
    told = [*roots, *read.by_span.values(), *steps]
    question, answer = (
        without_media(text).strip() for text in (question_of(first, steps), answer_of(last, steps))
    )
    service = first_text(attributes, "service.name")
    agent = next(
        (step.agent for step in told if step.agent), "" if service.startswith("unknown_") else service
    )
    facets, texts = read_facets(attributes, agent, steps)
    lines = price_steps(steps, prices)
    traced = [piece for piece in own if piece.telemetry.spans] or own
    awaits_root = any(p.telemetry.spans and p.has_tree for p in own)
    status, source_status = _status(last, steps, answer, all(p.ended for p in traced), awaits_root, quiet)
    times = [ns for step in told for ns in (step.start_ns, step.end_ns) if ns]
    times = times or [log.at_ns for log in telemetry.logs if log.at_ns]
    resources = {id(record.resource): record.resource.attributes for record in _records(telemetry)}.values()
    return Recording(
        telemetry=telemetry,
        steps=steps,
        by_span=read.by_span,
        attributes=attributes,
        root=first,
        status=status,
        source_status=source_status,
        started_ns=0 if first and not first.start_ns else min(times, default=0),
        ended_ns=max(times, default=0),
        input=question,
        output=answer,
        error=(last or steps[-1]).error if status == "failed" else None,
        agent=agent,
        agents=sorted({found[KEY_AGENT] for found in resources if KEY_AGENT in found}),
        session=next((step.session for step in told if step.session), first_text(attributes, "session.id")),
        user=next((step.user for step in told if step.user), first_text(attributes, "user.id", "enduser.id")),
        case=first_text(attributes, "case.id") or _derived_case(question, steps),
        facets=facets,
        texts=texts,
        lines=lines,
        usage=add_up(lines, len(telemetry.spans)),
        notices=_notices(telemetry, resources, source_status, read.unread),
    )


def _records(telemetry: Telemetry) -> list[Span | Log]:
    return [*telemetry.spans, *telemetry.logs]


def _status(
    root: Step | None, steps: Sequence[Step], answer: str, ended: bool, traced: bool, quiet: bool
) -> tuple[RunStatus, str]:
    if not (ended or quiet):
        return "running", "incomplete" if traced else "running"
    last = root or (steps[-1] if steps else None)
    whole = ended or not traced
    if last and last.error:
        return "failed", "error" if whole else "incomplete"
    if whole:
        return "succeeded", "ok"
    return "succeeded" if root or answer else "cancelled", "incomplete"


def _derived_case(question: str, steps: Sequence[Step]) -> str:
    # A later turn of a conversation is no case: every "continue" would pair with every other.
    opening = next((step.input for step in steps if step.input), ())
    if not question or _HIDDEN.fullmatch(question) or any(message.role == "assistant" for message in opening):
        return ""
    return DERIVED_CASE + short_hash(question, 16)


def _notices(
    telemetry: Telemetry, resources: Collection[Attributes], source_status: str, unread: Sequence[str]
) -> list[Notice]:
    notices = [Notice("unread", f"The {name} dialect failed on part of this run.") for name in unread]
    if source_status == "incomplete":
        notices.append(Notice("incomplete", "The root span has not arrived, so steps may be missing."))
    dropped = sum(span.dropped_attributes + span.dropped_events for span in telemetry.spans)
    if dropped := dropped + sum(log.dropped_attributes for log in telemetry.logs):
        message = f"The exporter dropped {dropped} attributes or events, so content or usage may be missing."
        notices.append(Notice("dropped", message))
    if masked := [record.span_id for record in _records(telemetry) if MASKED in record.attributes]:
        message = f"Secrets were masked in {len(masked)} of this run's records; {MASKED} on each says where."
        notices.append(Notice("masked", message))
    if any(TRACE_FULL in attributes for attributes in resources):
        message = "The trace grew past SW_MAX_TRACE_BYTES, so its later records are stored without content."
        notices.append(Notice("withheld", message))
    elif any(CONTENT_DROPPED in attributes for attributes in resources):
        notices.append(Notice("withheld", "This run was stored without its content, as SW_CONTENT asks."))
    return notices
