"""Makes a command from its form, which is what the command line needs to know of an operation."""

import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer
from msgspec import Struct

from superwitness.cli.commands import Command
from superwitness.cli.render import print_answer

AsJson = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]


class Blank(Struct, omit_defaults=True):
    """One of an operation's fields."""

    name: str
    help: str
    flag: str | None
    """`None` for a positional one."""
    takes: Literal["one", "many", "switch"] = "one"
    is_json: bool = False
    is_required: bool = False


class Form(Struct):
    words: str
    help: str
    blanks: list[Blank]


def _parameter(blank: Blank) -> inspect.Parameter:
    """Values stay text, so that the operation checks them and every interface refuses alike."""
    info = typer.Argument(help=blank.help)
    if blank.flag:
        flags = f"--{blank.flag}/--no-{blank.flag}" if blank.takes == "switch" else f"--{blank.flag}"
        info = typer.Option(flags, help=blank.help, show_default=False)
    typed: Any = {"one": str, "many": list[str], "switch": bool}[blank.takes]
    return inspect.Parameter(
        blank.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if blank.is_required else None,
        annotation=Annotated[typed | None, info],
    )


def from_json(name: str, value: str | list[str]) -> Any:
    try:
        return [json.loads(item) for item in value] if isinstance(value, list) else json.loads(value)
    except ValueError as error:
        raise typer.BadParameter(f"{name} is not JSON: {error}") from None


def derive_command(
    form: Form, call: Callable[[Any, dict[str, Any]], Any], show: Callable[[Any], Any] | None
) -> Command:
    """`call` is given the command's client and the values that were filled in."""

    def run(client: Any, /, as_json: bool, **given: Any) -> None:
        values = {
            blank.name: from_json(blank.name, value) if blank.is_json else value
            for blank in form.blanks
            if (value := given[blank.name]) not in (None, [])
        }
        print_answer(call(client, values), show, as_json=as_json)

    parameters = [
        inspect.Parameter("_client", inspect.Parameter.POSITIONAL_ONLY),
        *map(_parameter, form.blanks),
        inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=AsJson),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__doc__ = form.help
    return Command(form.words, run)
