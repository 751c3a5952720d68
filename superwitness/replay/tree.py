"""A run's spans as a tree, without their bodies."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from pydantic import Field

from superwitness.errors import Refusal
from superwitness.operations import Context, operation
from superwitness.paging import Cursor, Limit, offset_cursor, read_offset
from superwitness.replay.reading import previous_cursor, read_run
from superwitness.runs.document import RunDocument
from superwitness.runs.recording import Notice, Recording
from superwitness.runs.refs import RUN_PATH, RunArguments
from superwitness.steps.model import Step
from superwitness.text import clip

MAX_NODES = 2000


class Node(Struct, kw_only=True):
    id: str
    parent_id: str | None
    depth: int
    name: str
    kind: str
    number: int | None
    """Its step's number. Tokens and cost are given for steps only, so they add up to the run's."""
    offset_ms: float | None
    duration_ms: float | None
    error: str | None
    input_tokens: int | None
    output_tokens: int | None
    usd: float | None


class Tree(Struct):
    total: int
    failed: int
    first_failure: str | None
    """The failed span that ended first, which is where a failure begins."""
    duration_ms: float | None
    nodes: list[Node]
    next_cursor: str | None
    previous_cursor: str | None
    notices: list[Notice]


def _depth_first(spans: dict[str, Step]) -> Iterator[tuple[Step, int]]:
    children: defaultdict[str, list[Step]] = defaultdict(list)
    for span in spans.values():
        children[span.parent_id].append(span)
    seen: set[str] = set()
    # Spans that are each other's parents have no top, and come last.
    for top in sorted(spans.values(), key=lambda span: span.parent_id in spans):
        stack = [(top, 0)]
        while stack:
            span, depth = stack.pop()
            if span.id not in seen:
                seen.add(span.id)
                yield span, depth
                stack += [(child, depth + 1) for child in reversed(children[span.id])]


def tree_of(
    document: RunDocument,
    recording: Recording,
    *,
    cursor: str | None = None,
    limit: int = 500,
    at: str | None = None,
) -> Tree:
    """`get_run_tree`, for a caller that has read the run already."""
    steps = {step.id: (number, step) for number, step in enumerate(recording.steps, 1)}
    rows = list(_depth_first(recording.by_span | {id: step for id, (_, step) in steps.items()}))
    offset, limit = read_offset(cursor), min(limit, MAX_NODES)
    if at and not cursor:
        index = next((index for index, (span, _) in enumerate(rows) if span.id == at), None)
        if index is None:
            raise Refusal(404, "span_not_found", f"this run has no span {at}")
        offset = index // limit * limit

    def node(span: Step, depth: int) -> Node:
        number = steps[span.id][0] if span.id in steps else None
        tokens = span.tokens if number else None
        return Node(
            id=span.id,
            parent_id=span.parent_id or None,
            depth=depth,
            name=clip(span.name or span.tool, 200),
            kind=span.kind or "span",
            number=number,
            offset_ms=(span.start_ns - recording.started_ns) / 1e6 if span.start_ns else None,
            duration_ms=span.duration_ms,
            error=span.error and clip(span.error, 300),
            input_tokens=tokens.input if tokens else None,
            output_tokens=tokens.output if tokens else None,
            usd=span.usd,
        )

    failed = [(span.end_ns, -depth, span.id) for span, depth in rows if span.error is not None]
    return Tree(
        len(rows),
        len(failed),
        min(failed)[2] if failed else None,
        (recording.ended_ns - recording.started_ns) / 1e6 if recording.started_ns else None,
        [node(*row) for row in rows[offset : offset + limit]],
        offset_cursor(offset + limit) if offset + limit < len(rows) else None,
        previous_cursor(offset, limit),
        document.notices,
    )


class GetTree(RunArguments):
    cursor: Cursor = None
    limit: Limit = 500
    at: str | None = Field(None, description="Give the page that holds this span.")


@operation(f"GET {RUN_PATH}/tree", grant="read")
def get_run_tree(context: Context, args: GetTree) -> Tree:
    """List a run's spans depth first, with times, tokens, cost and errors but no content."""
    return tree_of(*read_run(context.host, args.run), cursor=args.cursor, limit=args.limit, at=args.at)
