"""Asks other models what captured runs were asked."""

from typing import Annotated, Literal

from pydantic import Field

from superwitness.plugin import Context, operation
from superwitness_evals.access import may_evaluate
from superwitness_evals.datasets.capture import case_from
from superwitness_evals.experiments.model import Experiment
from superwitness_evals.experiments.starting import Running, StartExperiment, show_progress, start_experiment
from superwitness_evals.experiments.variants import Variant
from superwitness_evals.scorers.catalogue import BUILT_IN, SaveScorer, add_scorer
from superwitness_evals.scorers.operations import list_scorers

_CRITERIA = (
    "The agent does what the user asked, within its instructions. "
    "What it says agrees with its tools' results."
)


class ReplayRuns(Running):
    refs: list[Annotated[str, Field(max_length=300)]] = Field(
        min_length=1, max_length=500, description="The runs."
    )
    kind: Literal["run", "session"] = "run"
    models: list[Annotated[str, Field(max_length=200)]] = Field(
        min_length=1, max_length=20, description="The models to try, as `provider/model`."
    )


@operation(
    "POST /v1/replays",
    grant="verdicts:write",
    authorize=may_evaluate,
    max_body_bytes=2**20,
    command="experiment replay REFS",
    show=show_progress,
)
def replay_on_models(context: Context, args: ReplayRuns) -> Experiment:
    """Replay captured runs on other models, with their prompts and tools, against what they did at the time.

    Tools answer from the recording. With no scorer named, a judge on the default model asks whether the
    task was done.
    """
    scorers = args.scorers
    if not scorers:
        judge = SaveScorer(name="replay-judge", kind="judge", config={"criteria": _CRITERIA})
        if all(scorer.name != judge.name for scorer in list_scorers.function(context).scorers):
            add_scorer(context.host, judge, BUILT_IN)
        scorers = [judge.name]
    cases = [case_from(context, args.kind, ref) for ref in args.refs]
    start = StartExperiment.model_construct(
        **args.model_dump(exclude={"refs", "kind", "models", "name", "scorers"}),
        name=args.name or "replay",
        scorers=scorers,
        cases=list({case.id: case for case in cases}.values()),
        variants=[
            Variant(name="as recorded", kind="recorded"),
            *(Variant(model=model) for model in args.models),
        ],
    )
    return start_experiment.function(context, start)
