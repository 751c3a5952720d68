"""How much two texts have in common, from 0 to 1. In scripts without spaces, each character is a token."""

import html
import math
import operator
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
"""For a character class: Thai and Lao, Myanmar, Khmer, kana, and Han."""
_UNSPACED = re.compile(f"([{UNSPACED}])")
# The rules of NIST's mteval-v13a, which sacrebleu applies by default.
_13A = [
    (re.compile(r"([!-&(-+/:-@\[-`{-~])"), r" \1 "),
    (re.compile(r"([^0-9])([.,])"), r"\1 \2 "),
    (re.compile(r"([.,])([^0-9])"), r" \1 \2"),
    (re.compile(r"([0-9])-"), r"\1 - "),
]


def words(text: str) -> list[str]:
    """Lower-case runs of letters, digits and their marks. On ASCII text they are rouge-score's tokens."""
    text = unicodedata.normalize("NFC", text.lower())
    signs = {ord(each): " " for each in set(text) if unicodedata.category(each)[0] not in "LMN"}
    return _UNSPACED.sub(r" \1 ", text.translate(signs)).split()


def _tokens_13a(text: str) -> list[str]:
    text = text.rstrip().replace("<skipped>", "").replace("-\n", "")
    for entity in ("&quot;", "&amp;", "&lt;", "&gt;"):
        text = text.replace(entity, html.unescape(entity))
    text = f" {text} "
    for pattern, replacement in _13A:
        text = pattern.sub(replacement, text)
    return _UNSPACED.sub(r" \1 ", text).split()


def _grams(tokens: Sequence[str], order: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(tokens[start:] for start in range(order)), strict=False))


def cosine(one: Sequence[float], other: Sequence[float]) -> float:
    """Of two vectors of length 1."""
    return float(sum(map(operator.mul, one, other)))


def jaccard(answer: str, expected: str) -> float:
    one, other = set(words(answer)), set(words(expected))
    return len(one & other) / len(one | other) if one or other else float(answer.strip() == expected.strip())


def bleu(answer: str, expected: str) -> float:
    """Sentence BLEU (Papineni et al. 2002) with effective order and smoothing 3 of Chen and Cherry (2014)."""
    made, wanted = _tokens_13a(answer), _tokens_13a(expected)
    logs, misses = [], 0
    for order in range(1, min(4, len(made)) + 1):
        shared = (_grams(made, order) & _grams(wanted, order)).total()
        if not shared and order == 1:
            return 0.0
        misses += not shared
        logs.append(math.log((shared or 0.5**misses) / (len(made) - order + 1)))
    return math.exp(min(0, 1 - len(wanted) / len(made)) + sum(logs) / len(logs)) if logs else 0.0


def _common_length(one: Sequence[str], other: Sequence[str]) -> int:
    """The longest common subsequence, a row of the table to an integer (Hyyrö 2004)."""
    one, other = sorted((one, other), key=len)
    places: defaultdict[str, int] = defaultdict(int)
    for place, token in enumerate(one):
        places[token] |= 1 << place
    row = full = (1 << len(one)) - 1
    for token in other:
        if matched := row & places.get(token, 0):
            row = ((row + matched) | (row - matched)) & full
    return len(one) - row.bit_count()


def rouge(answer: str, expected: str, variant: str = "L") -> float:
    """The F1 of ROUGE-1, ROUGE-2 or ROUGE-L (Lin 2004), without stemming."""
    made, wanted = words(answer), words(expected)
    if variant == "L":
        shared, total = _common_length(made, wanted), len(made) + len(wanted)
    else:
        one, other = _grams(made, int(variant)), _grams(wanted, int(variant))
        shared, total = (one & other).total(), one.total() + other.total()
    return 2 * shared / total if shared else 0.0
