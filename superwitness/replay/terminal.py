"""Replays, prompts, differences and sessions as a person reads them in a terminal."""

from collections.abc import Iterable, Iterator
from typing import Any

from superwitness.cli.render import dollars, more, plain, table, verdict_words
from superwitness.runs.terminal import show_runs
from superwitness.text import plural

Answer = dict[str, Any]


def _words(blocks: Iterable[Answer]) -> str:
    return "\n".join(
        f"[{block['name']} {block['url']}]"
        if block["url"]
        else f"{block['name']} {block['text']}".strip()
        + (f"… [{block['omitted']} more characters]" if block["omitted"] else "")
        for block in blocks
    )


def _line(label: str, text: str) -> str:
    return f"  {label}: " + text.replace("\n", "\n    ")


def _entry_lines(entry: Answer) -> Iterator[str]:
    usage = {name: "?" if count is None else count for name, count in (entry["usage"] or {}).items()}
    tokens = "{input_tokens} in, {output_tokens} out".format(**usage) if usage else None
    facts = f"[{entry['number'] or '-'}] {entry['kind']} {entry['name']}", tokens, dollars(entry["usd"])
    yield ", ".join(filter(None, facts))
    yield from (_line(said["role"], _words(said["blocks"])) for said in entry["input"])
    for block in entry["output"]:
        yield _line("reasoning" if block["type"] == "reasoning" else "says", _words([block]))
    for call in entry["calls"]:
        yield _line(f"calls {call['name']}", _words(call["arguments"]))
        if call["result"] is not None:
            yield _line("failed" if call["failed"] else "result", _words(call["result"]))
    if entry["error"] and not any(call["result"] for call in entry["calls"]):
        yield _line("error", entry["error"])
    yield from (_line("finding", finding["message"]) for finding in entry["findings"])


def _verdict_line(verdict: Answer) -> str:
    return f"Verdict: {verdict_words(verdict)} on {verdict['standard']} by {verdict['judge']}"


def show_entry(entry: Answer) -> str:
    return "\n".join(_entry_lines(entry))


def show_replay(replay: Answer) -> str:
    counts = plural(replay["total"], "entry", "entries"), plural(replay["problems"], "problem")
    lines = [f"{replay['ref']}: {replay['status']}, {', '.join(counts)}"]
    for entry in replay["entries"]:
        group = replay["groups"][entry["group"]]
        if group["first"] == entry["id"] and (group["task"] or group["attempt"]):
            lines.append(
                "== " + ", ".join(f"{key} {group[key]}" for key in ("task", "attempt") if group[key])
            )
        lines += _entry_lines(entry)
    lines += map(_verdict_line, replay["verdicts"])
    lines += [f"Note: {notice['message']}" for notice in replay["notices"]]
    return "\n".join(lines + more(replay))


def show_prompt(prompt: Answer) -> str:
    lines = [f"Step {prompt['number']}, sent to {prompt['model'] or 'an unknown model'}"]
    if prompt["previous"]:
        counts = "{kept} kept, {added} added, {edited} edited".format(**prompt)
        lines.append(f"Since step {prompt['previous_number']}: {counts}, {len(prompt['removed'])} removed")
    for message in prompt["messages"]:
        lines.append(_line(f"{message['role']} ({message['change']})", _words(message["blocks"])))
        lines += [_line("change", message["diff"])] if message["diff"] else []
    lines += [_line(f"{said['role']} (removed)", _words(said["blocks"])) for said in prompt["removed"]]
    lines += [_line(name, prompt[name]) for name in ("tools", "tools_diff") if prompt[name]]
    return "\n".join(lines)


def show_diff(diff: Answer) -> str:
    lines = [diff["summary"]]
    lines += [f"{name}: {left or '-'} -> {right or '-'}" for name, (left, right) in diff["config"].items()]
    for row in diff["rows"]:
        if row["state"] not in ("same", "reworded"):
            for sign, entry in (("-", row["left"]), ("+", row["right"])):
                lines += [f"{sign} {line}" for line in show_entry(entry).split("\n")] if entry else []
    return "\n".join(lines + more(diff))


def show_sessions(answer: Answer) -> Any:
    from rich.console import Group

    rows = [
        (
            one["id"],
            one["last_at"][:16].replace("T", " "),
            one["runs"],
            one["failed_runs"],
            dollars(one["usd"]),
            one["title"],
        )
        for one in answer["sessions"]
    ]
    headers = "Session", "Last run (UTC)", "Runs", "Failed", "Cost", "Title"
    return Group(table(headers, rows, whole=headers[:2]), *more(answer)) if rows else "No sessions."


def show_session(session: Answer) -> Any:
    from rich.console import Group
    from rich.text import Text

    current = [_verdict_line(one) for one in session["verdicts"] if not one["superseded_by"]]
    texts = [*map(show_replay, session["replays"]), *current]
    return Group(*(Text(plain(text)) for text in texts), show_runs(session))
