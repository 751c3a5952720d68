"""How a dataset asks to be graded, and the scorers that do it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from superwitness.plugin import Context, Refusal, operation
from superwitness.plugin.text import short_hash, write_json
from superwitness_agentx.wire import Part, Sent
from superwitness_evals.public import (
    Case,
    Config,
    SaveScorer,
    Score,
    ScorerKind,
    Scoring,
    add_scorer,
    find_scorer,
    scorer_kinds,
)
from superwitness_providers.public import default_model

ORDER = "trajectory_mode"
"""The key in a case's metadata."""
RATING = "rating"
_CRITERIA = "The answer is correct and complete, and agrees with the expected answer if there is one."


class Switch(Part):
    enabled: bool = False
    model: str | None = None


class CodeScorer(Part):
    name: str | None = None
    code: str = ""
    enabled: bool = True


class Grading(Sent):
    name: str = Field(min_length=1, max_length=200)
    description: str | None = Field(None, max_length=2000)
    number_of_requests: int = Field(1, ge=1, le=100)
    acceptance_criteria: str | None = Field(None, max_length=10_000)
    rejection_criteria: str | None = Field(None, max_length=10_000)
    evaluation_criteria: str | None = Field(None, max_length=20_000)
    judge_prompt: str | None = Field(None, max_length=20_000)
    judge_model: str | None = None
    vector_similarity: Switch | None = None
    jaccard_similarity: Switch | None = None
    bleu_score: Switch | None = None
    rouge_score: Switch | None = None
    code_scorers: list[CodeScorer] | None = Field(None, max_length=100)


class Trajectory(ScorerKind[Config]):
    """Like `tools`, in the order that each case's `metadata.trajectory_mode` names, as AgentX has it."""

    name = "agentx-tools"

    def score(self, scoring: Scoring[Config]) -> Score | None:
        tools, case = scorer_kinds(scoring.host)["tools"], scoring.subject.case
        order = case.metadata.get(ORDER, "strict") if case else "strict"
        return tools.score(replace(scoring, config=tools.config(order=order)))


def _saved(context: Context, kind: str, config: dict[str, Any]) -> str:
    # Named after its config, it never replaces a scorer that somebody relies on, so it needs no admin.
    name = f"agentx-{kind}" + (f"-{short_hash(write_json(config), 8)}" if config else "")
    return add_scorer(context.host, SaveScorer(name=name, kind=kind, config=config), context.caller.id).label


def _judge(context: Context, grading: Grading) -> str:
    if not (grading.judge_model or default_model(context.host)):
        message = "ratings need a model, and this server has none; add a provider in Settings, or name a "
        raise Refusal(409, "no_model", message + 'scorer that needs none, as with scorer_id="exact"')
    config = {
        "scale": "score",
        "criteria": grading.evaluation_criteria or _CRITERIA,
        "accept": grading.acceptance_criteria or "",
        "reject": grading.rejection_criteria or "",
        "template": grading.judge_prompt or "",
        "model": grading.judge_model,
    }
    return _saved(context, "judge", config)


def scorers_for(
    context: Context, grading: Grading, cases: Sequence[Case], rater: str | None
) -> dict[str, str]:
    """The scorer behind each field of a result. `rater` names one to rate in place of the dataset's judge."""
    fields = {RATING: find_scorer(context.host, rater).label if rater else _judge(context, grading)}
    for field, kind, switch in (
        ("vectorSimilarity", "embedding", grading.vector_similarity),
        ("jaccardSimilarity", "jaccard", grading.jaccard_similarity),
        ("bleuScore", "bleu", grading.bleu_score),
        ("rougeScore", "rouge", grading.rouge_score),
    ):
        if switch and switch.enabled:
            fields[field] = _saved(context, kind, {"model": switch.model} if switch.model else {})
    if any(case.expected_tools is not None for case in cases):
        fields["trajectoryMatch"] = find_scorer(context.host, Trajectory.name).label
    return fields


class NamedScorer(Sent):
    id: str = Field(max_length=100)


@operation("GET /custom-agent-evaluations/evaluation-settings/{id}", grant="read")
def get_settings(context: Context, args: NamedScorer) -> dict[str, Any]:
    """Read a scorer as the AgentX SDK's evaluation settings."""
    scorer = find_scorer(context.host, args.id)
    return {"_id": scorer.label, "name": scorer.name, "description": scorer.description}
