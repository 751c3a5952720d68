"""Runs, findings and totals as a person reads them in a terminal."""

from typing import Any

from superwitness.cli.render import dollars, more, plain, table, verdict_words


def show_runs(answer: dict[str, Any]) -> Any:
    from rich.console import Group

    rows = [
        (
            run["ref"],
            (run["started_at"] or "-")[:16].replace("T", " "),
            run["status"],
            dollars(run["usage"]["usd"]),
            verdict_words(run["latest_verdict"]),
            "{field}: {before}{text}{after}".format(**run["match"])
            if run["match"]
            else (run["title"] or "")[:60],
        )
        for run in answer["runs"]
    ]
    if not rows:
        return "No runs match."
    headers = (
        "Run",
        "Started (UTC)",
        "Status",
        "Cost",
        "Verdict",
        "Match" if any(run["match"] for run in answer["runs"]) else "Title",
    )
    return Group(table(headers, rows, whole=headers[:4]), *more(answer))


def _counts(usage: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        ("Calls", "{model_calls} model ({failed_model_calls} failed), {tool_calls} tool".format(**usage)),
        ("Tokens", f"{plain(usage['input_tokens'])} in, {plain(usage['output_tokens'])} out"),
    ]


def show_run(document: dict[str, Any]) -> Any:
    run, usage = document["run"], document["usage"]
    down = [
        f"{name} is {status}"
        for name, status in document["sources"].items()
        if status not in ("ok", "not_found")
    ]
    facts = [
        *(
            (name.replace("_at", "").capitalize(), run[name])
            for name in ("ref", "title", "state", "agent", "started_at", "ended_at")
        ),
        ("Config", ", ".join(f"{name}={value}" for name, value in document["config"].items()) or None),
        *(_counts(usage) if any(usage.values()) else ()),
        ("Cost", f"{plain(dollars(usage['usd']))} ({document['cost']['status']})"),
        *((name.capitalize(), document[name]) for name in ("input", "output", "error") if document[name]),
        *(("Finding", finding["message"]) for finding in document["findings"]),
        *(
            ("Verdict", f"{verdict_words(v)} on {v['standard']} by {v['judge']} ({v['id']})")
            for v in document["verdicts"]
        ),
        *(("Note", words) for words in [*(notice["message"] for notice in document["notices"]), *down]),
    ]
    return table(("", ""), facts)


def show_findings(answer: dict[str, Any]) -> Any:
    from rich.console import Group

    if not answer["findings"]:
        return "No findings match."
    rows = [(f["ref"], f["severity"], f["kind"], f["message"]) for f in answer["findings"]]
    headers = "Run", "Severity", "Kind", "Finding"
    return Group(table(headers, rows, whole=headers[:3]), *more(answer))


def show_breakdown(answer: dict[str, Any]) -> Any:
    from rich.console import Group

    rows = [
        (
            *(group[name] for name in ("name", "count", "failed")),
            group["mean_ms"] and round(group["mean_ms"]),
            *(group[name] for name in ("input_tokens", "output_tokens")),
            dollars(group["usd"]),
            group["unpriced_calls"],
        )
        for group in answer["groups"]
    ]
    headers = "Name", "Count", "Failed", "Mean ms", "Tokens in", "Tokens out", "Cost", "Unpriced calls"
    return Group(table(headers, rows), *more(answer)) if rows else "No runs match."
