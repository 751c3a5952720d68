"""Acts out one run, and records it as an agent instrumented with OpenTelemetry would."""

from dataclasses import dataclass
from random import Random
from typing import Any

from superwitness.plugin.telemetry import STATUS_ERROR, Log, Resource, Span
from superwitness.plugin.text import as_text

_SECOND = 10**9
_SEVERITY = {"INFO": 9, "WARN": 13, "ERROR": 17}


@dataclass(frozen=True)
class Agent:
    project: str
    name: str
    version: str
    provider: str
    model: str
    prompt: str
    tools: tuple[str, ...]


class Performance:
    """`good` is the truth about the run, which the demo's judges see with more or less noise."""

    def __init__(self, agent: Agent, chance: Random, start_ns: int, **attributes: str) -> None:
        self.agent = agent
        self.chance = chance
        self.good = True
        self.trace_id = chance.randbytes(16).hex()
        self.spans: list[Span] = []
        self.logs: list[Log] = []
        self.history: list[dict[str, Any]] = []
        self.attempt: dict[str, str] = {}
        self._attributes = {name.replace("_", "."): value for name, value in attributes.items()}
        self._root = chance.randbytes(8).hex()
        self._start_ns = self.now_ns = start_ns
        self._cached = 0
        service = {"service.namespace": agent.project, "service.name": agent.name}
        self._resource = Resource(service | {"service.version": agent.version}, "superwitness.demo")

    @property
    def ref(self) -> str:
        return f"otlp:{self.trace_id}"

    def _span(self, name: str, seconds: float, attributes: dict[str, Any], error: str = "") -> None:
        start = self.now_ns + round(self.chance.uniform(0.01, 0.05) * _SECOND)
        self.now_ns = start + round(seconds * self.chance.lognormvariate(0, 0.3) * _SECOND)
        named = {f"gen_ai.{key}": value for key, value in attributes.items()} | self.attempt
        ids = self.trace_id, self.chance.randbytes(8).hex(), self._root
        status = STATUS_ERROR if error else 0
        self.spans.append(Span(*ids, name, start, self.now_ns, named, self._resource, status, error))

    def log(self, level: str, message: str) -> None:
        span_id = self.spans[-1].span_id if self.spans else self._root
        line = Log(self.now_ns, message, {}, self._resource, self.trace_id, span_id, _SEVERITY[level], level)
        self.logs.append(line)

    def hear(self, words: str) -> None:
        self.history.append({"role": "user", "parts": [{"type": "text", "content": words}]})
        self.log("INFO", "request received")

    def _generate(self, parts: list[dict[str, Any]], thought: str, finish: str, error: str = "") -> None:
        agent = self.agent
        reasoning = [{"type": "reasoning", "content": thought}] if thought else []
        reply = {"role": "assistant", "parts": reasoning + parts, "finish_reason": finish}
        sent, written = 700 + len(as_text(self.history)) // 2, len(as_text(reply)) // 3
        call: dict[str, Any] = {
            "operation.name": "chat",
            "agent.name": agent.name,
            "provider.name": agent.provider,
            "request.model": agent.model,
            "system_instructions": as_text([{"type": "text", "content": agent.prompt}]),
            "tool.definitions": as_text([{"type": "function", "name": name} for name in agent.tools]),
            "input.messages": as_text(self.history),
        }
        if not error:
            call |= {
                "output.messages": as_text([reply]),
                "response.finish_reasons": [finish],
                "usage.input_tokens": sent,
                "usage.cache_read.input_tokens": self._cached,
                "usage.output_tokens": written,
            }
            self.history.append(reply)
            self._cached = sent
        self._span(f"chat {agent.model}", 0.4 + written / 90, call, error)

    def say(self, words: str, thought: str = "", finish: str = "stop") -> None:
        self._generate([{"type": "text", "content": words}], thought, finish)

    def stumble(self, error: str) -> None:
        """A model call that fails."""
        self._generate([], "", "error", error)
        self.log("ERROR", error)

    def use(self, tool: str, arguments: Any, result: Any, thought: str = "", seconds: float = 0.3) -> None:
        """A result that is an exception is the tool's failure."""
        call_id, error = f"call_{self.chance.randbytes(4).hex()}", isinstance(result, Exception)
        text = str(result) if error else as_text(result)
        asked = {"type": "tool_call", "id": call_id, "name": tool, "arguments": arguments}
        self._generate([asked], thought, "tool_call")
        call = {"tool.name": tool, "tool.call.id": call_id, "tool.call.arguments": as_text(arguments)}
        call |= {"operation.name": "execute_tool", "tool.call.result": text}
        self._span(f"execute_tool {tool}", seconds, call, text if error else "")
        self.log("ERROR" if error else "INFO", f"{tool} failed: {text}" if error else f"{tool} succeeded")
        answer = {"type": "tool_call_response", "id": call_id, "response": text}
        self.history.append({"role": "tool", "parts": [answer]})

    def end(self, error: str = "") -> None:
        self.good = self.good and not error
        named = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": self.agent.name}
        root = self.trace_id, self._root, "", f"invoke_agent {self.agent.name}", self._start_ns, self.now_ns
        status = STATUS_ERROR if error else 0
        self.spans.append(Span(*root, named | self._attributes, self._resource, status, error))
