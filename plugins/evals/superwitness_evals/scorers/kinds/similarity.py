"""Scorers that give the likeness of an answer to the expected one, as the mean over turns that have one."""

from statistics import fmean
from typing import Literal

from pydantic import Field

from superwitness.plugin import Host
from superwitness.plugin.upkeep import masked
from superwitness_evals.scorers import metrics
from superwitness_evals.scorers.model import C, Config, Scale, Score, ScorerKind, Scoring
from superwitness_providers.public import embed, embedding_model_name


class Likeness(ScorerKind[C]):
    def scale(self, config: C) -> Scale:
        return "score"

    def likeness(self, scoring: Scoring[C], answer: str, expected: str) -> float:
        raise NotImplementedError

    def score(self, scoring: Scoring[C]) -> Score | None:
        # An empty answer scores 0. Leaving it out would reward an agent for saying nothing.
        each = [
            self.likeness(scoring, answer, expected) if answer.strip() else 0
            for answer, expected in scoring.subject.references
            if expected.strip()
        ]
        return Score(min(1, max(0, fmean(each)))) if each else None


class Jaccard(Likeness[Config]):
    """The share of all their words that the answer and the expected one have in common."""

    name = "jaccard"

    def likeness(self, scoring: Scoring[Config], answer: str, expected: str) -> float:
        return metrics.jaccard(answer, expected)


class Bleu(Likeness[Config]):
    """Sentence BLEU against the expected answer, from 0 to 1."""

    name = "bleu"

    def likeness(self, scoring: Scoring[Config], answer: str, expected: str) -> float:
        return metrics.bleu(answer, expected)


class RougeConfig(Config):
    variant: Literal["L", "1", "2"] = Field("L", description="Longest common subsequence, words, or pairs.")


class Rouge(Likeness[RougeConfig]):
    """The F1 of ROUGE against the expected answer."""

    name = "rouge"
    config = RougeConfig

    def likeness(self, scoring: Scoring[RougeConfig], answer: str, expected: str) -> float:
        return metrics.rouge(answer, expected, scoring.config.variant)


class EmbeddingConfig(Config):
    model: str | None = Field(None, description="A provider's, or `fastembed/…` to run locally.")


class Embedding(Likeness[EmbeddingConfig]):
    """The cosine between the embeddings of the answer and the expected one."""

    name = "embedding"
    config = EmbeddingConfig
    calls_model = True

    def pin(self, host: Host, config: EmbeddingConfig) -> EmbeddingConfig:
        return EmbeddingConfig(model=embedding_model_name(host, config.model))

    def likeness(self, scoring: Scoring[EmbeddingConfig], answer: str, expected: str) -> float:
        one, other = embed(scoring.host, masked(scoring.host, [answer, expected]), scoring.config.model)
        return round(metrics.cosine(one, other), 6)
