"""The SDK's datasets, kept as versions of ordinary ones."""

import re
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from pydantic import Field, ValidationError

from superwitness.plugin import Context, Host, Refusal, operation
from superwitness.plugin.text import as_text, short_hash
from superwitness_agentx.grading import ORDER, Grading, Switch
from superwitness_agentx.tables import published
from superwitness_agentx.wire import Part, Sent
from superwitness_evals.public import (
    Case,
    Dataset,
    load_cases,
    may_evaluate,
    require_dataset,
    save_cases,
    save_dataset,
)

_FOLLOW_UPS = "follow_up_questions"
_PASSED_ON = {
    "splits",
    "expected_capabilities",
    "expected_knowledge_base",
    "expected_delegations",
    "expected_retrieval_context",
}


class ExpectedCalls(Part):
    tools: list[str] = Field([])
    mode: Literal["strict", "unordered", "superset", "subset"] = "strict"


class Asked(Part):
    query: str = Field(pattern=r"\S")
    expected_results: str | None = None
    judge_guideline: str | None = None
    retrieval_context: Any = None
    expected_trajectory: ExpectedCalls | None = None
    smoke_test: Switch | None = None
    splits: list[str] | None = None
    expected_capabilities: list[str] | None = None
    expected_knowledge_base: list[str] | None = None
    expected_delegations: list[str] | None = None
    expected_retrieval_context: Any = None


class Question(Part):
    main: Asked = Field(alias="main_question")
    follow_ups: list[Asked] = Field([], alias=_FOLLOW_UPS)


def _case(number: int, question: Question) -> Case:
    main, calls = question.main, question.main.expected_trajectory
    if main.smoke_test and main.smoke_test.enabled:
        message = "smoke tests are not generated here; add the other wordings as cases"
        raise Refusal(400, "invalid_questions", f"questions.{number}: {message}")
    metadata = main.model_dump(include=_PASSED_ON, by_alias=True, exclude_none=True)
    metadata |= {ORDER: calls.mode} if calls else {}
    # The SDK never asks them, so as turns of the case they would all be missing.
    if later := [asked.model_dump(by_alias=True, exclude_none=True) for asked in question.follow_ups]:
        metadata[_FOLLOW_UPS] = later
    case = {
        "input": main.query,
        "expected": main.expected_results,
        "guideline": main.judge_guideline,
        "context": as_text(main.retrieval_context) or None,
        "expected_tools": calls and calls.tools,
        "metadata": metadata,
    }
    try:
        return Case.model_validate(case)
    except ValidationError as error:
        raise Refusal(400, "invalid_questions", f"questions.{number}: {error.errors()[0]['msg']}") from None


def splits_of(case: Case) -> list[str]:
    splits = case.metadata.get("splits")
    return list(map(as_text, splits if isinstance(splits, list) else [splits] if splits else []))


def _question(case: Case) -> dict[str, Any]:
    names = (Asked.model_fields[name].alias or name for name in _PASSED_ON)
    main: dict[str, Any] = {name: case.metadata[name] for name in names if name in case.metadata} | {
        "query": as_text(case.input),
        "expectedResults": as_text(case.expected) or None,
        "judgeGuideline": case.guideline,
        "splits": splits_of(case) or None,
    }
    if case.expected_tools is not None:
        tools = [call.name for call in case.expected_tools]
        main["expectedTrajectory"] = {"tools": tools, "mode": case.metadata.get(ORDER, "strict")}
    return {"main_question": main, _FOLLOW_UPS: case.metadata.get(_FOLLOW_UPS, [])}


def dataset_name(*parts: str) -> str:
    """A valid name that is the parts' own: a hash is added to one that has lost anything."""
    whole = ".".join(parts)
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", whole)[:48].rstrip("-")
    return name if name == whole else f"{name}-{short_hash(whole, 6)}"


class Found(NamedTuple):
    dataset: Dataset
    cases: list[Case]
    grading: Grading

    def shown(self, id: str) -> dict[str, Any]:
        rest = {"_id": id, "versionId": str(self.dataset.version), "questions": [*map(_question, self.cases)]}
        return self.grading.model_dump(by_alias=True, exclude_none=True) | rest


def find(host: Host, id: str) -> Found:
    """An id from publishing stands for what was published. A dataset's name stands for its latest version."""
    latest = sa.select(published).where(published.c.dataset == id).order_by(published.c.published_at.desc())
    with host.db.read() as connection:
        exact = connection.execute(sa.select(published).where(published.c.id == id)).first()
        row = exact or connection.execute(latest.limit(1)).first()
    dataset = require_dataset(host, exact.dataset, exact.version) if exact else require_dataset(host, id)
    cases = load_cases(host, dataset.name, dataset.version)
    if exact:
        by_id = {case.id: case for case in cases}
        if by_id.keys() != set(exact.case_ids):
            raise Refusal(
                404, "dataset_not_found", f"{dataset.name} has been deleted since; publish it again"
            )
        cases = [by_id[case_id] for case_id in exact.case_ids]
    grading = row.grading if row else {"name": dataset.name, "description": dataset.description}
    return Found(dataset, cases, Grading.model_validate(grading))


class Publish(Grading):
    questions: list[Question] = Field(min_length=1)


@operation(
    "POST /custom-agent-evaluations/datasets",
    grant="verdicts:write",
    authorize=may_evaluate,
    max_body_bytes=save_dataset.max_body_bytes,
)
def publish_dataset(context: Context, args: Publish) -> dict[str, Any]:
    """Save a dataset from the AgentX SDK, as the next version of the one of that name."""
    host = context.host
    name = dataset_name("agentx", *filter(None, [context.caller.project]), args.name)
    cases = [_case(number, question) for number, question in enumerate(args.questions)]
    saved = save_cases(context, name, cases, replace=True, description=args.description or args.name)
    grading = args.model_dump(by_alias=True, exclude={"questions"}, exclude_none=True)
    row = {"dataset": name, "version": saved.dataset.version, "case_ids": saved.ids, "grading": grading}
    id, now = f"{name}@{short_hash(as_text(row))}", {"published_at": host.now()}
    insert = host.db.insert(published).values(id=id, **row, **now)
    with host.db.write() as connection:
        connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=now))
    context.status = 201
    return find(host, id).shown(id)


class NamedDataset(Sent):
    id: str = Field(max_length=200)


@operation("GET /custom-agent-evaluations/datasets/{id}", grant="read")
def read_dataset(context: Context, args: NamedDataset) -> dict[str, Any]:
    """Read a dataset in the AgentX SDK's form."""
    return find(context.host, args.id).shown(args.id)
