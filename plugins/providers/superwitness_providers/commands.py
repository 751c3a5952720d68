"""Adding a provider from a terminal."""

import getpass
import sys
from typing import Annotated

import typer

from superwitness.plugin import Client, command
from superwitness.plugin.commands import AsJson, print_answer
from superwitness_providers.accounts import set_provider


@command("provider add")
def add_provider(
    client: Client,
    name: Annotated[str, typer.Argument(help="openai, anthropic, gemini, or a name for your own server.")],
    url: Annotated[
        str | None, typer.Option(help="For your own server: http://127.0.0.1:11434/v1, say.")
    ] = None,
    default_model: Annotated[str | None, typer.Option(help="Makes this model of its the default.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add a provider, or replace one. Its key is read from standard input, to keep it out of your history."""
    key = getpass.getpass("Key, if it needs one: ") if sys.stdin.isatty() else sys.stdin.readline()
    answer = client.call(
        set_provider, name=name, url=url, key=key.strip() or None, default_model=default_model
    )
    print_answer(answer, lambda _: f"{name} is saved", as_json=as_json)
