"""Marks text as data in a prompt."""

from superwitness.plugin.text import short_hash


def fenced(label: str, text: str) -> str:
    """The tags carry the text's own hash, which the text cannot hold, so it cannot close its fence."""
    tag = f"{label}-{short_hash(text)}"
    return f"<{tag}>\n{text}\n</{tag}>"
