"""Cuts text into the terms that are indexed and looked up, alike for both databases.

A term is a word without case or accents. `get_user_details` also gives `get_user` and `user_details`, so
an identifier is found whole or by any run of its parts. Scripts without spaces give overlapping pairs
of characters.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from superwitness.errors import Refusal
from superwitness.text import read_json

MAX_TERMS = 64
_MAX_WORD = 64
_JOINERS = "_-./@:'"
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, which has spaces but joins particles to its words.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U000323af"
)
_STRETCH = re.compile(f"([{_UNSPACED}]+)")
_JOINS = re.compile(f"[{re.escape(_JOINERS)}]+")
_ESCAPES = re.compile(r"(?:\\+u[0-9a-fA-F]{4})+")
_BACKSLASHES = re.compile(r"\\+")
_ASCII = bytes(
    byte if byte > 127 else ord(chr(byte).lower()) if chr(byte).isalnum() or chr(byte) in _JOINERS else 32
    for byte in range(256)
)
_ONE_JOINER = bytes.maketrans(_JOINERS.encode(), b"_" * len(_JOINERS))
# Each byte as a space, `a` for other ASCII, or `!`.
_SHAPE = b"a" * 32 + b" " + b"a" * 95 + b"!" * 128
_SPACE = ord(" ")


def _fold_character(code: int) -> str:
    character = chr(code)
    if 0x300 <= code <= 0x36F or 0x591 <= code <= 0x5BD or 0x64B <= code <= 0x652 or 0xFE00 <= code <= 0xFE0F:
        return ""  # Accents, the optional vowels of Hebrew and Arabic, and variation selectors.
    category = unicodedata.category(character)
    if category[0] in "LMN" or character in _JOINERS:
        return character
    return "'" if character == "\u2019" else f" {character} " if category == "So" else " "


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return self.setdefault(code, _fold_character(code))


_FOLDING = _Folding()


def fold(text: str) -> str:
    """Without case, accents, width or punctuation other than what joins an identifier."""
    if text.isascii():
        return text.encode().translate(_ASCII).decode()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).casefold().translate(_FOLDING))


def unescaped(text: str) -> str:
    """Without the escapes that would hide a word in JSON."""
    if "\\" not in text:
        return text
    if "\\u" in text:
        text = _ESCAPES.sub(lambda match: read_json('"' + _BACKSLASHES.sub(r"\\", match[0]) + '"'), text)
    if text[0] in '{["':
        text = text.replace("\\\\", "\0")
        text = text.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r").replace('\\"', '"')
        return text.replace("\0", "\\")
    return text


class _Chain(NamedTuple):
    """Parts that stand next to each other: of an identifier, or the characters of unspaced text."""

    parts: list[str]
    joiner: str

    def pairs(self) -> list[str]:
        return [one + self.joiner + other for one, other in pairwise(self.parts)]


def _chains(text: str) -> list[_Chain]:
    chains = []
    for token in fold(text).split():
        for index, stretch in enumerate((token,) if token.isascii() else _STRETCH.split(token)):
            parts = (
                list(stretch) if index % 2 else [part[:_MAX_WORD] for part in _JOINS.split(stretch) if part]
            )
            if parts:
                chains.append(_Chain(parts, "" if index % 2 else "_"))
    return chains


def _expand(token: bytes) -> bytes:
    terms: list[str] = []
    for chain in _chains(token.decode(errors="replace")):
        # One unspaced character is looked up as the prefix of a pair, so only the last needs a term.
        terms += (chain.parts if chain.joiner else chain.parts[-1:]) + chain.pairs()
    return " ".join(terms).encode()


_expand_short = lru_cache(2**14)(_expand)


def _sort_tokens(spaced: bytes) -> tuple[bytes, set[bytes]]:
    """The short ASCII tokens as one text, and each of the others."""
    shape = spaced.translate(_SHAPE).replace(b"a" * (_MAX_WORD + 1), b"!" * (_MAX_WORD + 1)) + b" "
    plain, others, end = [], set(), 0
    while (inside := shape.find(b"!", end)) >= 0:
        start = shape.rfind(b" ", 0, inside) + 1
        plain.append(spaced[end:start])
        end = shape.find(b" ", inside)
        others.add(spaced[start:end])
    return b"".join([*plain, spaced[end:]]), others


def terms_of(text: bytes) -> bytes:
    """The terms with spaces between them, some more than once.

    It gives what `_expand` would, but short ASCII tokens, which are most of all text, never reach Python
    code one by one.
    """
    plain, others = _sort_tokens(text.translate(_ASCII))
    expanded = [_expand(token) if len(token) > _MAX_WORD else _expand_short(token) for token in others]
    stretches = [*filter(None, plain.translate(_ONE_JOINER).split(b"_"))]
    pairs = [
        left.rpartition(b" ")[2] + b"_" + right.partition(b" ")[0]
        for left, right in pairwise(stretches)
        if left[-1] != _SPACE != right[0]
    ]
    return b" ".join(expanded + pairs + stretches)


class Term(NamedTuple):
    text: str
    is_prefix: bool


def query_terms(query: str) -> list[Term]:
    """The terms that a run must all have. They hold no ASCII but letters, digits and `_`."""
    terms: list[Term] = []
    for word in query.split():
        chains = _chains(word)
        for chain in chains:
            lone_character = not chain.joiner and len(chain.parts) == 1
            terms += [Term(text, lone_character) for text in chain.pairs() or chain.parts]
        if chains and word.endswith("*"):
            terms[-1] = Term(terms[-1].text, True)
    terms = list(dict.fromkeys(terms))
    if not terms:
        raise Refusal(400, "invalid_q", "q has no word to search for; punctuation is not indexed")
    if len(terms) > MAX_TERMS:
        raise Refusal(400, "invalid_q", f"q has more than {MAX_TERMS} words; search for part of it")
    return terms


def query_patterns(query: str) -> list[re.Pattern[str]]:
    """What to look for in folded text: the whole query as a phrase, then each word, the longest first."""
    words = []
    for word in query.split():
        chains = _chains(word)
        for chain in chains:
            body = (r"[\W_]*" if chain.joiner else "").join(map(re.escape, chain.parts))
            is_open = (word.endswith("*") and chain is chains[-1]) or len(chain.parts[-1]) == _MAX_WORD
            # The look-behind comes after the first character, which lets the search skip ahead to it.
            first = re.escape(chain.parts[0][0])
            start = f"{first}(?<![a-z0-9].){body.removeprefix(first)}" if chain.parts[0].isascii() else body
            words.append(start + ("" if is_open or not chain.parts[-1].isascii() else "(?![a-z0-9])"))
    phrase = [r"[\W_]*".join(words)] if len(words) > 1 else []
    return [re.compile(pattern) for pattern in (*phrase, *sorted(words, key=len, reverse=True))]
