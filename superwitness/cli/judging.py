"""Commands for judging by hand."""

import secrets
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from superwitness.cli.commands import command
from superwitness.cli.derived import AsJson, from_json
from superwitness.cli.render import print_answer
from superwitness.client import Client
from superwitness.runs.refs import ATTEMPT_ID
from superwitness.runs.unclaimed import with_source
from superwitness.verdicts.recording import record_verdict
from superwitness.verdicts.rubrics import RUBRIC_STANDARD, SUCCESS, create_rubric, get_rubric
from superwitness.verdicts.terminal import show_recorded


def _value(client: Client, standard: str, text: str) -> dict[str, Any]:
    """What the words mean on this standard's scale."""
    match = RUBRIC_STANDARD.fullmatch(standard)
    scale = (match and client.call(get_rubric, id=match[1], version=int(match[2]))["recognised_scale"]) or {}
    if scale.get("kind", "score") != "score":
        choices = {choice.lower(): choice for choice in scale.get("options") or scale.get("labels") or ()}
        return {scale["kind"]: text if text in choices.values() else choices.get(text.lower(), text)}
    low, high = scale.get("min", 0), scale.get("max", 1)
    try:
        if low <= float(text) <= high:
            return {"score": (float(text) - low) / (high - low)}
    except ValueError:
        if not scale:
            return {"decision": text}
    raise typer.BadParameter(f"{standard} takes a number from {low} to {high}")


@command("judge")
def judge(
    client: Client,
    ref: Annotated[str, typer.Argument(help="A run's ref, or an attempt's id.")],
    value: Annotated[str, typer.Argument(help="A decision such as pass or fail, a label, a score or text.")],
    standard: Annotated[str, typer.Option(help="What it is judged against.")] = SUCCESS,
    comment: str = "",
    supersedes: Annotated[str | None, typer.Option(help="Your earlier verdict that this replaces.")] = None,
    key: Annotated[str | None, typer.Option(help="An idempotency key, for scripts that may retry.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record a verdict on a run."""
    is_attempt = ATTEMPT_ID.fullmatch(ref)
    verdict = client.call(
        record_verdict,
        idempotency_key=key or secrets.token_hex(16),
        subject_kind="attempt" if is_attempt else "run",
        subject_ref=ref if is_attempt else with_source(ref),
        standard=standard,
        value=_value(client, standard, value),
        comment=comment,
        supersedes=supersedes,
    )
    print_answer(verdict, show_recorded, as_json=as_json)


@command("rubric-add")
def add_rubric(
    client: Client,
    id: Annotated[str, typer.Option()],
    name: Annotated[str, typer.Option()],
    scale: Annotated[
        str, typer.Option(help='JSON, such as {"kind": "decision", "options": ["pass", "fail"]}.')
    ],
    body_file: Annotated[
        Path, typer.Option(exists=True, dir_okay=False, help="The rubric's text, in UTF-8.")
    ],
    version: Annotated[int | None, typer.Option(help="By default, one above the latest.")] = None,
    created_by: Annotated[str | None, typer.Option(help="By default, the caller.")] = None,
) -> None:
    """Add a rubric, or a new version of one."""
    try:
        body = body_file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise typer.BadParameter(f"{body_file} is not UTF-8; save it as UTF-8") from None
    parsed = from_json("the scale", scale)
    rubric = client.call(
        create_rubric, id=id, version=version, name=name, scale=parsed, body=body, created_by=created_by
    )
    if rubric["recognised_scale"] is None:
        print(
            "warning: the scale is not one that is recognised, so any value will be accepted", file=sys.stderr
        )
    print(f"{rubric['standard']} recorded")
