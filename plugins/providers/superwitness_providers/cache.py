"""Replies and vectors that were paid for once."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from superwitness.plugin import Host, Job
from superwitness.plugin.store import among
from superwitness.plugin.text import short_hash, write_json
from superwitness.plugin.upkeep import Eraser, Erasure
from superwitness_providers.tables import model_cache

KEPT_FOR = timedelta(days=7)


def key_of(*parts: Any) -> str:
    return short_hash(write_json(parts), 40)


def recall(host: Host, keys: Sequence[str]) -> dict[str, bytes]:
    query = sa.select(model_cache.c.key, model_cache.c.value).where(among(model_cache.c.key, keys))
    with host.db.read() as connection:
        return dict(connection.execute(query).all())


def remember(host: Host, values: Mapping[str, bytes]) -> None:
    rows = [{"key": key, "value": value, "created_at": host.now()} for key, value in values.items()]
    with host.db.write() as connection:
        connection.execute(host.db.insert(model_cache).on_conflict_do_nothing(), rows)


def empty_cache(connection: sa.Connection) -> None:
    """A key is a hash of its request, so nothing says which replies quote a run. All of them go.

    Whoever names a `sample` calls this on finding that its run was forgotten while the model was at work.
    """
    connection.execute(model_cache.delete())


class CacheEraser(Eraser):
    name = "providers"

    def forget(self, host: Host, erasure: Erasure) -> list[str]:
        with host.db.write() as connection:
            empty_cache(connection)
        return []


def _stale(host: Host) -> sa.ColumnElement[bool]:
    return model_cache.c.created_at < host.now() - KEPT_FOR


def _has_stale(host: Host) -> bool:
    with host.db.read() as connection:
        return bool(connection.scalar(sa.select(sa.exists().where(_stale(host)))))


def _expire(host: Host, _payload: None) -> timedelta | None:
    some = sa.select(model_cache.c.key).where(_stale(host)).limit(5000)
    with host.db.write() as connection:
        removed = connection.execute(model_cache.delete().where(model_cache.c.key.in_(some))).rowcount
    return timedelta(0) if removed else None


EXPIRE = Job("providers.expire", _expire, every=timedelta(hours=1), when=_has_stale)
