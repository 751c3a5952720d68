"""Which tools a client is shown. All of them would fill much of a model's context, so most are found."""

from collections.abc import Iterable
from typing import Any

from mcp import types
from pydantic import Field

from superwitness.errors import Refusal
from superwitness.host import Host
from superwitness.operations import Arguments

ALWAYS_LISTED = (
    *("list_runs", "get_run", "get_run_digest", "list_run_steps", "get_run_step", "list_run_spans"),
    *("list_run_logs", "get_transcript", "list_findings", "diff_runs", "get_stats"),
    *("list_rubrics", "get_rubric", "list_verdicts", "record_verdict", "next_review"),
    *("list_configurations", "get_scores", "compare_configurations", "get_calibration"),
)
"""What it takes to read, judge and compare runs."""
FIND, CALL = "find_tools", "call_tool"


class FindTools(Arguments):
    words: str = Field("", description="Words of which a tool's name, plugin or description has any.")
    names: list[str] = Field([], description="Tools to describe in full, with their arguments.")


class CallTool(Arguments):
    name: str = Field(description="The tool's name.")
    arguments: dict[str, Any] = Field({}, description="Its arguments.")


def _lean(schema: Any) -> Any:
    """A JSON Schema without what tells a model nothing: titles, and that an optional value may be null."""
    if isinstance(schema, list):
        return [_lean(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    lean = {key: value for key, value in schema.items() if key != "title"}
    if "default" in lean and lean["default"] is None:
        del lean["default"]
        if len(others := [one for one in lean.get("anyOf", ()) if one != {"type": "null"}]) == 1:
            del lean["anyOf"]
            lean = others[0] | lean
    for key in lean.keys() & {"properties", "$defs"}:
        lean[key] = {name: _lean(value) for name, value in lean[key].items()}
    for key in lean.keys() & {"anyOf", "oneOf", "items", "additionalProperties"}:
        lean[key] = _lean(lean[key])
    return lean


def _tool(name: str, description: str, schema: dict[str, Any], *, reads: bool) -> types.Tool:
    schema = _lean({key: value for key, value in schema.items() if key != "description"})
    if "limit" in schema["properties"]:
        schema["properties"]["limit"]["minimum"] = 0
    hints = types.ToolAnnotations(read_only_hint=reads)
    return types.Tool(name=name, description=description, input_schema=schema, annotations=hints)


class Catalogue:
    """Every tool can be called by its name, whether it is listed or not."""

    def __init__(self, host: Host) -> None:
        self._operations = {name: operation for name, operation in host.operations.items() if operation.mcp}
        owners = {name: host.plugins.owner_of(operation) for name, operation in self._operations.items()}
        self._plugins = {name: p.name if p and not p.is_core else "core" for name, p in owners.items()}
        self.tools = {
            name: _tool(name, op.description, op.arguments.input_schema(host), reads=op.method == "GET")
            for name, op in self._operations.items()
        }
        finding = (
            f"Find the tools that are not listed, which belong to {', '.join(self._groups())}. With no "
            f"arguments it names every tool. Read one's arguments with `names`, then use {CALL}."
        )
        calling = f"Call a tool that {FIND} described. Its answer is that tool's."
        self.tools[FIND] = _tool(FIND, finding, FindTools.input_schema(host), reads=True)
        self.tools[CALL] = _tool(CALL, calling, CallTool.input_schema(host), reads=False)

    def _groups(self) -> list[str]:
        return sorted(set(self._plugins.values()))

    def only_reads(self, name: str) -> bool:
        return name == FIND or self._operations[name].method == "GET"

    def listed(self, wanted: Iterable[str]) -> list[types.Tool]:
        """The usual tools, and those `wanted` by their own name, by their plugin's, or as `all`."""
        named = {*wanted}
        if unknown := named - {"all", *self.tools, *self._groups()}:
            known = ", ".join(self._groups())
            raise Refusal(
                400, "invalid_tools", f"tools: {min(unknown)!a} is not all, a tool or one of {known}"
            )
        named |= {*ALWAYS_LISTED}
        shown = [name for name, plugin in self._plugins.items() if named & {"all", plugin, name}]
        return [self.tools[name] for name in (shown if shown == [*self._plugins] else [*shown, FIND, CALL])]

    def find(self, args: FindTools) -> dict[str, Any]:
        if unknown := [name for name in args.names if name not in self._operations]:
            raise Refusal(404, "tool_not_found", f"there is no tool {unknown[0]!a}")
        if args.names:
            return {"tools": [self._described(name) for name in args.names]}
        words = args.words.lower().split()
        found = {
            name: operation.description.partition("\n\n")[0]
            for name, operation in self._operations.items()
            if not words
            or any(word in f"{name} {self._plugins[name]} {operation.description}".lower() for word in words)
        }
        return {"tools": [{"name": name, "description": summary} for name, summary in found.items()]}

    def _described(self, name: str) -> dict[str, Any]:
        tool, grant = self.tools[name], self._operations[name].grant
        return {"name": name, "description": tool.description, "grant": grant, "arguments": tool.input_schema}
