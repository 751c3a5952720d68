"""A variant: one of the things that an experiment compares."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from superwitness.plugin import Host, Refusal
from superwitness.plugin.outbound import Outbound
from superwitness.plugin.upkeep import masked
from superwitness_evals.access import Strict
from superwitness_evals.schemas import check_schema
from superwitness_providers.public import model_name


class ToolSpec(Strict):
    """With neither `url` nor `mcp_url`, calls are answered from the case's recording, else with `result`."""

    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")
    description: str = ""
    parameters: Annotated[dict[str, Any], AfterValidator(check_schema)] = Field({})
    url: str | None = Field(None, description="It is posted {tool, arguments} and answers {result}.")
    mcp_url: str | None = Field(None, description="An MCP server, over streamable HTTP, that has this tool.")
    result: JsonValue = None


class Library:
    """A registry of prompts and tools. Its methods may block. A name may carry a version or a label."""

    def prompts(self) -> list[str]:
        return []

    def prompt(self, name: str) -> tuple[str, str] | None:
        """The text, and the name of that exact version, such as `support@3`."""
        return None

    def tools(self) -> list[str]:
        return []

    def tool(self, name: str) -> ToolSpec | None:
        return None


def libraries(host: Host) -> list[Library]:
    return host.collect("register_library", Library)


class Variant(Strict):
    name: str = Field("", pattern=r"^(\S(.{0,98}\S)?)?$", description="By default, its model's name.")
    kind: Literal["model", "agent", "client", "recorded"] = Field(
        "model",
        description="The server calls a model, or the agent at `url`; or a client sends results; or it is "
        "what a captured run did at the time.",
    )
    model: str | None = Field(None, max_length=200)
    prompt: str | None = Field(
        None,
        description="The system prompt, where {{name}} comes from the case. By default, the recorded one.",
    )
    prompt_name: str | None = Field(None, description="A registered prompt, in place of `prompt`.")
    tools: list[ToolSpec] | None = Field(None, max_length=128, description="By default, the recorded ones.")
    tool_names: list[str] = Field([], max_length=128, description="Registered tools, beside `tools`.")
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int = Field(4096, ge=1, le=200_000)
    max_rounds: int = Field(10, ge=1, le=50, description="How many model calls one turn may take.")
    url: str | None = Field(None, max_length=2000)
    timeout_s: float = Field(60, gt=0, le=900, description="For each call to the agent or to a tool.")
    facets: dict[str, str] = Field({}, max_length=20, description="Added to its runs as `config.<name>`.")

    @model_validator(mode="after")
    def _kind(self) -> Self:
        if self.url and "kind" not in self.model_fields_set:
            self.kind = "agent"
        if bool(self.url) != (self.kind == "agent"):
            raise ValueError("an agent needs a url, and nothing else takes one")
        return self


def _registered(host: Host, what: Literal["prompt", "tool"], name: str) -> Any:
    for library in libraries(host):
        if found := getattr(library, what)(name):
            return found
    raise Refusal(404, f"{what}_not_found", f"no {what} named {name} is registered")


def pinned(host: Host, given: Variant) -> Variant:
    """The variant with all that could change written out, once it is known that it can be run."""
    variant = given.model_copy()
    if variant.kind == "model":
        variant.model = model_name(host, variant.model)
    if variant.prompt_name:
        variant.prompt, variant.prompt_name = _registered(host, "prompt", variant.prompt_name)
    # Every reader sees an experiment's variants, and its runs are found by their facets as they are stored.
    variant.prompt = masked(host, variant.prompt)
    if masked(host, variant.name) != variant.name:
        raise Refusal(400, "invalid_variants", "variants: a name would be masked as a secret; choose another")
    if variant.tool_names:
        variant.tools = [
            *(variant.tools or ()),
            *(_registered(host, "tool", name) for name in variant.tool_names),
        ]
        variant.tool_names = []
    for url in {variant.url, *(tool.url or tool.mcp_url for tool in variant.tools or ())}:
        if url:
            host.shared(Outbound).check(url)
    return variant
