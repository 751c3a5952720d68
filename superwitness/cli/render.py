"""Answers as a person reads them in a terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

# Escape sequences in an agent's text must not reach the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(value: Any) -> str:
    if value is None:
        return "-"
    return _CONTROL.sub("\ufffd", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], *, whole: Sequence[str] = ()) -> Any:
    """Columns named in `whole`, such as ids to copy, are never wrapped or cut."""
    from rich.table import Table
    from rich.text import Text

    made = Table(box=None, pad_edge=False, show_header=any(headers), header_style="bold")
    for header in headers:
        made.add_column(header, no_wrap=header in whole, overflow="fold")
    for row in rows:
        made.add_row(*(Text(plain(cell)) for cell in row))
    return made


def more(answer: dict[str, Any]) -> list[str]:
    """The line that says how to get a list's next page, if it has one."""
    return [f"More: --cursor {answer['next_cursor']}"] if answer["next_cursor"] else []


def dollars(usd: float | None) -> str | None:
    if usd is None:
        return None
    if usd >= 1 or usd == 0:
        return f"${usd:,.2f}"
    return f"${usd:.4f}" if usd >= 1e-4 else "<$0.0001"


def verdict_words(verdict: dict[str, Any] | None) -> str | None:
    return plain(next(iter(verdict["value"].values()), None)) if verdict else None


def _show_any(answer: Any) -> Any:
    """A list of flat things is a table; anything else reads best as JSON."""
    lists = (
        [value for value in answer.values() if isinstance(value, list)] if isinstance(answer, dict) else []
    )
    if len(lists) == 1 and len(answer) == 1 and lists[0] and all(isinstance(item, dict) for item in lists[0]):
        headers = list(lists[0][0])
        if len(headers) <= 8:
            return table(headers, ([item.get(name) for name in headers] for item in lists[0]), whole=["id"])
    return json.dumps(answer, indent=2, ensure_ascii=False)


def print_answer(answer: Any, show: Callable[[Any], Any] | None = None, *, as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(answer, indent=2, ensure_ascii=sys.stdout.encoding != "utf-8"))
    elif isinstance(shown := (show or _show_any)(answer), str):
        print(plain(shown))
    else:
        from rich.console import Console

        console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
        with console.capture() as captured:
            console.print(shown)
        # Rich pads every line of a table to the width of its longest.
        print("\n".join(line.rstrip(" ") for line in captured.get().split("\n")), end="")
