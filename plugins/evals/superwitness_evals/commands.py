"""The commands that read or write local files, wait, or set the exit code."""

import base64
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from superwitness.plugin import Client, SuperWitnessError, command
from superwitness.plugin.commands import AsJson, print_answer
from superwitness_evals.datasets import files
from superwitness_evals.datasets.operations import show_saved
from superwitness_evals.experiments.exporting import export_results
from superwitness_evals.experiments.results import get_experiment, get_experiment_results, show_results
from superwitness_evals.experiments.starting import start_experiment
from superwitness_evals.files import read_text
from superwitness_evals.gate.operations import Gate, run_gate

File = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV, xlsx, JSON Lines or JSON.")]


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


@command("dataset import")
def import_dataset(
    client: Client,
    name: str,
    file: File,
    replace: Annotated[
        bool, typer.Option("--replace", help="Leave out the cases that the file lacks.")
    ] = False,
    input_column: str | None = None,
    expected_column: str | None = None,
    sheet: Annotated[str | None, typer.Option(help="Which sheet, if several have cases.")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="Such as cp1252, if it is not UTF-8 or UTF-16.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add a file's cases to a dataset, as its next version. The dataset is made if it is new."""
    files.check_size(file.stat().st_size)
    options = _given(
        input_column=input_column, expected_column=expected_column, sheet=sheet, encoding=encoding
    )
    content = base64.b64encode(file.read_bytes()).decode()
    saved = client.call(files.import_dataset, name=name, base64=content, replace=replace, **options)
    print_answer(saved, show_saved, as_json=as_json)


@command("dataset export")
def export_dataset(
    client: Client,
    name: str,
    version: Annotated[int | None, typer.Option(help="By default, the latest.")] = None,
    format: Annotated[str, typer.Option(help="jsonl, json or csv.")] = "jsonl",
) -> None:
    """Print a dataset's cases, as JSON Lines of {id, input, expected, …} by default."""
    sys.stdout.buffer.write(
        client.call(files.export_dataset, name=name, version=version, format=format)["text"].encode()
    )


@command("experiment export")
def export_experiment(
    client: Client, id: str, format: Annotated[str, typer.Option(help="jsonl or csv.")] = "jsonl"
) -> None:
    """Print every cell of an experiment, with its answer, scores and reasons."""
    sys.stdout.buffer.write(client.call(export_results, id=id, format=format)["text"].encode())


def _await(client: Client, id: str, timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while (left := deadline - time.monotonic()) > 0:
        experiment = client.call(get_experiment, id=id, wait_s=min(left, 5))
        if experiment["status"] != "running":
            return
        id = experiment["id"]
        if sys.stderr.isatty():
            print("{done_cells} of {cells} cells".format(**experiment), end="\r", file=sys.stderr)


@command("experiment run")
def run_experiment(
    client: Client,
    dataset: str,
    scorer: Annotated[list[str], typer.Option(help="A scorer's name, or name@version. Repeat it for more.")],
    model: Annotated[list[str] | None, typer.Option(help="provider/model. Repeat it to compare.")] = None,
    prompt_file: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="A system prompt. Repeat it to compare."),
    ] = None,
    url: Annotated[list[str] | None, typer.Option(help="An agent's URL. Repeat it to compare.")] = None,
    name: Annotated[str | None, typer.Option(help="By default, the dataset's.")] = None,
    repetitions: int = 1,
    concurrency: int = 8,
    cache: Annotated[bool, typer.Option("--cache", help="Reuse model replies from earlier runs.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run every prompt on every model, and every agent, on a dataset. It waits, and prints the results."""
    paths: Sequence[Path | None] = prompt_file or (None,)
    models: Sequence[str | None] = model or (None,)
    variants: list[dict[str, Any]] = [
        _given(
            model=one,
            prompt=path and read_text(path),
            name=" on ".join(filter(None, [str(path or "")[-50:], one])),
        )
        for path in paths
        for one in models
        if path or one or not url
    ]
    variants += [{"url": one} for one in url or ()]
    options = _given(name=name, repetitions=repetitions, concurrency=concurrency, cache=cache)
    id = client.call(start_experiment, dataset=dataset, scorers=scorer, variants=variants, **options)["id"]
    _await(client, id, float("inf"))
    print_answer(client.call(get_experiment_results, id=id), show_results, as_json=as_json)


@command("gate")
def gate(
    client: Client,
    experiment: Annotated[str, typer.Argument(help="Its id, or a name for the latest of that name.")],
    fail_under: Annotated[
        list[str] | None, typer.Option(help="The least mean, from 0 to 1; or SCORER=MEAN for one scorer.")
    ] = None,
    no_regression: Annotated[
        bool, typer.Option("--no-regression", help="Compare with the baseline.")
    ] = False,
    tolerance: Annotated[
        float | None, typer.Option(help="How far a mean may fall by chance. Default: 0.05.")
    ] = None,
    variant: str | None = None,
    scorer: Annotated[list[str] | None, typer.Option(help="Check only these scorers.")] = None,
    baseline: Annotated[str | None, typer.Option(help="The baseline's name. Default: main.")] = None,
    pin: Annotated[
        bool, typer.Option("--pin", help="If it passes and no mean fell, make it the baseline.")
    ] = False,
    markdown: Annotated[Path | None, typer.Option(help="A file to add a Markdown summary to.")] = None,
    junit: Annotated[Path | None, typer.Option(help="A file to write JUnit XML to.")] = None,
    wait: Annotated[float, typer.Option(help="Seconds to wait for the experiment to end.")] = 600,
    as_json: AsJson = False,
) -> None:
    """Check an experiment. It exits 0 if it passed, 1 if quality is too low, and 2 if it cannot tell."""
    from superwitness_evals.gate.reports import EXIT_CODES, as_lines, write_reports

    floors = {name: least for name, _, least in (text.rpartition("=") for text in fail_under or ())}
    options = _given(
        fail_under=floors.pop("", None),
        tolerance=tolerance,
        variant=variant,
        scorers=scorer,
        baseline=baseline,
    )
    try:
        _await(client, experiment, wait)
        answer = client.call(
            run_gate, id=experiment, floors=floors, no_regression=no_regression, pin=pin, **options
        )
        result, address = msgspec.convert(answer, Gate), client.host.settings.url
        write_reports(result, address and f"{address}/experiments/{result.experiment}", markdown, junit)
    except (SuperWitnessError, OSError) as error:
        # Other commands exit 1 here, which a pipeline would take for a regression.
        print(f"superwitness: {error}", file=sys.stderr)
        raise typer.Exit(EXIT_CODES["fault"]) from None
    print_answer(answer, lambda _: as_lines(result), as_json=as_json)
    raise typer.Exit(EXIT_CODES[result.outcome])


COMMANDS = [import_dataset, export_dataset, run_experiment, export_experiment, gate]
