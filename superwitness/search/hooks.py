"""What this feature adds to the host."""

from typing import TYPE_CHECKING

from superwitness.hooks.specs import hookimpl
from superwitness.search.indexing import Indexer
from superwitness.store.migrate import Migrations, bundled_migrations
from superwitness.summaries.observers import RunObserver

if TYPE_CHECKING:
    from superwitness.host import Host


@hookimpl
def register_run_observer(host: "Host") -> RunObserver:
    return Indexer(host)


@hookimpl
def register_migrations() -> Migrations:
    return bundled_migrations("search")
