"""Claude Code, Codex CLI and Gemini CLI, which tell of their work in log events."""

from superwitness.plugin.steps import Dialect, Reading, Step, Turn
from superwitness.plugin.telemetry import Log, Span, Telemetry
from superwitness.plugin.text import short_hash, write_json
from superwitness_otlp.dialects.coding.agents import UNTIED, agent_of_span, event_of
from superwitness_otlp.dialects.coding.events import read_event, read_span_alone
from superwitness_otlp.dialects.coding.turns import split_session
from superwitness_otlp.dialects.shapes import text_of


class CodingAgents(Dialect):
    name = "coding-agents"

    def session_of(self, record: Span | Log) -> str | None:
        agent = agent_of_span(record) if isinstance(record, Span) else event_of(record)[0]
        if agent is None:
            return None
        keys = agent.session_keys
        session = text_of(record.attributes, *keys) or text_of(record.resource.attributes, *keys)
        # Codex traces its own plumbing, in hundreds of spans that are no runs.
        return session or (UNTIED + record.trace_id if isinstance(record, Span) and not agent.calls else None)

    def split(self, session: str, telemetry: Telemetry) -> list[Turn] | None:
        if not (any(event_of(log)[0] for log in telemetry.logs) or any(map(agent_of_span, telemetry.spans))):
            return None
        return [] if session.startswith(UNTIED) else split_session(session, telemetry)

    def read_span(self, span: Span, step: Step, reading: Reading) -> None:
        if agent := agent_of_span(span):
            # Events and spans tell of the same calls, and only the events have their cost.
            step.is_read = True
            step.agent, step.session = agent.name, self.session_of(span) or ""
            if not reading.logs:
                read_span_alone(agent, span, step)

    def read_log(self, log: Log, reading: Reading) -> Step | None:
        agent, event = event_of(log)
        if agent is None:
            return None
        step = Step("", name=event, agent=agent.name)
        read_event(agent, event, log, step, reading)
        if step.kind:
            # Parallel calls can end in one millisecond, and need not have ids.
            step.id = short_hash(write_json([log.at_ns, log.attributes], sort_keys=True), 16)
            step.session = self.session_of(log) or ""
            step.user = text_of(log.attributes, "user.id", "user.account_id", "installation.id")
        return step
