"""Conditions on a run's text, joined by and, or and not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from msgspec import structs
from pydantic import Field, model_validator

from superwitness.plugin import Host
from superwitness_evals.public import (
    SCALES,
    Config,
    JudgeConfig,
    Place,
    Score,
    Scorer,
    ScorerKind,
    Scoring,
    Strict,
    compile_pattern,
    scorer_kinds,
)
from superwitness_providers.public import model_name

_PLACES = {"output": "the agent's answer", "input": "what the user said", "steps": "the whole run"}


class Condition(Strict):
    phrase: Annotated[str, Field(pattern=r"\S", max_length=2000)] | None = None
    regex: str | None = Field(None, min_length=1, max_length=2000, description="In RE2's syntax.")
    semantic: str | None = Field(
        None, min_length=1, max_length=2000, description="A statement that a model says is true or not."
    )
    on: Place = "output"
    negate: bool = False
    join: Literal["and", "or"] = Field("and", description="How it joins all the conditions before it.")
    label: str = Field("", max_length=60, description="What signals call it. They never quote its text.")

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if sum(value is not None for value in (self.phrase, self.regex, self.semantic)) != 1:
            raise ValueError("must have exactly one of phrase, regex and semantic")
        if self.regex:
            compile_pattern(self.regex)
        return self


class PatternConfig(Config):
    conditions: list[Condition] = Field(
        min_length=1,
        max_length=20,
        description='Joined from left to right: [{"phrase": "refund"}, {"regex": "policy", "negate": true}].',
    )
    means: Literal["failure", "success"] = Field("failure", description="What a match means.")
    model: str | None = Field(None, description="For semantic conditions: `provider/model`.")


def _question(condition: Condition, model: str | None) -> JudgeConfig:
    criteria = (
        f"Look at {_PLACES[condition.on]}. Give `pass` if this statement is true of it, and `fail` if it is "
        f"not, however good or bad the work is:\n{condition.semantic}"
    )
    return JudgeConfig.model_validate(
        {"criteria": criteria, "model": model, "show_steps": condition.on == "steps"}
    )


def questions_of(scorer: Scorer) -> list[JudgeConfig]:
    """The most that a scorer, if it is a pattern, asks a model about one run."""
    if scorer.kind != Pattern.name:
        return []
    config = PatternConfig.model_validate(scorer.config)
    return [_question(each, config.model) for each in config.conditions if each.semantic]


def _joined(conditions: Sequence[Condition], holds: Sequence[bool | None], unknown: bool) -> bool:
    """With only and and or between them, the result can only rise with each condition."""
    result = False
    for index, (condition, held) in enumerate(zip(conditions, holds, strict=True)):
        value = unknown if held is None else held
        result = value if index == 0 else result and value if condition.join == "and" else result or value
    return result


def _test(scoring: Scoring[PatternConfig], condition: Condition) -> tuple[bool, list[str]]:
    name, config = "judge", _question(condition, scoring.config.model).model_dump()
    if condition.phrase or condition.regex:
        name = "phrase" if condition.phrase else "regex"
        config = {
            "on": condition.on,
            **({"phrases": [condition.phrase]} if condition.phrase else {"pattern": condition.regex}),
        }
    kind = scorer_kinds(scoring.host)[name]
    rubric = structs.replace(scoring.rubric, scale=SCALES["pass_fail"], recognised_scale=SCALES["pass_fail"])
    asked: Scoring[Any] = replace(scoring, config=kind.config.model_validate(config), rubric=rubric)
    score = kind.score(asked) or Score(False)
    return (score.value in (True, "pass")) != condition.negate, score.steps


class Pattern(ScorerKind[PatternConfig]):
    """Phrases, regular expressions and statements for a model, joined by and, or and not."""

    name = "pattern"
    config = PatternConfig

    def pin(self, host: Host, config: PatternConfig) -> PatternConfig:
        asks = any(each.semantic for each in config.conditions)
        return config.model_copy(update={"model": model_name(host, config.model)}) if asks else config

    def score(self, scoring: Scoring[PatternConfig]) -> Score:
        conditions = scoring.config.conditions
        holds: list[bool | None] = [None] * len(conditions)
        steps = []
        # A model is asked last, from the right, and only while its answer could change the result.
        for index in sorted(range(len(conditions)), key=lambda at: (bool(conditions[at].semantic), -at)):
            if conditions[index].semantic and _joined(conditions, holds, True) == _joined(
                conditions, holds, False
            ):
                break
            holds[index], found = _test(scoring, conditions[index])
            steps += found
        names = [each.label or f"condition {number}" for number, each in enumerate(conditions, 1)]
        matches = _joined(conditions, holds, False)
        telling = ", ".join(name for name, held in zip(names, holds, strict=True) if held is matches)
        reason = f"Matched {telling}." if matches else f"Did not match {telling}."
        return Score(matches == (scoring.config.means == "success"), reason, steps)
