"""Finds the topics of the newest runs. It runs in a worker, which keeps NumPy out of the server."""

import random
from collections import Counter

import numpy as np
import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.reading import runs
from superwitness_monitor.signals.sightings import IS_WATCHED
from superwitness_monitor.topics.clustering import OTHER, assign, centres_of, lay_out
from superwitness_monitor.topics.model import MAX_RUNS, MIN_RUNS, Found
from superwitness_monitor.topics.terms import Floats, keywords, proper_names, terms_of, unit, word_vectors
from superwitness_providers.public import ModelError, embed, embedding_model

MAX_FITTED = 2000
MAX_EMBEDDED = 10_000
_KEYWORDS = 8


def _requests(host: Host, most: int) -> dict[int, str]:
    """A later turn, such as "yes, please", is about what its session began with."""
    query = sa.select(runs.c.id, runs.c.scope_id, runs.c.session_id, runs.c.input)
    query = query.where(IS_WATCHED, runs.c.input.is_not(None), runs.c.erased.is_distinct_from("forgotten"))
    with host.db.read() as connection:
        rows = connection.execute(query.order_by(runs.c.sort_at.desc()).limit(most)).all()
    openings = {(row.scope_id, row.session_id): row.input for row in rows}
    return {row.id: openings[row.scope_id, row.session_id] if row.session_id else row.input for row in rows}


def _vectors(
    host: Host, texts: list[str], terms: list[dict[str, str]], names: set[str]
) -> tuple[Floats, str, str | None]:
    note = None
    if model := embedding_model(host):
        try:
            vectors = np.array(embed(host, texts), np.float64)
        except ModelError as error:
            note = f"Word statistics were used, because {model} failed: {error.message}"
        else:
            # Embeddings of one agent's requests share a direction, which says nothing of their topics.
            return unit(vectors - vectors.mean(axis=0) * (len(texts) > 1)), model, None
    return word_vectors(terms, names, min(MAX_FITTED, len(texts))), "words", note


def find_topics(host: Host) -> Found:
    requests = _requests(host, MAX_EMBEDDED if embedding_model(host) else MAX_RUNS)
    if len(requests) < MIN_RUNS:
        return Found({}, {}, "words", f"Topics need {MIN_RUNS} runs that show what was asked.")
    # A request that recurs word for word can be a topic alone, but must not crowd out the others.
    texts = sorted(text for text, count in Counter(requests.values()).items() for _ in range(min(count, 3)))
    random.Random(0).shuffle(texts)
    terms = [terms_of(text) for text in texts]
    names = proper_names(texts[:MAX_FITTED])
    vectors, method, note = _vectors(host, texts, terms, names)
    fitted = vectors[:MAX_FITTED]
    labels = assign(vectors, centres_of(fitted[np.linalg.norm(fitted, axis=1) > 0.5]))
    row_of = {text: row for row, text in enumerate(texts)}
    sizes = Counter(labels[row_of[text]] for text in requests.values())
    # What was asked only once is no topic, and its words should not name one.
    labels[np.isin(labels, [label for label, size in sizes.items() if size < 2])] = OTHER
    places, numbers = lay_out(vectors, labels).round(4).tolist(), labels.tolist()
    words = keywords(terms[: 5 * MAX_FITTED], numbers[: 5 * MAX_FITTED], names, _KEYWORDS)
    placed = {id: (numbers[row_of[text]], *places[row_of[text]]) for id, text in requests.items()}
    return Found(placed, {label: each for label, each in words.items() if label != OTHER}, method, note)
