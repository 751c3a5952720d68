"""Runs the commands that only call one route of the server at `SW_URL`, without loading the core.

`make docs` writes down their forms beforehand, in `shortcuts.jsonl`.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import msgspec

from superwitness.cli.commands import Command
from superwitness.cli.derived import Form, derive_command
from superwitness.cli.program import build_program, exit_on_error, run_program
from superwitness.remote import Remote
from superwitness.settings import CoreSettings

if TYPE_CHECKING:
    from superwitness.operations import Operation

FILE = Path(__file__).with_name("shortcuts.jsonl")


class Shortcut(msgspec.Struct):
    form: Form
    method: str
    path: str
    show: str | None

    @exit_on_error()
    def run(self, words: Sequence[str]) -> None:
        command = derive_command(
            self.form,
            lambda remote, values: remote.call(self.method, self.path, values),
            resolve_name(self.show) if self.show else None,
        )
        run_program(build_program(Remote(CoreSettings.load(os.environ)), [command]), words)


def read_shortcuts() -> list[Shortcut]:
    return msgspec.json.Decoder(Shortcut).decode_lines(FILE.read_bytes())


def find_shortcut(words: Sequence[str]) -> Shortcut | None:
    return next((each for each in read_shortcuts() if _starts(words, each.form.words)), None)


def _starts(words: Sequence[str], start: str) -> bool:
    return list(words[: len(start.split())]) == start.split()


def write_shortcuts(operations: Iterable["Operation[Any]"], commands: Sequence[Command]) -> str:
    """It leaves out a command that others extend, and one whose `show` is not in a `terminal` module."""
    from superwitness.cli.forms import form_of

    found = []
    for operation in operations:
        show, form = operation.show, form_of(operation)
        is_light = not show or show.__module__.endswith(".terminal")
        if form.words and is_light and sum(_starts(each.words.split(), form.words) for each in commands) == 1:
            named = f"{show.__module__}:{show.__name__}" if show else None
            found.append(Shortcut(form, operation.method, operation.path, named))
    return msgspec.json.Encoder().encode_lines(sorted(found, key=lambda each: each.form.words)).decode()
