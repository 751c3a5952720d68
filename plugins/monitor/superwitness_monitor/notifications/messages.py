"""What a channel is sent."""

from html import escape
from typing import Any

from msgspec import structs

from superwitness.plugin import Host
from superwitness.plugin.text import clip, plural
from superwitness_monitor.signals.model import Signal

_HEADINGS = {"signal.opened": "New", "signal.reopened": "Reopened", "signal.recurred": "Still happening"}
_TEST = "This is a test from SuperWitness. Signals will arrive here."


def _inert(text: str) -> str:
    """Slack acts on `<!channel>` and `<url|label>`, and its imitators on a bare `@channel` too."""
    return escape(text, quote=False).replace("@", "@\u200b")


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": clip(_inert(text), 3000), "emoji": False}


def _slack(type: str, signal: Signal, url: str) -> dict[str, Any]:
    heading = f"{_HEADINGS[type]} ({signal.severity}): {signal.title}"
    facts = " · ".join(filter(None, [signal.scope, signal.agent, plural(signal.count, "occurrence")]))
    link = f"<{escape(url, quote=False)}|Open the signal>"
    return {
        "text": f"{_inert(heading)}\n{_inert(facts)}\n{link}",
        "unfurl_links": False,
        "blocks": [
            *({"type": "section", "text": _plain(text)} for text in (heading, signal.summary) if text),
            {"type": "context", "elements": [_plain(facts), {"type": "mrkdwn", "text": link}]},
        ],
    }


def message(host: Host, format: str, type: str, at: str, signal: Signal | None) -> dict[str, Any]:
    """With no signal, a test."""
    if signal is None:
        return (
            {"text": _TEST} if format == "slack" else {"type": type, "timestamp": at, "data": {"text": _TEST}}
        )
    url = host.settings.base_url + signal.page
    if format == "slack":
        return _slack(type, signal, url)
    return {"type": type, "timestamp": at, "data": structs.asdict(signal) | {"url": url}}
