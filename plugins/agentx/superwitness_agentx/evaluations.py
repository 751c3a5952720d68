"""The SDK's evaluation runs: experiments with one variant, whose answers the client sends."""

import time
from typing import Any

from pydantic import Field

from superwitness.plugin import Context, Refusal, operation
from superwitness.plugin.access import Principal
from superwitness.plugin.text import as_text, clip
from superwitness_agentx import datasets
from superwitness_agentx.attributes import prompt_of
from superwitness_agentx.gate import pin_first
from superwitness_agentx.grading import scorers_for
from superwitness_agentx.results import RUN_PATH, Evaluation, NamedRun
from superwitness_agentx.tables import evaluations
from superwitness_agentx.traces import find_runs
from superwitness_agentx.wire import Part, Sent
from superwitness_evals.public import (
    Case,
    close_experiment,
    load_cases,
    may_evaluate,
    save_cases,
    start_experiment,
    submit_answers,
)

# The SDK waits 900 s for a batch to be scored.
_SCORING_AWAITED_S = 840
_MOST_BATCHES = 100


def _may_run(caller: Principal) -> None:
    may_evaluate(caller)
    caller.require("read")


class Subject(Part):
    display_name: str | None = None
    metadata: dict[str, Any] | None = None


class Start(Sent):
    dataset_id: str = Field(max_length=200)
    evaluation_subject: Subject | None = None
    evaluation_settings_id: str | None = None
    additional_scorer_ids: list[str] = Field([], max_length=10)
    scorer_group_id: str | None = None
    split: str | None = None


def _variant(subject: Subject) -> dict[str, Any]:
    metadata = subject.metadata or {}
    facets = {
        "version": as_text(metadata.get("version")),
        "prompt": prompt_of(metadata.get("promptName"), metadata.get("version")),
    }
    name = clip(" ".join((subject.display_name or "").split()), 100) or "agent"
    return {"name": name, "kind": "client", "facets": {key: value for key, value in facets.items() if value}}


@operation("POST /custom-agent-evaluations/runs", grant="verdicts:write", authorize=_may_run)
def start_evaluation(context: Context, args: Start) -> dict[str, Any]:
    """Start an experiment whose answers the AgentX SDK will send."""
    if args.scorer_group_id:
        raise Refusal(501, "not_served", "scorer groups are not served; use additional_scorer_ids")
    dataset, every, grading = datasets.find(context.host, args.dataset_id)
    cases = [case for case in every if not args.split or args.split in datasets.splits_of(case)]
    if not cases and args.split:
        raise Refusal(422, "no_cases", f"no case of {dataset.name} is in the split {args.split}")
    if long := next((case for case in cases if case.follow_ups or case.history), None):
        message = f"the case {long.id} of {dataset.name} has several turns, and this SDK asks only one"
        raise Refusal(422, "invalid_dataset", message)
    fields = scorers_for(context, grading, cases, args.evaluation_settings_id)
    if args.split:
        # A baseline is the whole of a dataset, so a split is kept as a dataset of its own.
        name = datasets.dataset_name("agentx", dataset.name.removeprefix("agentx."), "split", args.split)
        dataset = save_cases(context, name, cases, replace=True).dataset
    subject = args.evaluation_subject or Subject()
    # With named settings the SDK takes their number of requests, which for a scorer is one.
    repetitions = 1 if args.evaluation_settings_id else grading.number_of_requests
    experiment = start_experiment(
        context,
        name=grading.name,
        dataset=dataset.name,
        dataset_version=dataset.version,
        variants=[_variant(subject)],
        scorers=[*fields.values(), *args.additional_scorer_ids],
        repetitions=repetitions,
        concurrency=10,
        labels={key: as_text(value) for key, value in (subject.metadata or {}).items()},
    )
    row = {
        "experiment": experiment.id,
        "dataset_id": args.dataset_id,
        "case_ids": [case.id for case in every],
        "paraphrases": {case.id: len(case.paraphrases) for case in cases if case.paraphrases},
        "fields": fields,
        "code_scorers": [scorer.name or "code" for scorer in grading.code_scorers or () if scorer.enabled],
    }
    with context.host.db.write() as connection:
        connection.execute(evaluations.insert().values(row))
    return {
        "runId": experiment.id,
        "datasetId": args.dataset_id,
        "datasetVersionId": str(dataset.version),
        # Each batch is answered with statistics of all the results so far.
        "limits": {"maxBatchSize": min(1000, max(10, experiment.cells // _MOST_BATCHES))},
        "smokeTestVariants": [
            {"questionIndex": index, "variants": case.paraphrases * repetitions}
            for index, case in enumerate(every)
            if case.paraphrases
        ],
    }


class Failure(Part):
    type: str = ""
    message: str = ""


class Timings(Part):
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


class Result(Part):
    question_index: int = Field(ge=0)
    run_number: int = Field(1, ge=1)
    input: dict[str, Any] = Field({})
    output: dict[str, Any] | None = None
    error: Failure | None = None
    timings: Timings | None = None
    metadata: dict[str, Any] | None = None
    trace_id: str | None = Field(None, pattern=r"^[^\x00]{0,300}$")
    retrieval_context: Any = None


class Batch(NamedRun):
    batch_id: str = ""
    results: list[Result] = Field(max_length=1000)


def _answer(result: Result, case: Case, repetition: int, refs: dict[str, str]) -> dict[str, Any]:
    if result.input.get("query") not in (None, as_text(case.worded(repetition).input)):
        message = (
            f"question {result.question_index} is not the query that was answered; has the dataset changed?"
        )
        raise Refusal(409, "invalid_results", message)
    output, failure, timings = result.output or {}, result.error, result.timings or Timings()
    text = as_text(output.get("text") if "text" in output or not output else output)
    error = failure and (": ".join(filter(None, (failure.type, failure.message))) or "failed")
    # As a step the judge sees it, but it must not be taken for a call that the case did not expect.
    retrieved = result.retrieval_context if case.expected_tools is None else None
    return {
        "case_id": case.id,
        "repetition": repetition,
        "outputs": [text],
        "error": error or (None if text.strip() else "the agent gave no output"),
        "tool_calls": [{"name": "retrieval", "result": retrieved}] if retrieved else [],
        "duration_ms": timings.latency_ms,
        "input_tokens": timings.input_tokens,
        "output_tokens": timings.output_tokens,
        "model": as_text((result.metadata or {}).get("model")) or None,
        # One lost trace must not lose the batch. Scorers that read its steps report that it is missing.
        "steps_from": refs.get(result.trace_id, result.trace_id) if result.trace_id else None,
    }


@operation(
    f"POST {RUN_PATH}/results",
    grant="verdicts:write",
    authorize=_may_run,
    max_body_bytes=submit_answers.max_body_bytes,
)
def append_results(context: Context, args: Batch) -> dict[str, Any]:
    """Hand in a batch of the AgentX SDK's results, and wait until they are scored."""
    host, evaluation = context.host, Evaluation(context, args.id)
    experiment = evaluation.experiment
    places = [evaluation.cell_of(result.question_index, result.run_number) for result in args.results]
    found = load_cases(host, experiment.dataset or "", experiment.dataset_version, [id for id, _ in places])
    cases = {case.id: case for case in found}
    if absent := [id for id, _ in places if id not in cases]:
        raise Refusal(400, "invalid_results", f"the case {absent[0]} is not in this run")
    refs = find_runs(host, filter(None, (result.trace_id for result in args.results)), whole=True)
    answers = [
        _answer(result, cases[id], repetition, refs)
        for result, (id, repetition) in zip(args.results, places, strict=True)
    ]
    submitted = submit_answers(context, id=experiment.id, results=answers)
    deadline = time.monotonic() + _SCORING_AWAITED_S
    while evaluation.is_scoring() and time.monotonic() < deadline and not host.jobs.stopping.wait(0.05):
        pass
    return {
        "runId": experiment.id,
        "batchId": args.batch_id,
        "accepted": submitted.accepted,
        "duplicates": submitted.duplicates,
        "failedValidation": 0,
        "liveStatistics": evaluation.statistics(),
    }


@operation(f"POST {RUN_PATH}/finalize", grant="verdicts:write", authorize=_may_run)
def finalize_evaluation(context: Context, args: NamedRun) -> dict[str, Any]:
    """Close an experiment of the AgentX SDK, and wait until it has finished."""
    evaluation = Evaluation(context, args.id)
    close_experiment(context, id=evaluation.experiment.id)
    if not evaluation.await_end():
        raise Refusal(503, "still_scoring", f"{args.id} is still being scored; finalize it again")
    pin_first(evaluation)
    return {"runId": args.id, "status": evaluation.status, "liveStatistics": evaluation.statistics()}
