"""The commands that read or write local files, or wait."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from superwitness.plugin import Client, SuperWitnessError, command
from superwitness.plugin.commands import AsJson, print_answer
from superwitness_evals.public import read_text, read_tools
from superwitness_improve.registry import entries

File = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]
Note = Annotated[str, typer.Option(help="What changed, and why.")]
Base = Annotated[int | None, typer.Option(help="Refuse if this is no longer the latest version.")]
Labels = Annotated[list[str] | None, typer.Option(help="A label to move to it.")]


@command("prompt save")
def save_prompt(
    client: Client,
    name: str,
    file: File,
    note: Note = "",
    base_version: Base = None,
    label: Labels = None,
    as_json: AsJson = False,
) -> None:
    """Register a text file as a prompt, or as its next version."""
    given = {"note": note, "base_version": base_version, "labels": label or []}
    saved = client.call(entries.save_prompt, name=name, text=read_text(file), **given)
    print_answer(saved, entries.show_saved, as_json=as_json)


@command("prompt get")
def get_prompt(
    client: Client,
    name: str,
    label: Annotated[str | None, typer.Option(help="By default, production.")] = None,
    version: Annotated[int | None, typer.Option(help="In place of a label.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a prompt. Into a file or a pipe, it is exactly as it was saved."""
    prompt = client.call(entries.get_prompt, name=name, label=label, version=version)
    if as_json or sys.stdout.isatty():
        print_answer(prompt, lambda answer: answer["text"], as_json=as_json)
    else:
        sys.stdout.buffer.write(prompt["text"].encode())


def _definition(file: Path, name: str) -> dict[str, Any]:
    try:
        given = json.loads(read_text(file))
        json.dumps(given, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise SuperWitnessError(f"{file} is not JSON: {error}") from None
    if isinstance(given, dict) and (given.get("type") == "object" or "properties" in given):
        return {"description": given.get("description", ""), "parameters": given}
    if isinstance(given, dict):
        given = given.get("tools", [{"name": name} | given])
    tools = {tool.pop("name"): tool for tool in read_tools(json.dumps(given))}
    if name not in tools:
        raise SuperWitnessError(f"{file} defines no tool named {name}; it has {', '.join(tools) or 'none'}")
    if not tools[name]["parameters"]:
        raise SuperWitnessError(f"{file} gives {name} no parameters, input_schema or inputSchema")
    return tools[name]


@command("tool save")
def save_tool(
    client: Client,
    name: str,
    file: File,
    note: Note = "",
    base_version: Base = None,
    label: Labels = None,
    as_json: AsJson = False,
) -> None:
    """Register a tool from a JSON file: its schema, or a list of tools in any vendor's or MCP's shape."""
    given = {"note": note, "base_version": base_version, "labels": label or []}
    saved = client.call(entries.save_tool, name=name, **_definition(file, name), **given)
    print_answer(saved, entries.show_saved, as_json=as_json)


COMMANDS = [save_prompt, get_prompt, save_tool]
