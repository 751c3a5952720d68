"""Which coding agent a record is from."""

from typing import NamedTuple

from superwitness.plugin.steps import StepKind
from superwitness.plugin.telemetry import Log, Span

UNTIED = "untied-"


class Agent(NamedTuple):
    name: str
    provider: str
    session_keys: tuple[str, ...]
    calls: dict[str, StepKind]
    """The names of its spans that are calls."""


CLAUDE = Agent(
    "claude-code",
    "anthropic",
    ("session.id",),
    {"claude_code.llm_request": "model", "claude_code.tool": "tool"},
)
CODEX = Agent("codex", "openai", ("conversation.id",), {})
GEMINI = Agent(
    "gemini-cli",
    "google",
    ("session.id", "gen_ai.conversation.id"),
    {"llm_call": "model", "tool_call": "tool"},
)

_BY_PREFIX = {"claude_code": CLAUDE, "codex": CODEX, "gemini_cli": GEMINI}
_BY_SERVICE = {
    "claude-code": CLAUDE,
    "gemini-cli": GEMINI,
    **dict.fromkeys(("codex_cli_rs", "codex_exec", "codex-tui", "codex_vscode", "codex-app-server"), CODEX),
}


def _by_service(record: Span | Log) -> Agent | None:
    service = record.resource.attributes.get("service.name")
    return _BY_SERVICE.get(service) if type(service) is str else None


def agent_of_span(span: Span) -> Agent | None:
    return CLAUDE if span.name.startswith("claude_code.") else _by_service(span)


def event_of(log: Log) -> tuple[Agent | None, str]:
    """The event's name comes without its prefix.

    Claude Code has the prefix only in the body, and Codex may put a source location in the event field.
    """
    named = log.attributes.get("event.name")
    for name in (named, log.event_name, log.body):
        if type(name) is str:
            prefix, dot, event = name[:80].partition(".")
            if dot and prefix in _BY_PREFIX and " " not in event:
                return _BY_PREFIX[prefix], event
    return _by_service(log), named if type(named) is str else log.event_name
