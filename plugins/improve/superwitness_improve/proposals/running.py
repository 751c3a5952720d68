"""The job that takes a proposal from wherever it stands to its decision. Each step is stored as it ends."""

from datetime import timedelta
from typing import Any

from superwitness.plugin import Host, Job, Refusal, StoreUnavailable, SuperWitnessError
from superwitness.plugin.text import clip
from superwitness.plugin.upkeep import masked
from superwitness_evals.public import cancel_experiment, get_experiment, retry_experiment
from superwitness_improve.proposals.drafting import write_draft
from superwitness_improve.proposals.model import (
    JOB,
    WORKING,
    Stored,
    Unusable,
    Validation,
    find_proposal,
    own_context,
)
from superwitness_improve.proposals.trials import conclude, start_trial
from superwitness_improve.proposals.tuning import rejudge
from superwitness_improve.tables import examples
from superwitness_providers.public import ModelError, SpendingCapReached

CAP_WAIT = timedelta(hours=1)


def _store(host: Host, proposal: Stored, **values: Any) -> bool:
    with host.db.write() as connection:
        return proposal.update(connection, **values)


def _draft(host: Host, proposal: Stored) -> None:
    draft, quoted = write_draft(host, proposal)
    with host.db.write() as connection:
        if proposal.update(connection, status="validating", draft=draft, problem=None):
            these = examples.update().where(examples.c.proposal == proposal.id, examples.c.number.in_(quoted))
            connection.execute(these.values(is_quoted=True))


def _try_out(host: Host, proposal: Stored, text: str) -> Validation | None:
    context, id = own_context(host), proposal.row.experiment
    if id is None:
        if not _store(host, proposal, experiment=(id := start_trial(context, proposal, text))):
            cancel_experiment(context, id=id)
            return None
    elif proposal.row.problem:
        retry_experiment(context, id=id)
        _store(host, proposal, problem=None)
    while (status := get_experiment(context, id=id).status) == "running":
        if host.jobs.stopping.wait(0.25):
            return None
    if status == "cancelled":
        raise SuperWitnessError("its experiment was cancelled")
    return conclude(context, proposal, id)


def _step(host: Host, proposal: Stored) -> None:
    if proposal.draft is None:
        _draft(host, proposal)
    elif found := (rejudge if proposal.row.kind == "judge" else _try_out)(
        host, proposal, proposal.draft.text
    ):
        status = "worse" if found.decision == "worse" else "pending"
        _store(host, proposal, status=status, validation=found, problem=None)


def _passes(error: SuperWitnessError) -> bool:
    """Whether a store or an engine is down. A model's failure has been retried already."""
    is_outage = isinstance(error, Refusal) and not isinstance(error, ModelError) and error.status >= 500
    return is_outage or isinstance(error, StoreUnavailable)


def _carry_on(host: Host, id: str) -> timedelta | None:
    while (proposal := find_proposal(host, id)).row.status in WORKING:
        if host.jobs.stopping.is_set():
            return timedelta(0)
        try:
            _step(host, proposal)
        except SpendingCapReached as cap:
            _store(host, proposal, problem=f"It waits for the spending cap: {cap}.")
            return CAP_WAIT
        except SuperWitnessError as error:
            if _passes(error) or host.jobs.stopping.is_set():
                raise
            problem = clip(masked(host, str(error)), 2000)
            untested = Validation(decision="untested", sentence="The draft could not be used.")
            validation = untested if isinstance(error, Unusable) else None
            _store(host, proposal, status="failed", problem=problem, validation=validation)
    return None


CARRY_ON = Job(JOB, _carry_on, concurrency=4)
