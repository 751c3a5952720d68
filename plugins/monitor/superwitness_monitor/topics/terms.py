"""The words of requests, and vectors made from their statistics alone."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from superwitness_evals.public import UNSPACED, words

Floats = NDArray[np.float64]

NAME_WEIGHT = 0.4
"""Who asked, and about which city, says less of a topic than its rarity suggests."""
DIMENSIONS = 60
MAX_TERMS = 5000
_EMPTY_WORDS = """
a about after again all also am an and another any are aren as assist assistance at be because been before
being but by can cannot could couldn currently d did didn do does doesn doing don each ever every few for
from get give going got had hadn has hasn have haven having hello help her here hey hi him his hope hoping
how i if in instead into is isn it its just know let like ll look looking m make many may me might more most
much my need needs no not now of on one only or other our out over own please possible possibly re really
redacted s same she should shouldn since so some something still such sure t tell than thank thanks that the
their them then there these they this those to too under until up us ve very want wanted was wasn we were
weren what when where which while who why will with won wondering would wouldn yes yet you your
"""
_STOP = frozenset(_EMPTY_WORDS.split())
# Addresses and ids say who asked, not what; and they must not end up in a topic's name.
_PERSONAL = re.compile(r"\S*[@\d]\S*", re.ASCII)
_UNSPACED_RUN = re.compile(f"([{UNSPACED}]+)")
_MID_SENTENCE = re.compile(r"(?<=[\w,] )[^\W\d_]+")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ations?|ings?|e[ds]?|(?<!s)s)$")


@lru_cache(2**16)
def _stem(word: str) -> str:
    """Enough English to make one term of cancel, cancelled and cancellation."""
    return re.sub(r"([a-z])\1$", r"\1", _ENDING.sub("", word))


def terms_of(text: str) -> dict[str, str]:
    """Each term, with the word that it was written as. Scripts without spaces give pairs of characters."""
    found: dict[str, str] = {}
    for index, part in enumerate(_UNSPACED_RUN.split(text)):
        if index % 2:
            found |= {part[at : at + 2]: part[at : at + 2] for at in range(len(part) - 1)}
        else:
            found |= {
                _stem(word): word
                for word in words(_PERSONAL.sub(" ", part))
                if word not in _STOP and 1 < len(word) <= 20
            }
    return found


def proper_names(texts: Sequence[str]) -> set[str]:
    """Terms that are mostly written with a capital inside a sentence: people, places and codes."""
    capitals: Counter[str] = Counter()
    for text in texts:
        for word in _MID_SENTENCE.findall(text):
            capitals[_stem(word.lower())] += 1 if word[0].isupper() else -1
    return {term for term, lead in capitals.items() if lead > 0}


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return scaled


def word_vectors(texts: Sequence[dict[str, str]], names: set[str], fitted: int) -> Floats:
    """Latent semantic analysis of TF-IDF (Deerwester et al. 1990), learnt from the first `fitted` texts."""
    counts = Counter(term for text in texts[:fitted] for term in text)
    common = sorted(
        (term for term, count in counts.items() if count > 1), key=lambda term: (-counts[term], term)
    )
    columns = {term: at for at, term in enumerate(common[:MAX_TERMS] or sorted(counts)[:MAX_TERMS])}
    if not columns:
        return np.zeros((len(texts), 1))
    cells = [(row, columns[term]) for row, text in enumerate(texts) for term in text if term in columns]
    rows, terms = np.array(cells).T
    # The root of the usual weight, or the rare word in "refund my kettle" would outweigh the subject.
    weights = np.sqrt(np.log((1 + fitted) / np.array([counts[term] for term in columns])))[terms]
    weights *= np.array([NAME_WEIGHT if term in names else 1 for term in columns])[terms]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    matrix = sparse.csr_array((weights, (rows, terms)), shape=(len(texts), len(columns)))
    if min(fitted, len(columns)) <= DIMENSIONS + 1:
        return np.asarray(matrix.toarray())
    from scipy.sparse.linalg import svds

    axes: Floats = svds(matrix[:fitted], DIMENSIONS, rng=np.random.default_rng(0))[2]
    return unit(np.asarray(matrix @ axes.T))


def keywords(
    texts: Sequence[dict[str, str]], labels: Sequence[int], names: set[str], most: int
) -> dict[int, list[str]]:
    """For each label, the words that many of its texts have and few others do."""
    everywhere = Counter(term for text in texts for term in text)
    spellings = Counter(pair for text in texts for pair in text.items())
    spelt = {term: word for (term, word), _ in reversed(spellings.most_common())}
    rarity = {term: math.log((1 + len(texts)) / count) for term, count in everywhere.items()}
    found = {}
    for label, size in Counter(labels).items():
        own = Counter(term for text, its in zip(texts, labels, strict=True) if its == label for term in text)
        worth = {
            term: count**2 * rarity[term] * (NAME_WEIGHT**2 if term in names else 1)
            for term, count in own.items()
            if count > 1 or size == 1
        }
        found[label] = [
            spelt[term]
            for term in sorted(worth, key=lambda term: (-worth[term], -len(spelt[term]), term))[:most]
        ]
    return found
