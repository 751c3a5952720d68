"""When a run is forgotten, so are the drafts that were written from it."""

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.reading import runs
from superwitness.plugin.store import among
from superwitness.plugin.upkeep import FORGOTTEN, Eraser, Erasure
from superwitness_evals.public import cancel_experiment
from superwitness_improve.proposals.evidence import FACET
from superwitness_improve.proposals.model import OPEN, own_context
from superwitness_improve.proposals.trials import VARIANTS
from superwitness_improve.registry.usage import has_facet
from superwitness_improve.tables import examples, proposals

_WITHDRAWN = "A run that it was drafted from has been forgotten."


def _is_example(erasure: Erasure) -> sa.ColumnElement[bool]:
    return among(examples.c.ref, [*erasure.refs, *erasure.sessions])


class ProposalEraser(Eraser):
    name = "improve"

    def derived(self, host: Host, erasure: Erasure) -> list[str]:
        """The runs that were given a draft which quotes one of these."""
        quoting = sa.select(examples.c.proposal).where(examples.c.is_quoted)
        with host.db.read() as connection:
            ids = set(connection.scalars(quoting.where(_is_example(erasure))))
            tried = has_facet(f"config.{FACET}", ids), has_facet("config.variant", VARIANTS[1:])
            return list(
                connection.scalars(sa.select(runs.c.ref).where(*tried, runs.c.origin == "experiment"))
            )

    def forget(self, host: Host, erasure: Erasure) -> list[str]:
        """A version never changes, nor does an experiment, so one that quotes the run is named instead."""
        query = sa.select(
            examples.c.role,
            examples.c.is_quoted,
            *proposals.c["id", "kind", "name", "experiment", "published_version"],
        ).join_from(examples, proposals, proposals.c.id == examples.c.proposal)
        with host.db.write() as connection:
            rows = connection.execute(query.where(_is_example(erasure))).all()
            failed = proposals.c.status == "failed", proposals.c.problem != _WITHDRAWN
            touched = proposals.update().where(among(proposals.c.id, {row.id for row in rows}))
            connection.execute(touched.where(*failed).values(problem=FORGOTTEN))
            drafted = {row.id: row.experiment for row in rows if row.role == "evidence"}
            these = proposals.update().where(among(proposals.c.id, drafted))
            connection.execute(these.values(draft=None, closing_note=None))
            connection.execute(
                these.where(proposals.c.status.in_(OPEN)).values(status="failed", problem=_WITHDRAWN)
            )
        for experiment in filter(None, drafted.values()):
            cancel_experiment(own_context(host), id=experiment)
        copies = set()
        for row in (row for row in rows if row.is_quoted):
            if row.published_version:
                copies.add(
                    f"The {row.kind} {row.name}@{row.published_version} repeats words of a forgotten run."
                )
            if row.experiment:
                copies.add(f"The draft that {row.experiment} tested repeats words of a forgotten run.")
        return sorted(copies)
