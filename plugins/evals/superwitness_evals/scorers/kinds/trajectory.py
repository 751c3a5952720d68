"""Whether the right tools were called, with the right arguments."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from superwitness.plugin.text import as_text, clip
from superwitness_evals.datasets.cases import ToolCall
from superwitness_evals.scorers.model import Config, Score, ScorerKind, Scoring


class TrajectoryConfig(Config):
    order: Literal["strict", "in_order", "unordered", "superset", "subset"] = Field(
        "strict",
        description="The same calls in order; the expected ones in order, with others between; the same "
        "calls in any order; at least the expected calls; or none but expected calls.",
    )
    arguments: Literal["contain", "equal", "ignore"] = Field(
        "contain", description="How a call's arguments must compare with those expected, where any are."
    )


def _agrees(made: Any, wanted: Any, *, whole: bool) -> bool:
    if isinstance(made, dict) and isinstance(wanted, dict):
        keys = made.keys() == wanted.keys() if whole else made.keys() >= wanted.keys()
        return keys and all(_agrees(made[key], wanted[key], whole=whole) for key in wanted)
    if isinstance(made, list) and isinstance(wanted, list):
        pairs = zip(made, wanted, strict=False)
        return len(made) == len(wanted) and all(_agrees(one, other, whole=whole) for one, other in pairs)
    return bool(made == wanted) and isinstance(made, bool) == isinstance(wanted, bool)


def _most_pairs(fits: Sequence[Sequence[bool]]) -> int:
    """A greedy pairing could give a loose expectation the only call that a strict one accepts."""
    if not (fits and fits[0]):
        return 0
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    return int((maximum_bipartite_matching(csr_array(fits)) >= 0).sum())


def _listed(calls: Sequence[ToolCall]) -> str:
    return (
        clip(", ".join(f"{call.name}({clip(as_text(call.arguments), 120)})" for call in calls), 2000)
        or "no call"
    )


class Trajectory(ScorerKind[TrajectoryConfig]):
    """Passes if the tool calls of the whole conversation, with their arguments, are the expected ones."""

    name = "tools"
    config = TrajectoryConfig

    def score(self, scoring: Scoring[TrajectoryConfig]) -> Score | None:
        config, subject = scoring.config, scoring.subject
        if not subject.case or (wanted := subject.case.expected_tools) is None:
            return None
        made = subject.calls

        def fit(call: ToolCall, expected: ToolCall) -> bool:
            return call.name == expected.name and (
                config.arguments == "ignore"
                or expected.arguments is None
                or _agrees(call.arguments or {}, expected.arguments or {}, whole=config.arguments == "equal")
            )

        if config.order in ("strict", "in_order"):
            rest = iter(made)
            passed = all(any(fit(call, expected) for call in rest) for expected in wanted)
        else:
            pairs = _most_pairs([[fit(call, expected) for call in made] for expected in wanted])
            passed = pairs == len(made if config.order == "subset" else wanted)
        if passed and (config.order not in ("strict", "unordered") or len(made) == len(wanted)):
            return Score(True)
        odd = [step for step, call in subject.calls_by_step if not any(fit(call, one) for one in wanted)]
        return Score(False, f"Expected {_listed(wanted)}; made {_listed(made)}.", odd)
