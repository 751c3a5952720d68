"""Scorers that pass or fail text by its form."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from superwitness.plugin.text import clip
from superwitness_evals.schemas import check_schema, compile_pattern, schema_fault
from superwitness_evals.scorers.metrics import UNSPACED
from superwitness_evals.scorers.model import Config, Score, ScorerKind, Scoring
from superwitness_evals.scorers.subjects import Subject, plain_json

Place = Literal["output", "input", "steps"]
# Korean has spaces, but joins its particles to a word.
_IN_WORD = rf"[^\W_{UNSPACED}\uac00-\ud7af]"


def _folded(text: str, case_sensitive: bool) -> str:
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return text if case_sensitive else text.casefold()


def _number(text: str) -> float:
    """2.0 is 2."""
    return int(number) if (number := float(text)).is_integer() else number


class ExactConfig(Config):
    case_sensitive: bool = Field(False, description="Whether letter case matters. Spacing never does.")


class Exact(ScorerKind[ExactConfig]):
    """Passes if the answer is the expected one. JSON objects and lists are compared by value."""

    name = "exact"
    config = ExactConfig

    def score(self, scoring: Scoring[ExactConfig]) -> Score | None:
        def form(text: str) -> str:
            if isinstance(plain_json(text), dict | list):
                text = json.dumps(json.loads(text, parse_float=_number), sort_keys=True, ensure_ascii=False)
            return _folded(text, scoring.config.case_sensitive)

        for output, expected in scoring.subject.references:
            if form(output) != form(expected):
                return Score(False, f"Expected {clip(expected, 200)!r}, not {clip(output, 200)!r}.")
        return Score(True) if scoring.subject.references else None


def texts_of(subject: Subject, place: Place) -> Iterator[tuple[str, str]]:
    """The texts in one place, each with the id of its step if it has one."""
    if place != "steps":
        yield from (("", text) for text in (subject.outputs if place == "output" else subject.inputs))
        return
    yield from (("", text) for text in [*subject.inputs, *subject.outputs])
    for step in subject.steps:
        said = [
            part.text for m in (*step.new_input, *step.output) for part in m.parts if part.type != "media"
        ]
        yield step.id, "\n".join([*said, step.arguments, step.result, step.error or ""])


class Searching(Config):
    must: Literal["appear", "not_appear"] = Field("appear", description="What passes.")
    on: Place = Field("output", description="The answers, the questions, or everything in the run's steps.")
    case_sensitive: bool = False


def _found(scoring: Scoring[Any], test: Callable[[str], Any]) -> list[str]:
    return [step for step, text in texts_of(scoring.subject, scoring.config.on) if test(text)]


class PhraseConfig(Searching):
    phrases: list[Annotated[str, Field(pattern=r"\S")]] = Field(
        [], max_length=200, description="By default, each turn's expected answer is looked for in its answer."
    )
    match: Literal["all", "any"] = Field("all", description="How many of them must appear.")


def _has(text: str, phrase: str) -> bool:
    """A phrase does not match inside a word or a number: 30 is not in 300, 30.5 or 30,000."""
    if phrase not in text:
        return False
    before = f"(?<!{_IN_WORD})" if re.match(_IN_WORD, phrase) else ""
    before += r"(?<!\d\.)" if phrase[0].isdecimal() else ""
    before += r"(?<!\d,)" if re.match(r"\d{3}\b", phrase) else ""
    after = f"(?!{_IN_WORD})" if re.match(_IN_WORD, phrase[-1]) else ""
    after += r"(?!\.0*[1-9]|,\d{3}\b)" if phrase[-1].isdecimal() else ""
    return bool(re.search(before + re.escape(phrase) + after, text))


class Phrase(ScorerKind[PhraseConfig]):
    """Passes if phrases appear as whole words, or if none does. By default, the expected answer must."""

    name = "phrase"
    config = PhraseConfig

    def score(self, scoring: Scoring[PhraseConfig]) -> Score | None:
        config, subject = scoring.config, scoring.subject
        texts = [(step, _folded(text, config.case_sensitive)) for step, text in texts_of(subject, config.on)]
        searches = [(phrase, texts) for phrase in config.phrases] or [
            (expected, [("", _folded(output, config.case_sensitive))])
            for output, expected in subject.references
            if expected.strip()
        ]
        if not searches:
            return None
        found: list[str] = []
        missing: list[str] = []
        steps = []
        for phrase, places in searches:
            wanted = _folded(phrase, config.case_sensitive)
            hits = [step for step, text in places if _has(text, wanted)]
            (found if hits else missing).append(repr(clip(phrase, 100)))
            steps += hits
        if config.must == "not_appear":
            return Score(not found, f"Found {', '.join(found)}." if found else "", steps)
        passed = not missing if config.match == "all" else bool(found)
        return Score(passed, "" if passed else f"Did not find {', '.join(missing)}.", steps)


def _pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


class RegexConfig(Searching):
    pattern: Annotated[str, AfterValidator(_pattern)] = Field(min_length=1, description="In RE2's syntax.")


class Regex(ScorerKind[RegexConfig]):
    """Passes if a regular expression matches, or if it does not. What matched is never quoted."""

    name = "regex"
    config = RegexConfig

    def score(self, scoring: Scoring[RegexConfig]) -> Score:
        config = scoring.config
        steps = _found(scoring, compile_pattern(config.pattern, case_sensitive=config.case_sensitive).search)
        reason = f"The pattern {'matches' if steps else 'does not match'} the {config.on}."
        return Score(bool(steps) == (config.must == "appear"), reason, steps)


class JsonSchemaConfig(Config):
    json_schema: Annotated[dict[str, Any], AfterValidator(check_schema)] = Field(
        {}, description="A JSON Schema (2020-12). With none, any JSON passes."
    )


class JsonSchema(ScorerKind[JsonSchemaConfig]):
    """Passes if the last answer is JSON that follows a schema."""

    name = "json_schema"
    config = JsonSchemaConfig

    def score(self, scoring: Scoring[JsonSchemaConfig]) -> Score:
        output = scoring.subject.output
        if (value := plain_json(output)) == output:
            return Score(False, "The answer is not JSON.")
        fault = schema_fault(scoring.config.json_schema, value)
        return Score(not fault, fault or "")
