"""MLflow Tracing's OTLP export. Each of its attributes is JSON, strings too."""

from superwitness.plugin.steps import Dialect, Reading, Step, StepKind, as_usd, parsed, parsed_object
from superwitness.plugin.telemetry import Span
from superwitness.plugin.text import as_text
from superwitness_otlp.dialects.shapes import fill_call, provider_usage, recorded_messages, text_of

_KINDS: dict[str, StepKind] = {
    **dict.fromkeys(("LLM", "CHAT_MODEL", "EMBEDDING"), "model"),
    **dict.fromkeys(("TOOL", "RETRIEVER"), "tool"),
}


class Mlflow(Dialect):
    name = "mlflow"

    def read_span(self, span: Span, step: Step, reading: Reading) -> None:
        attributes = span.attributes
        if "mlflow.spanType" not in attributes:
            return

        def told(name: str) -> str:
            return as_text(parsed(attributes.get(f"mlflow.{name}")))

        given, returned = text_of(attributes, "mlflow.spanInputs"), text_of(attributes, "mlflow.spanOutputs")
        step.kind = step.kind or _KINDS.get(told("spanType"), "agent")
        step.session = step.session or as_text(parsed(attributes.get("session.id")))
        step.user = step.user or as_text(parsed(attributes.get("user.id")))
        if step.kind != "model":
            step.tool = span.name if step.kind == "tool" else ""
            fill_call(step, given, returned)
            return
        request, response = parsed_object(given), parsed_object(returned)
        step.model = text_of(response, "model")
        step.requested_model = told("llm.model") or text_of(request, "model")
        step.provider, step.response_id = told("llm.provider"), text_of(response, "id")
        step.tokens = provider_usage(response.get("usage")) or provider_usage(told("chat.tokenUsage"))
        step.reported_usd = as_usd(parsed_object(told("llm.cost")).get("total_cost"))
        step.tools = told("chat.tools")
        step.input = recorded_messages(request or given, "user")
        step.output = recorded_messages(response or returned, "assistant")
