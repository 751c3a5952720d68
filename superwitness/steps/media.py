"""Images and files that are embedded in a run's text as base64."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from superwitness.text import short_hash

# Providers' APIs carry bare base64, which is known by how each format begins.
_OPENINGS = {
    "iVBORw0KGg": "image/png",
    "/9j/": "image/jpeg",
    "R0lGOD": "image/gif",
    "UklGR": "image/webp",
    "JVBERi0": "application/pdf",
}
_MIN_CHARS = 32
_PAYLOAD = re.compile(rf"[A-Za-z0-9+/]{{{_MIN_CHARS},}}={{0,2}}")
_DATA_URL = re.compile(r"data:([\w.+-]{1,40}/[\w.+-]{1,80})(?:;[\w.=-]{1,40})?;base64,")
_SIGNS = (";base64,", *_OPENINGS)
_START = re.compile("|".join([_DATA_URL.pattern, *(f'"(?={opening})' for opening in _OPENINGS)]))


class Embedded(NamedTuple):
    start: int
    end: int
    mime: str
    base64: str

    @property
    def id(self) -> str:
        return short_hash(self.base64, 32)


def _may_hold_media(text: str) -> bool:
    return len(text) >= _MIN_CHARS and any(map(text.__contains__, _SIGNS))


def find_media(text: str) -> Iterator[Embedded]:
    """`data:` URLs anywhere in the text, and JSON strings that hold an image."""
    if not _may_hold_media(text):
        return
    position = 0
    while start := _START.search(text, position):
        position = start.end()
        if payload := _PAYLOAD.match(text, position):
            known = (mime for opening, mime in _OPENINGS.items() if text.startswith(opening, position))
            yield Embedded(
                start.start() if start[1] else position, payload.end(), next(known, start[1]), payload[0]
            )
            position = payload.end()


def split_media(text: str) -> Iterator[str | Embedded]:
    position = 0
    for media in find_media(text):
        if media.start > position:
            yield text[position : media.start]
        yield media
        position = media.end
    if position < len(text):
        yield text[position:]


def without_media(text: str) -> str:
    """Each medium becomes its type and a hash, so texts that differ only in an image still differ."""
    if not _may_hold_media(text):
        return text
    return "".join(p if isinstance(p, str) else f"[{p.mime} {p.id[:12]}]" for p in split_media(text))


class Link(NamedTuple):
    url: str
    mime: str


class MediaLinks:
    """Swaps media for their addresses. A text that a run repeats is searched once."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._split: dict[str, list[str | Link]] = {}

    def split(self, text: str) -> list[str | Link]:
        if text not in self._split:
            self._split[text] = [
                piece if isinstance(piece, str) else Link(self._prefix + piece.id, piece.mime)
                for piece in split_media(text)
            ]
        return self._split[text]

    def replace(self, text: str) -> str:
        return "".join(piece if isinstance(piece, str) else piece.url for piece in self.split(text))

    def within(self, value: Any) -> Any:
        """A JSON value with the media in its strings replaced."""
        if isinstance(value, dict):
            return {key: self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.within(item) for item in value]
        return self.replace(value) if isinstance(value, str) else value
