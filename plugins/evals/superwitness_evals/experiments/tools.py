"""Answers a model's tool calls: from an endpoint, from an MCP server, or from what was recorded."""

import json
import time
from collections.abc import Mapping
from typing import Any

from superwitness.plugin import Host
from superwitness.plugin.outbound import Answer, CallFailed
from superwitness.plugin.steps import Part, result_text
from superwitness.plugin.text import as_text
from superwitness_evals.calls import json_of
from superwitness_evals.datasets.cases import ToolCall
from superwitness_evals.experiments.tracing import Trace
from superwitness_evals.experiments.variants import ToolSpec
from superwitness_evals.schemas import schema_fault
from superwitness_evals.scorers.subjects import plain_json
from superwitness_providers.public import post_signed

_MCP_VERSION = "2025-06-18"


def _rpc_reply(answer: Answer) -> dict[str, Any]:
    """A streamable HTTP server answers in JSON, or with events of which one is the reply."""
    bodies = [answer.body]
    if "text/event-stream" in answer.headers.get("content-type", ""):
        events = answer.body.replace(b"\r\n", b"\n").split(b"\n\n")
        bodies = [b"\n".join(line[5:] for line in one.split(b"\n") if line[:5] == b"data:") for one in events]
    for body in filter(bytes.strip, bodies):
        reply = json_of(answer._replace(body=body), "the MCP server")
        if isinstance(reply, dict) and isinstance(reply.get("result") or reply.get("error"), dict):
            return reply
    raise CallFailed(f"the MCP server answered {answer.status} with no reply")


def _call_mcp(host: Host, url: str, call: ToolCall, timeout_s: float) -> tuple[Any, bool]:
    headers = {"Accept": "application/json, text/event-stream"}

    def send(method: str, **message: Any) -> Answer:
        return post_signed(host, url, {"jsonrpc": "2.0", "method": method, **message}, timeout_s, headers)

    client = {"name": "superwitness", "version": "1"}
    opened = send(
        "initialize", id=1, params={"protocolVersion": _MCP_VERSION, "capabilities": {}, "clientInfo": client}
    )
    headers["MCP-Protocol-Version"] = as_text(
        _rpc_reply(opened).get("result", {}).get("protocolVersion", _MCP_VERSION)
    )
    if session := opened.headers.get("mcp-session-id"):
        headers["Mcp-Session-Id"] = session
    send("notifications/initialized")
    reply = _rpc_reply(send("tools/call", id=2, params={"name": call.name, "arguments": call.arguments}))
    if "error" in reply:
        return reply["error"].get("message"), True
    return result_text(reply["result"].get("content")), bool(reply["result"].get("isError"))


class Toolbox:
    """The tools of one cell. An endpoint that cannot be reached raises: the model is not at fault."""

    def __init__(self, host: Host, trace: Trace, tools: Mapping[str, ToolSpec]) -> None:
        self._host, self._trace, self._tools = host, trace, tools
        self._recorded = trace.case.recorded.calls if trace.case.recorded else []
        self._used: set[int] = set()

    def answer(self, asked: Part) -> Part:
        call = ToolCall.model_construct(name=asked.name, arguments=plain_json(asked.text or "{}"))
        tool, started, simulated = self._tools.get(call.name), time.perf_counter(), ""
        if tool is None:
            call.result, call.failed = f"There is no tool named {call.name}.", True
        elif not isinstance(call.arguments, dict):
            call.result, call.failed = "The arguments are not a JSON object.", True
        elif fault := schema_fault(tool.parameters, call.arguments):
            call.result, call.failed = f"The arguments are not valid: {fault}", True
        elif tool.mcp_url:
            call.result, call.failed = _call_mcp(
                self._host, tool.mcp_url, call, self._trace.variant.timeout_s
            )
        elif tool.url:
            call.result, call.failed = self._post(tool.url, call)
        else:
            call.result, call.failed, simulated = self._simulate(tool, call)
        self._trace.tool_call(call, (time.perf_counter() - started) * 1000, asked.id, simulated)
        return Part("tool_result", as_text(call.result), asked.id, asked.name, call.failed)

    def _post(self, url: str, call: ToolCall) -> tuple[Any, bool]:
        sent = {"tool": call.name, "arguments": call.arguments}
        answer = post_signed(self._host, url, sent, self._trace.variant.timeout_s)
        if answer.status >= 400:
            return f"The tool answered {answer.status}: {answer.body[:1000].decode(errors='replace')}", True
        body = json_of(answer, f"the tool {call.name}")
        return body.get("result", body) if isinstance(body, dict) else body, False

    def _simulate(self, tool: ToolSpec, call: ToolCall) -> tuple[Any, bool, str]:
        """Recorded calls are used in order, so that a failure and then a success replay as they happened."""
        named = [index for index, old in enumerate(self._recorded) if old.name == call.name]
        wanted = json.dumps(call.arguments, sort_keys=True)
        same = [i for i in named if json.dumps(self._recorded[i].arguments or {}, sort_keys=True) == wanted]
        if not same and tool.result is not None:
            return tool.result, False, "typed in"
        if not (fitting := same or named):
            return "This tool is simulated, and has no recorded result.", True, "no recording"
        self._used.add(index := next((i for i in fitting if i not in self._used), fitting[-1]))
        old = self._recorded[index]
        return old.result, old.failed, "recorded" if same else "recorded with other arguments"
