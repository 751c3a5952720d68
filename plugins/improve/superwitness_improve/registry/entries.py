"""Saving and fetching prompts and tools."""

import json
from typing import Annotated, Any, Self

import sqlalchemy as sa
from msgspec import Struct
from pydantic import AfterValidator, Field, model_validator

from superwitness.plugin import Arguments, Context, operation
from superwitness.plugin.text import format_time
from superwitness_evals.public import Version, check_schema
from superwitness_improve.access import may_draft
from superwitness_improve.registry.versions import (
    PRODUCTION,
    Kind,
    Label,
    Name,
    Row,
    add_version,
    find_version,
    labels_of,
    lock_of,
    point_label,
    tool_text,
)
from superwitness_improve.variables import variables_of

MAX_CHARS = 200_000


class Head(Struct, kw_only=True):
    name: str
    version: int
    ref: str
    """Such as `support@3`."""
    labels: list[str]
    note: str
    proposal: str | None
    created_by: str
    created_at: str


class Prompt(Head, kw_only=True):
    text: str
    variables: list[str]


class Tool(Head, kw_only=True):
    description: str
    parameters: dict[str, Any]


def head_fields(row: Row, labels: dict[str, int]) -> dict[str, Any]:
    return {
        **{name: row._mapping[name] for name in ("name", "version", "note", "proposal", "created_by")},
        "ref": f"{row.name}@{row.version}",
        "labels": [label for label, version in labels.items() if version == row.version],
        "created_at": format_time(row.created_at),
    }


def _prompt(connection: sa.Connection, row: Row) -> Prompt:
    head = head_fields(row, labels_of(connection, row.kind, row.name))
    return Prompt(**head, text=row.text, variables=variables_of(row.text))


def _tool(connection: sa.Connection, row: Row) -> Tool:
    return Tool(**head_fields(row, labels_of(connection, row.kind, row.name)), **json.loads(row.text))


class GetEntry(Arguments):
    name: Name
    label: Label | None = Field(None, description="By default, `production`. `latest` is the newest version.")
    version: Version | None = Field(None, description="In place of a label.")

    @model_validator(mode="after")
    def _one(self) -> Self:
        if self.label and self.version:
            raise ValueError("give a label or a version, not both")
        return self

    @property
    def which(self) -> int | str:
        return self.version or self.label or PRODUCTION


@operation("GET /v1/registry/prompt/{name}", grant="read")
def get_prompt(context: Context, args: GetEntry) -> Prompt:
    """Fetch a registered prompt. A run links to it with the attribute superwitness.prompt = `ref`."""
    with context.host.db.read() as connection:
        return _prompt(connection, find_version(connection, "prompt", args.name, args.which))


@operation("GET /v1/registry/tool/{name}", grant="read", command="tool get NAME")
def get_tool(context: Context, args: GetEntry) -> Tool:
    """Fetch a registered tool's description and the JSON Schema of its arguments."""
    with context.host.db.read() as connection:
        return _tool(connection, find_version(connection, "tool", args.name, args.which))


class SaveEntry(Arguments):
    name: Name
    note: str = Field("", max_length=2000, description="What changed, and why.")
    base_version: int | None = Field(
        None, ge=0, description="Refuse if this is no longer the latest version. 0 is for a new name."
    )
    labels: list[Label] = Field(
        [], max_length=20, description="Labels to move to it. Only a person moves `production`."
    )


def _save(context: Context, connection: sa.Connection, kind: Kind, args: SaveEntry, text: str) -> Row:
    row = add_version(
        context, connection, kind, args.name, text, note=args.note, base_version=args.base_version
    )
    for label in args.labels:
        point_label(context, connection, row, label)
    return row


def show_saved(entry: dict[str, Any]) -> str:
    return f"{entry['ref']}  {', '.join(entry['labels']) or 'no label yet'}"


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


class SavePrompt(SaveEntry):
    text: Annotated[str, AfterValidator(_not_blank)] = Field(
        max_length=MAX_CHARS, description="The prompt, in which `{{name}}` is a variable."
    )


@operation(
    "POST /v1/registry/prompt/{name}", grant="verdicts:write", authorize=may_draft, max_body_bytes=2**21
)
def save_prompt(context: Context, args: SavePrompt) -> Prompt:
    """Register a prompt, or add its next version. Saving what is already the latest adds none."""
    with context.host.db.write(lock_of("prompt", args.name)) as connection:
        return _prompt(connection, _save(context, connection, "prompt", args, args.text))


def check_parameters(schema: dict[str, Any]) -> dict[str, Any]:
    """Raises `ValueError` unless it could be a tool's schema."""
    if schema.get("type", "object") != "object":
        raise ValueError('must be the schema of the arguments alone, with "type": "object"')
    if len(json.dumps(schema, allow_nan=False)) > MAX_CHARS:
        raise ValueError(f"is longer than {MAX_CHARS:,} characters")
    return check_schema(schema)


class SaveTool(SaveEntry):
    description: str = Field("", max_length=20_000, description="What the model is told that the tool does.")
    parameters: Annotated[dict[str, Any], AfterValidator(check_parameters)] = Field(
        description="The JSON Schema of its arguments."
    )


@operation("POST /v1/registry/tool/{name}", grant="verdicts:write", authorize=may_draft, max_body_bytes=2**21)
def save_tool(context: Context, args: SaveTool) -> Tool:
    """Register a tool, or add its next version. Saving what is already the latest adds none."""
    text = tool_text(args.description, args.parameters)
    with context.host.db.write(lock_of("tool", args.name)) as connection:
        return _tool(connection, _save(context, connection, "tool", args, text))
