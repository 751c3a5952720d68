"""Puts commands into one Typer program."""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperGroup

from superwitness.cli.commands import Command
from superwitness.cli.render import plain
from superwitness.errors import Refusal, SettingsError, SuperWitnessError

HELP = "What your agents did, and whether it was any good. With no command, it serves."
EPILOG = "`superwitness help` also lists the commands of plugins that a setting has turned on."
_STYLE: dict[str, Any] = {
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
}


class _Alphabetical(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands)


def _bound(command: Command, client: object) -> Callable[..., None]:
    def run(**values: Any) -> None:
        command.function(client, **values)

    parameters = list(inspect.signature(command.function, eval_str=True).parameters.values())[1:]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__doc__ = command.function.__doc__
    return run


def build_program(client: object, commands: Sequence[Command]) -> Any:
    """`client` is the first argument of each command."""
    options = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(help=HELP, epilog=EPILOG, cls=_Alphabetical, context_settings=options, **_STYLE)
    app.callback()(lambda: None)
    families: defaultdict[str, dict[str, Callable[..., None]]] = defaultdict(dict)
    for command in commands:
        first, _, rest = command.words.partition(" ")
        families[first][rest] = _bound(command, client)
    for first, family in families.items():
        if family.keys() == {""}:
            app.command(first)(family[""])
            continue
        bare = family.pop("", None)
        about = inspect.getdoc(bare) if bare else f"{', '.join(family).capitalize()}."
        group = typer.Typer(help=about, **_STYLE)
        if bare:
            group.callback(invoke_without_command=True)(_unless_followed(bare))
        for rest, function in family.items():
            group.command(rest)(function)
        app.add_typer(group, name=first)
    return typer.main.get_command(app)


def _unless_followed(function: Callable[..., None]) -> Callable[..., None]:
    """A command, such as `plugins`, that is also the first word of others."""

    def run(typer_context: typer.Context, **values: Any) -> None:
        if typer_context.invoked_subcommand is None:
            function(**values)

    context = inspect.Parameter(
        "typer_context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
    )
    run.__signature__ = inspect.Signature([context, *inspect.signature(function).parameters.values()])  # type: ignore[attr-defined]
    run.__annotations__ = {"typer_context": typer.Context, **function.__annotations__}
    run.__doc__ = function.__doc__
    return run


def _with_two_dashes(group: Any, words: Sequence[str]) -> list[str]:
    """Options may be spelt with one dash, as Go programs take them."""
    known = {"--help"}
    for word in words:
        group = getattr(group, "commands", {}).get(word, group)
        known |= {option for parameter in group.params for option in parameter.opts}
    return [
        f"-{word}" if re.match(r"-\w\w", word) and f"-{word}".partition("=")[0] in known else word
        for word in words
    ]


def run_program(program: Any, words: Sequence[str]) -> None:
    program(_with_two_dashes(program, words), prog_name="superwitness")


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Say what went wrong, and exit 2 if the command was misused, else 1."""
    try:
        yield
    except SuperWitnessError as error:
        print(f"superwitness: {plain(str(error))}", file=sys.stderr)
        misused = isinstance(error, SettingsError) or (isinstance(error, Refusal) and error.status == 400)
        sys.exit(2 if misused else 1)
