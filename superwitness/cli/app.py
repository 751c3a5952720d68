"""Finds and runs a command of the core or of a plugin."""

import io
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from superwitness.builtin import CORE_OPERATIONS
from superwitness.builtin_commands import CORE_COMMANDS
from superwitness.cli.commands import Command
from superwitness.cli.derived import derive_command
from superwitness.cli.forms import form_of
from superwitness.cli.program import build_program, exit_on_error, run_program
from superwitness.client import Client
from superwitness.errors import PluginError, SettingsError
from superwitness.host import Host
from superwitness.inspection import doctor
from superwitness.logs import log_json_to
from superwitness.operations import Operation


def all_commands(host: Host, first_word: str | None = None) -> list[Command]:
    """Every command, or only those that start with a word, which is quicker."""
    written = [*CORE_COMMANDS, *host.collect("register_command", Command)]
    return _commands(written, host.operations.values(), first_word)


def _command_of(operation: Operation[Any]) -> Command:
    return derive_command(
        form_of(operation), lambda client, values: client.call(operation, **values), operation.show
    )


def _commands(
    written: list[Command], operations: Iterable[Operation[Any]], first_word: str | None
) -> list[Command]:
    chosen = [command for command in written if first_word in (None, command.words.split()[0])]
    chosen += [
        _command_of(op) for op in operations if op.command and first_word in (None, op.command.split()[0])
    ]
    return sorted(chosen, key=lambda command: command.words)


def _core_program(host: Host, words: Sequence[str]) -> Any:
    """A program for the words if they are a whole command of the core, so that no plugin's is imported."""
    written = [*CORE_COMMANDS, *host.plugins.collect("register_command", Command, host, core=True)]
    operations = [*CORE_OPERATIONS, *host.plugins.collect("register_operation", Operation, host, core=True)]
    program = found = build_program(Client(host), _commands(written, operations, words[0]))
    rest = list(words)
    while rest and rest[0] in getattr(found, "commands", ()):
        found = found.commands[rest.pop(0)]
    takes_words = any(parameter.param_type_name == "argument" for parameter in found.params)
    is_whole = not hasattr(found, "commands") and (not rest or rest[0].startswith("-") or takes_words)
    return program if is_whole else None


@exit_on_error()
def run_command(words: Sequence[str]) -> None:
    # These two say in words what would be logged.
    log_json_to(io.StringIO() if words[0] in ("doctor", "plugins") else sys.stderr, quiet=True)
    if words[0] == "help":
        words = [*words[1:], "--help"]
    try:
        with Host(os.environ) as host:
            program = _core_program(host, words) or build_program(
                Client(host), all_commands(host, words[0]) or all_commands(host)
            )
            run_program(program, words)
    except (SettingsError, PluginError) as error:
        if words[0] != "doctor":
            raise
        doctor.report(doctor.cannot_start(error), as_json="--json" in words)
        sys.exit(1)
