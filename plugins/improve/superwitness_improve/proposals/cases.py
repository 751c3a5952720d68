"""Splits runs and cases into what the drafter sees and what its draft is tested on."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from superwitness.plugin import Context
from superwitness.plugin.text import short_hash
from superwitness_evals.public import Case, case_from, suppress_refusal
from superwitness_improve.proposals.evidence import Seen
from superwitness_improve.proposals.model import Example
from superwitness_improve.registry.versions import Row
from superwitness_improve.variables import values_in, variables_of

MAX_EVIDENCE = 12
_MAX_READS = 2000
_MAX_CASE_BYTES = 500_000
"""Half of what a dataset takes, since the values of variables are added."""


def case_of(context: Context, ref: str) -> Case | None:
    """`None` for a run that has expired, or whose question was not recorded."""
    with suppress_refusal():
        return case_from(context, "run", ref)
    return None


def runnable(base: Row, case: Case) -> Case | None:
    """The case with what testing this prompt or tool needs, if that can be had."""
    if len(case.as_text().encode()) > _MAX_CASE_BYTES:
        return None
    if base.kind == "tool":
        return case if case.recorded or case.expected_tools is not None else None
    values = (case.recorded and values_in(base.text, case.recorded.system)) or {}
    known = {
        *values,
        *case.metadata,
        *(case.input if isinstance(case.input, dict) else ()),
        "input",
        "context",
    }
    if not known.issuperset(variables_of(base.text)):
        return None
    context = case.context or values.pop("context", None)
    return case.model_copy(update={"metadata": {**values, **case.metadata}, "context": context})


def _keys(case: Case) -> set[str]:
    source = [f"{case.source.kind} {case.source.ref}"] if case.source else []
    # A run has no `context` of its own, so a question is known without it, and in each of its wordings.
    wordings = [
        Case(input=text, history=case.history) for text in (case.input, *filter(str.strip, case.paraphrases))
    ]
    return {*(f"question {one.fingerprint}" for one in wordings), f"case {case.id}", *source}


class Pick(NamedTuple):
    run: Seen
    case: Case
    keys: set[str]

    def example(self, role: str) -> Example:
        return Example(role, self.run.ref, unit=self.case.id, why=self.run.why or None)


class Splitter:
    """No two of its picks share a question, a case or a session, so nothing held out has been seen."""

    def __init__(self, context: Context, base: Row, seen: Sequence[Seen]) -> None:
        self._context, self._base = context, base
        self._taken: set[str] = set()
        self._bad = sorted(
            (run for run in seen if run.is_bad),
            key=lambda run: run.rating.score if run.is_low and run.rating else 0,
        )
        self._others = [run for run in seen if not run.is_bad]

    def _distinct(self, runs: Iterable[Seen], *, to_run: bool) -> Iterator[Pick]:
        for run in islice((run for run in runs if self._taken.isdisjoint(run.keys)), _MAX_READS):
            case = case_of(self._context, run.ref)
            case = case and (runnable(self._base, case) if to_run else case)
            if case and self._taken.isdisjoint(keys := run.keys | _keys(case)):
                self._taken |= keys
                yield Pick(run, case, keys)

    def _sample(self, runs: Iterable[Seen], size: int) -> list[Pick]:
        shuffled = sorted(runs, key=lambda run: short_hash(run.ref))
        return list(islice(self._distinct(shuffled, to_run=True), size))

    def from_traffic(self, size: int) -> list[tuple[Example, Case]]:
        """The worst third of the bad cases are evidence. Other bad cases make up half of the test."""
        worst = list(islice(self._distinct(self._bad, to_run=False), 3 * MAX_EVIDENCE))
        evidence = worst[: max(1, len(worst) // 3)]
        self._taken = {key for pick in evidence for key in pick.keys}
        held_out = self._sample(self._bad, size - min(size // 2, len(self._others)))
        controls = self._sample(self._others, size - len(held_out))
        held_out += self._sample(self._bad, size - len(held_out) - len(controls))
        roles = {"evidence": evidence, "held_out": held_out, "control": controls}
        return [(pick.example(role), pick.case) for role, picks in roles.items() for pick in picks]

    def from_dataset(self, cases: Sequence[Case], size: int) -> list[tuple[Example, Case]]:
        """Evidence comes from outside the dataset. If too little does, the dataset gives up a few cases."""
        keyed = [(case, _keys(case)) for case in cases if runnable(self._base, case)]
        reserved = {key for _, keys in keyed for key in keys}
        self._taken = set(reserved)
        evidence = list(islice(self._distinct(self._bad, to_run=False), MAX_EVIDENCE))
        self._taken = {key for pick in evidence for key in pick.keys}
        wanted = min(MAX_EVIDENCE // 2, max(1, len(keyed) // 4)) - len(evidence)
        evidence += islice(self._distinct(self._bad, to_run=False), max(0, wanted))
        unseen = [case for case, keys in keyed if self._taken.isdisjoint(keys)]
        chosen = [(pick.example("evidence"), pick.case) for pick in evidence]
        for case in sorted(unseen, key=lambda case: short_hash(case.id))[:size]:
            kind, ref = (case.source.kind, case.source.ref) if case.source else ("case", "")
            chosen.append((Example("held_out", ref, kind, case.id), case))
        return chosen
