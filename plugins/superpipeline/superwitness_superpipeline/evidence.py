"""SuperPipeline's evidence about a run, and what it means here."""

from datetime import datetime
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

from superwitness.plugin import RunFacts, SourceError
from superwitness.plugin.sources import UNKNOWN, Cost, SourceVerdict

Time = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0)]
Usd = Annotated[float, Meta(ge=0, le=1e12)]


class Run(Struct):
    id: str
    board_id: str
    card_id: str
    stage_key: str
    agent_id: str
    status: str
    started_at: Time
    agent_principal_id: str | None = None
    outcome: str | None = None
    ended_at: Time | None = None


class Card(Struct):
    id: str
    title: str


class Gate(Struct):
    id: str
    stage_key: str
    status: str
    created_at: Time
    run_id: str | None = None
    decision: str | None = None
    decided_by: str | None = None
    decided_by_principal_id: str | None = None
    decided_by_hub_sub: str | None = None
    resolved_at: Time | None = None

    def _state(self) -> tuple[str, datetime | None]:
        if self.status == "resolved" and self.decision:
            return "resolved", self.resolved_at
        # A gate that closed with no decision has expired. It will never be decided, so it is not pending.
        if self.status == "cancelled" or (self.status == "resolved" and self.resolved_at):
            return "cancelled", self.resolved_at or self.created_at
        return "pending" if self.status in ("pending", "resolved") else UNKNOWN, self.created_at

    def verdict(self) -> SourceVerdict:
        status, at = self._state()
        verdict = SourceVerdict(
            id=self.id,
            kind="gate",
            value={"decision": self.decision if status == "resolved" else None},
            standard=f"stage:{self.stage_key or UNKNOWN}",
            at=at,
            extra={"status": status, "run_id": self.run_id or UNKNOWN},
        )
        if status in ("resolved", "cancelled"):
            verdict.judge = self.decided_by_principal_id or self.decided_by
            verdict.judge_lookup = self.decided_by_principal_id or self.decided_by_hub_sub
        return verdict


class Usage(Struct):
    status: str
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cost_usd: Usd | None = None


class Evidence(Struct):
    run: Run
    card: Card
    gates: list[Gate]
    usage: Usage

    def about(self, ref: str) -> Self:
        if f"{self.run.board_id}/{self.run.id}" != ref or self.run.card_id != self.card.id:
            raise SourceError(f"SuperPipeline was asked about {ref} and answered about another run or card")
        return self

    def facts(self) -> RunFacts:
        run, usage = self.run, self.usage
        reported = Cost("reported", usage.input_tokens, usage.output_tokens, usage.cost_usd)
        return RunFacts(
            title=self.card.title,
            state=run.outcome or run.status,
            started_at=run.started_at,
            ended_at=run.ended_at,
            project=run.board_id,
            agent=run.agent_principal_id or None,
            agent_ref=run.agent_id,
            executors_known=bool(run.agent_principal_id),
            cost=reported if usage.status == "reported" else Cost("unreported"),
            # A gate usually names the stage after the run's, so none is left out for its stage.
            verdicts=[gate.verdict() for gate in self.gates],
            extra={"card": {"id": self.card.id, "title": self.card.title}, "stage": run.stage_key},
        )


class Provenance(Struct):
    status: Literal["unreported", "known", "estimated", "partial", "unknown"]
    recorded_cost_usd: Usd | None = None
    estimated_cost_usd: Usd | None = None


class EvidenceV1(Struct):
    schema_version: Literal["superpipeline-run-evidence/v1"]
    pipeline: Evidence
    usage: Provenance

    def cost(self, ref: str) -> Cost:
        plain, usage = self.pipeline.about(ref).usage, self.usage
        if usage.status == "known":
            return Cost("reported", plain.input_tokens, plain.output_tokens, usage.recorded_cost_usd)
        return Cost(usage.status, usd=usage.estimated_cost_usd if usage.status == "estimated" else None)
