"""Scorers that users write: Python in a sandbox, and a webhook."""

import ast
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from superwitness.plugin import Host
from superwitness.plugin.outbound import CallFailed, Outbound
from superwitness.plugin.text import clip
from superwitness.plugin.upkeep import masked
from superwitness_evals.calls import json_of
from superwitness_evals.scorers.model import Config, Scale, Score, ScorerError, ScorerKind, Scoring
from superwitness_evals.scorers.sandbox import run_sandboxed
from superwitness_evals.scorers.subjects import Subject
from superwitness_providers.public import asked_wait_s, post_signed

_GIVEN = list(Subject("run", "", [""], []).as_json())
_WEBHOOK_TRIES = 3


def _score(answer: Any, scoring: Scoring[Any]) -> Score | None:
    fields = answer if isinstance(answer, dict) else {"score": answer}
    value = fields.get("score", "")
    if value is None:
        return None
    if not isinstance(value, bool | int | float):
        shown = clip(repr(answer), 200)
        raise ScorerError(f"it must give true, false, a number from 0 to 1 or {{score, reason}}, not {shown}")
    cited = fields.get("steps")
    steps = [step.id for step in scoring.subject.steps if step.id in cited] if isinstance(cited, list) else []
    return Score(value, str(fields.get("reason") or ""), steps)


def _parameters(code: str) -> list[str]:
    try:
        found = [
            node
            for node in ast.parse(code).body
            if isinstance(node, ast.FunctionDef) and node.name == "score"
        ]
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"is not Python: {error}") from None
    if not found:
        raise ValueError("must define a function such as: def score(output, expected)")
    names = [parameter.arg for parameter in (*found[-1].args.args, *found[-1].args.kwonlyargs)]
    if unknown := [name for name in names if name not in _GIVEN]:
        raise ValueError(f"score cannot take {unknown[0]}; it may take {', '.join(_GIVEN)}")
    return names


def _checked(code: str) -> str:
    _parameters(code)
    return code


class PythonConfig(Config):
    code: Annotated[str, AfterValidator(_checked)] = Field(
        max_length=50_000,
        description=f"Defines score(…), which takes any of {', '.join(_GIVEN)}. It returns True, False, a "
        "number from 0 to 1, a dict with score and reason, or None to skip.",
    )
    scale: Scale = "score"
    timeout_s: float = Field(3, gt=0, le=30)


class Python(ScorerKind[PythonConfig]):
    """Your own Python function, in a sandbox with no files, network or environment."""

    name = "python"
    config = PythonConfig

    def scale(self, config: PythonConfig) -> Scale:
        return config.scale

    def score(self, scoring: Scoring[PythonConfig]) -> Score | None:
        config, given = scoring.config, scoring.subject.as_json()
        inputs = {"_given": {name: given[name] for name in _parameters(config.code)}}
        return _score(run_sandboxed(config.code, "score(**_given)", inputs, config.timeout_s), scoring)


class WebhookConfig(Config):
    url: str = Field(
        max_length=2000, description="It is posted the run, signed, and answers {score, reason}."
    )
    scale: Scale = "score"
    timeout_s: float = Field(10, gt=0, le=120)


class Webhook(ScorerKind[WebhookConfig]):
    """Your own service, called with a Standard Webhooks signature."""

    name = "webhook"
    config = WebhookConfig

    def scale(self, config: WebhookConfig) -> Scale:
        return config.scale

    def pin(self, host: Host, config: WebhookConfig) -> WebhookConfig:
        host.shared(Outbound).check(config.url)
        return config

    def score(self, scoring: Scoring[WebhookConfig]) -> Score | None:
        host, config = scoring.host, scoring.config
        body = masked(host, scoring.subject.as_json())
        for attempt in range(1, _WEBHOOK_TRIES):
            wait_s = None
            try:
                answer = post_signed(host, config.url, body, config.timeout_s)
                if answer.status != 429 and answer.status < 500:
                    break
                wait_s = asked_wait_s(answer.headers)
            except CallFailed as failure:
                if failure.timed_out:
                    raise
            host.jobs.stopping.wait(attempt / 2 if wait_s is None else min(wait_s, 60))
        else:
            answer = post_signed(host, config.url, body, config.timeout_s)
        return _score(json_of(answer, "the webhook"), scoring)
