"""Takes out of a message what differs between runs with one cause, which is also where secrets would be."""

import re
from functools import lru_cache

from superwitness.plugin.text import clip

GAP = "…"
_LABELLED = re.compile(
    r"(?i)((?:password|passwd|pwd|passphrase|secret|token|key|credentials?|authorization)"
    r"""["']?(?: is| was| ?[:=]) ?(?:(?:basic|bearer) )?)(?:"[^"]*"|'[^']*'|\S+)"""
)
_ADDRESS = re.compile(r"\b[a-z][a-z0-9+]{1,20}://\S+|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")
_OPAQUE = re.compile(r"[\w+/=-]{16,}")
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*(?:'|$)|"[^"]*(?:"|$)|`[^`]*`)|[{\[].*""")
_PATH = re.compile(r"(?<!\w)(?:[A-Za-z]:\\|~?\.{0,2}/)\S+")
_STATUS = (
    r"(?i:(?:http|status|code|error|returned|answered|failed):? [45]\d\d\b|^[45]\d\d\b)|\b[45]\d\d(?= [A-Z])"
)
_NUMBERED = re.compile(rf"({_STATUS})|(?<![\w.$#-])[\w.$#-]*\d(?:[\w.,:/-]*\w)?")
_COUNT = re.compile(r"(?<!\S)\d+(?= (?:times|tool calls)\b)")
_GAPS = re.compile(rf"{GAP}(?:[\s,.;:]*{GAP})+")
_NAMED_CALL = re.compile(r"(?:The tool|The call to) \S{1,120} (?=failed: )")


def _unless_words(match: re.Match[str]) -> str:
    """`RateLimitExceededError` and `update_reservation` stay."""
    return match[0] if re.fullmatch(r"(?:[A-Z]{0,5}[a-z]{1,15}(?:[_/-]|(?=[A-Z])|$)){1,6}", match[0]) else GAP


def without_secrets(text: str) -> str:
    """Text without what could be a credential that masking does not know, or a person's address."""
    return _OPAQUE.sub(_unless_words, _ADDRESS.sub(GAP, _LABELLED.sub(rf"\1{GAP}", text)))


@lru_cache(4096)
def generalised(message: str) -> str:
    """The message without its values: quoted text, JSON, paths, ids and numbers, but for HTTP statuses."""
    named = _NAMED_CALL.match(message)
    text = without_secrets(" ".join(message[named.end() if named else 0 :][:600].split()))
    text = _COUNT.sub(lambda match: "several" if match.start() else "Several", text)
    text = _NUMBERED.sub(lambda match: match[1] or GAP, _PATH.sub(GAP, _QUOTED.sub(GAP, text)))
    return clip((named[0] if named else "") + _GAPS.sub(GAP, text).rstrip(". "), 200)
