"""Writes a cell's run as spans, in OpenTelemetry's GenAI conventions."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from superwitness.plugin.reading import ORIGIN
from superwitness.plugin.steps import Message, Part, said
from superwitness.plugin.telemetry import Resource, Span
from superwitness.plugin.text import as_text
from superwitness_evals.datasets.cases import Case, ToolCall
from superwitness_evals.experiments.model import CellKey, Plan, root_id_of, trace_id_of
from superwitness_providers.public import Reply, Request

_ERROR = 2


def _part(part: Part) -> dict[str, Any]:
    if part.type == "tool_call":
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.text}
    if part.type == "tool_result":
        return {"type": "tool_call_response", "id": part.id, "response": part.text, "is_error": part.failed}
    return {"type": part.type, "content": part.text}


def _messages(messages: Sequence[Message]) -> str:
    return as_text(
        [
            {
                "role": m.role,
                "parts": [_part(part) for part in m.parts if part.text or part.type != "reasoning"],
            }
            for m in messages
        ]
    )


class Trace:
    """Steps are laid end to end. Waits for a turn at the provider are ours, and no part of its latency."""

    def __init__(self, plan: Plan, key: CellKey, case: Case, attempt: str | None = None) -> None:
        self.plan, self.key, self.case = plan, key, case.worded(key.repetition)
        self.variant = plan.variants[key.variant]
        self.trace_id = trace_id_of(plan.id, key, attempt or secrets.token_hex(8))
        self.root_id = root_id_of(self.trace_id)
        self.outputs: list[str] = []
        self.started_ns = self.now_ns = time.time_ns()
        self.attributes: dict[str, Any] = {}
        """More for the root span."""
        self._spans: list[Span] = []
        self._resource = Resource({"service.name": "experiments"}, "superwitness.evals")

    def wait(self, duration_ms: float) -> None:
        self.now_ns += round(duration_ms * 1e6)

    def _span(
        self, ids: tuple[str, str], name: str, start_ns: int, values: dict[str, Any], error: str | None
    ) -> Span:
        attributes = {key: value for key, value in values.items() if value not in (None, "")}
        status = _ERROR if error else 0
        return Span(
            self.trace_id, *ids, name, start_ns, self.now_ns, attributes, self._resource, status, error or ""
        )

    def _step(self, name: str, duration_ms: float, values: dict[str, Any], error: str | None = None) -> None:
        start_ns = self.now_ns
        self.wait(max(duration_ms, 0.001))
        self._spans.append(self._span((secrets.token_hex(8), self.root_id), name, start_ns, values, error))

    def model_call(self, request: Request, reply: Reply) -> None:
        tokens = reply.tokens
        values = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": reply.provider,
            "gen_ai.request.model": reply.model,
            "gen_ai.request.temperature": request.temperature,
            "gen_ai.system_instructions": request.system
            and as_text([{"type": "text", "content": request.system}]),
            "gen_ai.tool.definitions": as_text(msgspec.to_builtins(request.tools)) if request.tools else None,
            "gen_ai.input.messages": _messages(request.messages),
            "gen_ai.output.messages": _messages([reply.message]),
            "gen_ai.response.finish_reasons": [reply.finish_reason],
            "gen_ai.usage.input_tokens": tokens and tokens.input,
            "gen_ai.usage.output_tokens": tokens and tokens.output,
            "gen_ai.usage.cache_read.input_tokens": tokens and tokens.cached,
            "gen_ai.usage.cache_creation.input_tokens": tokens and tokens.cache_write,
            "gen_ai.usage.reasoning.output_tokens": tokens and tokens.reasoning,
            "superwitness.cached": reply.cached or None,
        }
        self._step(f"chat {reply.model}", reply.duration_ms, values)

    def tool_call(
        self, call: ToolCall, duration_ms: float = 0, call_id: str = "", simulated: str = ""
    ) -> None:
        values = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": as_text(call.arguments),
            "gen_ai.tool.call.result": as_text(call.result),
            "superwitness.simulated": simulated,
        }
        error = (as_text(call.result)[:500] or "failed") if call.failed else None
        self._step(f"execute_tool {call.name}", duration_ms, values, error)

    def usage(
        self, model: str | None, input: int | None, output: int | None, usd: float | None = None
    ) -> None:
        """Totals, for an agent whose model calls were not seen."""
        names = "request.model", "usage.input_tokens", "usage.output_tokens", "usage.cost"
        self.attributes |= {
            f"gen_ai.{name}": v for name, v in zip(names, (model, input, output, usd), strict=True)
        }

    def spans(self, error: str | None) -> list[Span]:
        row, variant = self.plan.row, self.variant
        facets = variant.facets | {"experiment": row.id, "variant": variant.name}
        values = {
            ORIGIN: row.origin,
            "case.id": self.case.id,
            "superwitness.repetition": self.key.repetition,
            "superwitness.prompt": variant.prompt_name,
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.input.messages": _messages([said("user", as_text(self.case.input))]),
            "gen_ai.output.messages": _messages([said("assistant", self.outputs[-1])])
            if self.outputs
            else None,
            **{f"config.{name}": value for name, value in facets.items()},
            **self.attributes,
        }
        return [self._span((self.root_id, ""), variant.name, self.started_ns, values, error), *self._spans]
