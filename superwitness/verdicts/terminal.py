"""Verdicts and sinks as a person reads them in a terminal."""

from typing import Any

from superwitness.cli.render import more, table, verdict_words


def show_recorded(verdict: dict[str, Any]) -> str:
    return f"{verdict['id']} recorded"


def show_verdicts(answer: dict[str, Any]) -> Any:
    from rich.console import Group

    headers = "Verdict", "At (UTC)", "Standard", "Judge", "Basis", "Value", "Superseded by", "Comment"
    rows = [
        (
            each["id"],
            each["created_at"][:16].replace("T", " "),
            *(each[name] for name in ("standard", "judge", "basis")),
            verdict_words(each),
            each["superseded_by"],
            each["comment"] or each["reason"],
        )
        for each in answer["verdicts"]
    ]
    return Group(table(headers, rows, whole=headers[:2]), *more(answer)) if rows else "It has no verdicts."


def show_sinks(answer: dict[str, Any]) -> Any:
    headers = "Sink", "Waiting", "Lag (s)", "Next verdict", "Failures", "Last error", "Next try"
    rows = [list(sink.values()) for sink in answer["sinks"]]
    return table(headers, rows, whole=headers[:4]) if rows else "No sink is set up."


def show_replayed(sink: dict[str, Any]) -> str:
    return f"{sink['name']} has {sink['waiting']} to send"
