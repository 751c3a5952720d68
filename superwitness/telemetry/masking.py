"""Masks secrets on the ingest path, before any engine sees them."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import re2

from superwitness.telemetry.pseudonyms import ID_ATTRIBUTE, pseudonym
from superwitness.telemetry.records import (
    ATTEMPT_ID,
    KEY_AGENT,
    KEY_PROJECT,
    MASKED,
    RUN_ID,
    Attributes,
    Log,
    Span,
    Telemetry,
)
from superwitness.telemetry.secrets import WELL_KNOWN_SECRETS
from superwitness.telemetry.settings import privacy_of
from superwitness.text import read_json, write_json

if TYPE_CHECKING:
    from superwitness.host import Host

REDACTED = "[redacted:"
"""What each replacement starts with."""
# An anchor, or else what could be mistaken for one: quoted text, an escape or a class.
_ANCHORS = re.compile(
    r"(?P<anchor>\\[bBAz]|[$^])|\\Q.*?(?:\\E|$)|\\[pP]\{.*?\}|\\.|\[\^?\]?(?:\[:.*?:\]|\\.|[^\]])*\]"
)
# Messages, a tool's arguments within them, and JSON within an argument.
_JSON_DEPTH = 3
_ESCAPES = (rb"\"", b'"'), (rb"\/", b"/"), (rb"\n", b"\n"), (rb"\r", b"\r"), (rb"\t", b"\t")
_CODE_POINTS = re.compile(rb"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*")


class Redactor:
    """Removes what must not be stored. It runs in ingest workers, on every batch, by every way in.

    If it raises, the batch is refused rather than stored unmasked.
    """

    def redact(self, telemetry: Telemetry) -> None:
        """Change the records in place."""


class _Masker(Redactor):
    """Applies `mask` to every text of the records in which one of the patterns may match, and marks them."""

    _spared: Collection[str] = ()
    """Attributes whose values stay."""
    pseudonym: Callable[[str], str] | None = None
    """What takes the place of a user's or a session's id that would be masked."""

    def __init__(self, patterns: Iterable[str]) -> None:
        # In MessagePack a text has neighbours, which would upset anchors.
        loose = (_ANCHORS.sub(lambda match: "(?:)" if match["anchor"] else match[0], one) for one in patterns)
        self._any = re2.compile("|".join(f"(?:{pattern})" for pattern in loose).encode())

    def mask(self, text: str) -> str:
        raise NotImplementedError

    def redact(self, telemetry: Telemetry) -> None:
        # MessagePack holds strings verbatim, so one scan of it clears a whole batch, then a whole record.
        records: Sequence[Span | Log] = [*telemetry.spans, *telemetry.logs]
        if self._suspect(records):
            for record in [record for record in records if self._suspect(record)]:
                self._mask_record(record)

    def _suspect(self, value: object) -> bool:
        return self._may_match(msgspec.msgpack.encode(value))

    def _may_match(self, data: bytes) -> bool:
        return self._any.search(data) is not None

    def _mask_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, bytes):
            return self.mask(value.decode("latin-1")).encode("latin-1", "replace")
        if isinstance(value, list):
            return [self._mask_value(item) for item in value]
        if isinstance(value, dict):
            return {
                self.mask(key): item if key in self._spared else self._mask_value(item)
                for key, item in value.items()
            }
        return value

    def _mask_record(self, record: Span | Log) -> None:
        places: list[str] = []

        def fields(owner: object, *names: str) -> None:
            for name in names:
                if (masked := self._mask_value(getattr(owner, name))) != getattr(owner, name):
                    setattr(owner, name, masked)
                    places.append(name)

        def attributes(found: Attributes, prefix: str = "") -> None:
            masked = self._mask_value(found)
            for key in filter(ID_ATTRIBUTE.search, found.keys() & masked.keys()):
                if self.pseudonym and isinstance(found[key], str) and masked[key] != found[key]:
                    masked[key] = self.pseudonym(found[key])
            changed = [key for key, new in masked.items() if repr(found.get(key)) != repr(new)]
            if changed:
                found.clear()
                found.update(masked)
                places.extend(prefix + key for key in changed)

        attributes(record.attributes)
        attributes(record.resource.attributes, "resource: ")
        attributes(record.resource.scope_attributes, "scope: ")
        fields(record.resource, "scope", "scope_version", "schema_url", "scope_schema_url")
        if isinstance(record, Log):
            fields(record, "body", "event_name")
        else:
            fields(record, "name", "status_message", "trace_state")
            for event in record.events:
                fields(event, "name")
                attributes(event.attributes, f"event {event.name}: ")
            for link in record.links:
                attributes(link.attributes, "link: ")
        if places:
            earlier = record.attributes.get(MASKED)
            record.attributes[MASKED] = [*(earlier if isinstance(earlier, list) else []), *places]


class WellKnownSecrets(_Masker):
    """Replaces each with `[redacted:<its format>]`, and leaves every other byte of the text as it was."""

    def __init__(self) -> None:
        super().__init__(WELL_KNOWN_SECRETS.values())
        self._rules = [(name, re2.compile(pattern.encode())) for name, pattern in WELL_KNOWN_SECRETS.items()]

    def mask(self, text: str) -> str:
        data = text.encode()
        if not self._any.search(data):
            return text
        for name, pattern in self._rules:
            data = pattern.sub(lambda match, name=name: _replacement(match, name), data)
        return data.decode()


class OperatorPatterns(_Masker):
    """Replaces each match with `[redacted:custom]`.

    Most content is JSON within a string. Its values are matched one by one, so that a pattern such as
    `token=\\S+` cannot eat a closing quote, and escapes such as `\\u00e9` do not hide a match.
    """

    # A pattern for long numbers would otherwise give many runs one name.
    _spared = (RUN_ID, ATTEMPT_ID, KEY_PROJECT, KEY_AGENT)

    def __init__(self, patterns: Sequence[str]) -> None:
        super().__init__(patterns)
        self._pattern = re2.compile("|".join(f"(?:{pattern})" for pattern in patterns))

    def _may_match(self, data: bytes) -> bool:
        for _ in range(_JSON_DEPTH):
            if super()._may_match(data):
                return True
            if b"\\" not in data:
                return False
            data = _unescaped(data)
        return super()._may_match(data)

    def mask(self, text: str) -> str:
        if not self._may_match(text.encode()):
            return text
        if text.lstrip()[:1] in ("[", "{"):
            with suppress(ValueError, RecursionError):
                value = read_json(text)
                if (masked := self._mask_json(value)) != value:
                    text = write_json(masked).decode()
        # In JSON, what matches still is a key together with its value.
        return str(self._pattern.sub(f"{REDACTED}custom]", text))

    def _mask_json(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._mask_json(item) for item in value]
        if isinstance(value, dict):
            return {self.mask(key): self._mask_json(item) for key, item in value.items()}
        if value is None or isinstance(value, bool):
            return value
        return value if (masked := self.mask(str(value))) == str(value) else masked


def _unescaped(data: bytes) -> bytes:
    """One level of JSON's escapes undone, wherever they are, which is far quicker than parsing."""
    # UTF-8 has no such byte, so it can stand for a backslash that is no escape.
    data = data.replace(b"\\\\", b"\xff")
    for escape, character in _ESCAPES:
        data = data.replace(escape, character)
    data = _CODE_POINTS.sub(lambda match: read_json(f'"{match[0].decode()}"').encode(), data)
    return data.replace(b"\xff", b"\\")


def built_in_redactors(host: "Host") -> Sequence[Redactor]:
    settings = host.shared(privacy_of)
    maskers: list[_Masker] = [] if settings.content == "raw" else [WellKnownSecrets()]
    if settings.mask_patterns:
        maskers.append(OperatorPatterns(settings.mask_patterns))
    for masker in maskers:
        masker.pseudonym = partial(pseudonym, host)
    return maskers


def _replacement(match: Any, name: str) -> bytes:
    text, start = match.string, match.start()
    context: bytes = next((group for group in match.groups() if group), b"")
    before = text[max(0, start - 6) : start]
    # Inside a longer word ("task-…", base64) it is no key, unless the word is an escape such as \n or %20.
    escaped = before[-2:-1] == b"\\" or before[-3:-2] == b"%" or before[:2] == b"\\u"
    if not context and before[-1:].isalnum() and match[0][:1].isalnum() and not escaped:
        return bytes(match[0])
    return context + f"{REDACTED}{name}]".encode() + (b"@" if name == "url-password" else b"")
