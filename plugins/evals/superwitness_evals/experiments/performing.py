"""The server runs one cell: every turn of a case, on a model, on an agent, or from its recording."""

import re
import time
from typing import Any

from pydantic import Field, JsonValue, ValidationError

from superwitness.plugin import Host, SuperWitnessError
from superwitness.plugin.outbound import CallFailed
from superwitness.plugin.steps import Message, said
from superwitness.plugin.text import as_text
from superwitness_evals.access import Strict
from superwitness_evals.calls import json_of
from superwitness_evals.datasets.cases import Case, Recorded, ToolCall
from superwitness_evals.experiments.tools import Toolbox
from superwitness_evals.experiments.tracing import Trace
from superwitness_evals.experiments.variants import ToolSpec
from superwitness_providers.public import Request, Tool, complete, post_signed

_VARIABLE = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")


class AgentFailed(SuperWitnessError):
    """The variant itself failed, which scores 0. Any other error means that the cell could not be run."""


def system_prompt(template: str, case: Case) -> str:
    """The expected answer is not among the values, so that a prompt cannot be told it."""
    values = {**case.metadata, **(case.input if isinstance(case.input, dict) else {})}
    values |= {"input": case.input, "context": case.context or ""}
    if unknown := [name for name in _VARIABLE.findall(template) if name not in values]:
        raise SuperWitnessError(
            f"the prompt has {{{{{unknown[0]}}}}}, and the case has only {', '.join(values)}"
        )
    return _VARIABLE.sub(lambda match: as_text(values[match[1]]), template)


def _simulated(tool: dict[str, Any]) -> ToolSpec:
    """A dataset may come from anywhere, so only a variant can give a tool a URL."""
    return ToolSpec.model_validate(tool | {"url": None, "mcp_url": None})


def _on_model(host: Host, trace: Trace) -> None:
    case, variant = trace.case, trace.variant
    recorded = case.recorded or Recorded()
    system = recorded.system if variant.prompt is None else system_prompt(variant.prompt, case)
    if case.context and "context" not in _VARIABLE.findall(variant.prompt or ""):
        system = f"{system}\n\nContext:\n{case.context}".strip()
    tools = list(map(_simulated, recorded.tools)) if variant.tools is None else variant.tools
    toolbox = Toolbox(host, trace, {tool.name: tool for tool in tools})
    messages = [said(earlier.role, earlier.content) for earlier in case.history]
    for turn in case.turns:
        messages.append(said("user", as_text(turn.input)))
        for _ in range(variant.max_rounds):
            request = Request(
                model=variant.model,
                system=system,
                messages=messages,
                tools=[Tool(tool.name, tool.description, tool.parameters) for tool in tools],
                temperature=variant.temperature,
                max_tokens=variant.max_tokens,
            )
            reply = complete(host, request, sample=as_text(trace.key) if trace.plan.row.cache else None)
            trace.model_call(request, reply)
            messages.append(reply.message)
            if not reply.calls:
                trace.outputs.append(reply.text)
                break
            messages.append(Message("tool", tuple(map(toolbox.answer, reply.calls))))
        else:
            raise AgentFailed(f"it was still calling tools after {variant.max_rounds} rounds (max_rounds)")


class _AgentAnswer(Strict, extra="ignore"):
    output: JsonValue
    tool_calls: list[ToolCall] = Field([])


def _on_agent(host: Host, trace: Trace) -> None:
    case, variant = trace.case, trace.variant
    messages: list[dict[str, Any]] = [earlier.model_dump() for earlier in case.history]
    fixed = {
        "conversation_id": trace.trace_id,
        "case_id": case.id,
        "context": case.context,
        "metadata": case.metadata,
    }
    parent = {"traceparent": f"00-{trace.trace_id}-{trace.root_id}-01"}
    for turn in case.turns:
        messages.append({"role": "user", "content": as_text(turn.input)})
        sent, started = {"input": turn.input, "messages": messages, **fixed}, time.perf_counter()
        try:
            answer = post_signed(host, variant.url or "", sent, variant.timeout_s, parent)
        except CallFailed as failure:
            raise AgentFailed(str(failure)) if failure.timed_out else failure from None
        finally:
            trace.wait((time.perf_counter() - started) * 1000)
        if answer.status == 500:
            raise AgentFailed("the agent answered 500")
        try:
            given = _AgentAnswer.model_validate(json_of(answer, "the agent"))
        except ValidationError:
            raise CallFailed(
                'the agent must answer {"output": …}, and may add "tool_calls": [{"name": …}]'
            ) from None
        for call in given.tool_calls:
            trace.tool_call(call)
        trace.outputs.append(as_text(given.output))
        messages.append({"role": "assistant", "content": trace.outputs[-1]})


def _as_recorded(_host: Host, trace: Trace) -> None:
    if not (recorded := trace.case.recorded):
        raise SuperWitnessError("this case was not captured from a run, so it has no recorded answer")
    for call in recorded.calls:
        trace.tool_call(call)
    trace.usage(recorded.model, recorded.input_tokens, recorded.output_tokens, recorded.usd)
    if recorded.duration_ms is None:
        trace.started_ns = 0
    trace.now_ns = trace.started_ns + round((recorded.duration_ms or 0) * 1e6)
    trace.outputs += recorded.outputs
    if recorded.error:
        raise AgentFailed(recorded.error)


PERFORMERS = {"model": _on_model, "agent": _on_agent, "recorded": _as_recorded}
