"""`superwitness import`."""

import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from superwitness.cli.commands import command
from superwitness.cli.derived import AsJson
from superwitness.cli.render import plain, print_answer
from superwitness.client import Client
from superwitness.configurations.selectors import parse_selector
from superwitness.errors import Refusal, SuperWitnessError
from superwitness.imports.importing import Import, Problem
from superwitness.text import plural

_POLL_S = 0.5
_RECONNECT_S = 5
_PROBLEMS_SHOWN = 100


def _say(text: object) -> None:
    print(plain(str(text)), file=sys.stderr, flush=True)


def _show(tally: dict[str, Any]) -> str:
    nouns = {"traces": "trace", "spans": "span", "logs": "log record", "verdicts": "verdict"}
    found = ", ".join(plural(tally[name], noun) for name, noun in nouns.items() if tally[name])
    new = f" ({tally['new_verdicts']:,} new)" if tally["verdicts"] else ""
    lines = [f"Read {plural(tally['files'], 'file')}: {found or 'nothing'}{new}."]
    if skipped := tally["skipped"]:
        more = ", …" if len(skipped) > 3 else ""
        lines.append(
            f"Skipped {plural(len(skipped), 'file')} of no known kind: {', '.join(skipped[:3])}{more}"
        )
    if tally["problem_count"]:
        lines.append(f"{plural(tally['problem_count'], 'problem')}; all else was kept.")
    return "\n".join(lines)


def _facets(given: Sequence[str]) -> dict[str, str]:
    try:
        return dict(term for text in given for term in parse_selector(text))
    except ValueError as error:
        raise Refusal(400, "invalid_config", f"--config {error}") from None


@contextmanager
def _progress(job: Import) -> Iterator[None]:
    """A bar on a terminal, and otherwise a line every few seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Reading", total=None)
            job.on_progress = lambda doing, done, total: bar.update(
                task, description=escape(plain(doing)), completed=done, total=total
            )
            yield
        return
    last = time.monotonic()

    def tell(doing: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > 5:
            last = time.monotonic()
            _say(f"{doing}: {done / max(total, 1):.0%}")

    job.on_progress = tell
    yield


def _follow(job: Import, paths: Sequence[Path]) -> None:
    _say("Following; press Ctrl-C to stop.")
    while True:
        began, before = time.monotonic(), job.tally.spans + job.tally.logs
        try:
            job.read(paths)
        except SuperWitnessError as error:
            if isinstance(error, Refusal) and error.status < 500 and error.status != 429:
                raise
            _say(f"{error}; trying again in {_RECONNECT_S} s")
            time.sleep(_RECONNECT_S)
            continue
        if sent := job.tally.spans + job.tally.logs - before:
            _say(f"Sent {plural(sent, 'record')}.")
        # However large the files grow, reading them takes at most half of the time.
        time.sleep(max(_POLL_S, time.monotonic() - began))


@command("import")
def import_files(
    client: Client,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", exists=True, help="Files or folders.")],
    config: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A facet to add to every run.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on reading as files grow or appear.")] = False,
    as_json: AsJson = False,
) -> None:
    """Import recorded runs from files. Importing the same thing again changes nothing.

    It exits 1 if anything was left out, which it names, and keeps the rest.
    """
    job = Import(client, _facets(config or []), following=follow)

    def tell(problem: Problem) -> None:
        if follow or job.tally.problem_count <= _PROBLEMS_SHOWN:
            _say(problem)

    job.on_problem = tell
    if follow:
        # A service manager stops it with SIGTERM, which is as orderly an end as Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            _follow(job, paths)
    else:
        with _progress(job):
            job.read(paths)
    print_answer(msgspec.to_builtins(job.tally), _show, as_json=as_json)
    if not follow and (job.tally.problem_count or not job.tally.files):
        raise typer.Exit(1)
