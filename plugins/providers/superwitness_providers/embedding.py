"""Texts as vectors, from a provider or from a model that runs in this process."""

import math
import threading
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from superwitness.plugin import Host
from superwitness.plugin.steps import Tokens, count_tokens
from superwitness.plugin.store import batched
from superwitness_providers.accounts import model_name, resolve
from superwitness_providers.adapters import ADAPTERS
from superwitness_providers.cache import key_of, recall, remember
from superwitness_providers.calling import paid_call
from superwitness_providers.model import ModelError
from superwitness_providers.settings import ProviderSettings

LOCAL = "fastembed/"
_TEXTS_A_CALL = 64  # Gemini takes at most 100.
Vector = Sequence[float]


class _LocalModels:
    def __init__(self, host: Host) -> None:
        self._folder = host.settings.home / "models"
        self._models: dict[str, Any] = {}
        self._lock = threading.Lock()

    def embed(self, name: str, texts: Sequence[str]) -> list[Vector]:
        try:
            from fastembed import TextEmbedding
        except ImportError:
            message = "local embeddings need an extra: pip install 'superwitness[embeddings]'"
            raise ModelError(message, "no_model", 422) from None
        with self._lock:
            if name not in self._models:
                try:
                    self._models[name] = TextEmbedding(name, cache_dir=str(self._folder))
                except (ValueError, OSError) as error:
                    raise ModelError(f"fastembed cannot load {name}: {error}", "no_model", 422) from None
            return [vector.tolist() for vector in self._models[name].embed(texts)]


def embedding_model(host: Host) -> str | None:
    """The embedding model to use where none is named, if there is one."""
    return host.plugin_settings(ProviderSettings).embedding_model


def embedding_model_name(host: Host, model: str | None) -> str:
    """The full name that an embedding model's name stands for now. Raises `ModelError`."""
    if not (model := model or embedding_model(host)):
        raise ModelError("no embedding model is named, and SW_EMBEDDING_MODEL is not set", "no_model", 422)
    return model if model.startswith(LOCAL) else model_name(host, model)


def _embedder(host: Host, model: str) -> tuple[str, Callable[[Sequence[str]], Sequence[Vector]]]:
    if model.startswith(LOCAL):
        return "", lambda texts: host.shared(_LocalModels).embed(model.removeprefix(LOCAL), texts)
    account, bare = resolve(host, model)
    adapter = ADAPTERS[account.kind]

    def remote(texts: Sequence[str]) -> Sequence[Vector]:
        def read(body: dict[str, Any]) -> tuple[Sequence[Vector], Tokens | None]:
            vectors = [array("f", vector) for vector in adapter.vectors(body)]
            if len(vectors) != len(texts):
                raise ValueError(f"{len(vectors)} vectors for {len(texts)} texts")
            used = (body.get("usage") or {}).get("prompt_tokens")
            return vectors, count_tokens(used, 0) if used else None

        return paid_call(host, account, bare, adapter.embed(bare, texts), 0, read)[0]

    return account.url, remote


def embed(host: Host, texts: Sequence[str], model: str | None = None) -> list[Vector]:
    """A vector of length 1 for each text, so that a dot product is a cosine. Raises `ModelError`."""
    model = embedding_model_name(host, model)
    url, embed_some = _embedder(host, model)
    keys = {text: key_of(url, model, text) for text in texts}
    known = recall(host, list(keys.values()))
    for some in batched([text for text, key in keys.items() if key not in known], _TEXTS_A_CALL):
        new = {}
        for text, vector in zip(some, embed_some(some), strict=True):
            length = math.hypot(*vector) or 1
            new[keys[text]] = array("f", [value / length for value in vector]).tobytes()
        remember(host, new)
        known |= new
    return [array("f", known[keys[text]]) for text in texts]
