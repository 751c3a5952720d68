"""The public API for plugins that have tables of their own."""

from superwitness.store.bulk import insert_many as insert_many
from superwitness.store.columns import Json as Json
from superwitness.store.columns import Serial as Serial
from superwitness.store.columns import UtcTime as UtcTime
from superwitness.store.columns import table_of as table_of
from superwitness.store.columns import unix_seconds as unix_seconds
from superwitness.store.database import Database as Database
from superwitness.store.database import batched as batched
from superwitness.store.lists import among as among
from superwitness.store.lists import among_given as among_given
from superwitness.store.space import give_back_space as give_back_space
from superwitness.store.space import used_bytes as used_bytes
