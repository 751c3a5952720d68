"""What a kind of scorer must do."""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

from msgspec import Struct

from superwitness.plugin import Host, SuperWitnessError
from superwitness.plugin.judging import Rubric
from superwitness_evals.access import Strict
from superwitness_evals.scorers.subjects import Subject

Scale = Literal["pass_fail", "score"]


class ScorerError(SuperWitnessError):
    """The scorer could not say. It is recorded as an error, never as a score."""


class Config(Strict):
    """A kind's settings. Give each field a description: forms and help are made from them."""


C = TypeVar("C", bound=Config)


class Score(Struct):
    value: bool | float | str
    """Passed or not, a number from 0 to 1, or one of the rubric's own options."""
    reason: str = ""
    steps: list[str] = []
    """The ids of the steps that it rests on."""


@dataclass(frozen=True)
class Scoring(Generic[C]):
    host: Host
    config: C
    subject: Subject
    rubric: Rubric


class ScorerKind(Generic[C]):
    """A way to score, such as `regex`. Users make versioned scorers from it by giving it a `config`."""

    name: ClassVar[str]
    config: ClassVar[type[Any]] = Config
    calls_model: ClassVar[bool] = False
    """Whether it costs money. Its verdicts then have the `judge_kind` of a grader, not of a rule."""

    def scale(self, config: C) -> Scale:
        """The scale of the rubric that is made for a scorer which names none."""
        return "pass_fail"

    def pin(self, host: Host, config: C) -> C:
        """Check the config as a version is saved, and fill in defaults that could change, such as a model."""
        return config

    def score(self, scoring: Scoring[C]) -> Score | None:
        """`None` means that there is nothing to score, as when no answer is expected.

        It is called on many threads, may block, and must bound its own time. What it raises is recorded
        as an error of this scorer on this subject.
        """
        raise NotImplementedError
