"""Applies a scorer to a subject, which gives a value or an error."""

import logging
import re
from typing import Any

from msgspec import Struct

from superwitness.plugin import Host, Refusal, StoreUnavailable, SuperWitnessError
from superwitness.plugin.judging import (
    Rubric,
)
from superwitness.plugin.quality import worth
from superwitness.plugin.text import clip
from superwitness.plugin.upkeep import masked
from superwitness_evals.scorers.catalogue import (
    SCALES,
    DraftScorer,
    Scorer,
    kind_named,
    named_rubric,
    read_config,
)
from superwitness_evals.scorers.model import Score, ScorerError, Scoring
from superwitness_evals.scorers.subjects import Subject

log = logging.getLogger(__name__)


class Scored(Struct, omit_defaults=True):
    """What came of scoring: a `value`, an `error`, or neither if there was nothing to score."""

    value: dict[str, Any] | None = None
    """As a verdict has it, such as `{"decision": "pass"}`."""
    score: float | None = None
    """The value from 0 to 1, if its rubric gives it a number."""
    reason: str = ""
    steps: list[str] = []
    error: str | None = None
    error_code: str | None = None
    """Such as `spending_cap_reached`, for a caller that would rather try later than record it."""
    verdict: str | None = None
    """The verdict's id, once it is recorded."""


def _value(score: bool | float | str, rubric: Rubric) -> dict[str, Any]:
    scale = rubric.recognised_scale or {}
    if scale["kind"] == "score":
        if isinstance(score, str) or not 0 <= score <= 1:
            raise ScorerError(f"the score must be from 0 to 1, not {score!r}")
        return {"score": float(score)}
    options: list[str] = scale.get("options") or scale["labels"]
    for option in options:
        if option == score or (not isinstance(score, str) and worth({scale["kind"]: option}, scale) == score):
            return {scale["kind"]: option}
    raise ScorerError(f"{rubric.standard} takes one of {', '.join(options)}, not {score!r}")


class Prepared:
    """A scorer that is ready for many subjects. It stores nothing."""

    def __init__(self, host: Host, scorer: Scorer | DraftScorer) -> None:
        self._host = host
        self.kind = kind_named(host, scorer.kind)
        self._config = read_config(self.kind, scorer.config)
        if isinstance(scorer, DraftScorer):
            self._config = self.kind.pin(host, self._config)
        if scorer.standard:
            with host.db.read() as connection:
                self.rubric = named_rubric(connection, scorer.standard)
        else:
            scale = SCALES[self.kind.scale(self._config)]
            self.rubric = Rubric("draft", 1, "the rubric", "draft", scale, scale, "", "", "")

    def _scored(self, score: Score) -> Scored:
        value = _value(score.value, self.rubric)
        steps = [id for id in dict.fromkeys(score.steps) if re.fullmatch("[0-9a-f]{16}", id)][:100]
        return Scored(
            value, worth(value, self.rubric.recognised_scale or {}), self._tidy(score.reason, 10_000), steps
        )

    def __call__(self, subject: Subject, settled: Score | None = None) -> Scored:
        """A `settled` score is only put on the rubric's scale. It raises nothing but `StoreUnavailable`."""
        try:
            score = settled or self.kind.score(Scoring(self._host, self._config, subject, self.rubric))
            return Scored() if score is None else self._scored(score)
        except StoreUnavailable:
            raise
        except Exception as error:
            if not isinstance(error, SuperWitnessError):
                log.exception("scorer.failed", extra={"kind": self.kind.name})
            words = str(error) if isinstance(error, SuperWitnessError) else f"{type(error).__name__}: {error}"
            code = error.code if isinstance(error, Refusal) else "scorer_failed"
            return Scored(error=self._tidy(words, 1000), error_code=code)

    def _tidy(self, text: str, limit: int) -> str:
        return clip(masked(self._host, text.encode(errors="replace").decode()), limit)
