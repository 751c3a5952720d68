"""The index of which runs have each term: FTS5 on SQLite, and GIN on Postgres."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import TSQUERY
from sqlmodel import Field, SQLModel

from superwitness.runs.tables import runs
from superwitness.search.words import query_terms
from superwitness.store.columns import Serial, table_of
from superwitness.store.database import Database, batched
from superwitness.store.lists import among
from superwitness.text import write_json

if TYPE_CHECKING:
    from superwitness.host import Host

INDEX_TABLES = ("search_words", "search_postings")
# A tsvector holds a megabyte, and takes four more bytes for each term. Rows are cut between terms.
_A_ROW = re.compile(rb"[^ ].{0,100000}(?![^ ])")
_PAGES_A_MERGE = 500
_ADD_ON_POSTGRES = (
    "INSERT INTO search_words SELECT id, array_to_tsvector(string_to_array(terms, ' ')) "
    "FROM json_to_recordset(%s::json) AS given (id bigint, terms text)"
)


class MarkRow(SQLModel, table=True):
    """How much of a long run's text is indexed, so that only what it adds is indexed next."""

    __tablename__ = "search_marks"
    run_id: int = Field(sa_type=Serial, primary_key=True)
    length: int = Field(sa_type=sa.BigInteger)
    checksum: int = Field(sa_type=sa.BigInteger)


marks = table_of(MarkRow)
_words = sa.table("search_words", *map(sa.column, ("run_id", "rowid", "words", "search_words")))
_postings = sa.table("search_postings", sa.column("doc"), sa.column("term"))


def holds_words(db: Database, query: str, *, many: bool = False) -> list[sa.ColumnElement[bool]]:
    """Conditions on `runs`."""
    terms = query_terms(query)
    # The database would fetch every match by its key, and then sort. Hiding the key makes it walk the runs.
    key = runs.c.id + 0 if many else runs.c.id
    if not db.is_postgres:
        match = " ".join(f'"{text}"{"*" * is_prefix}' for text, is_prefix in terms)
        return [key.in_(sa.select(_words.c.rowid).where(_words.c.search_words.op("MATCH")(match)))]
    # A run's terms may be in several rows.
    each = [
        sa.select(_words.c.run_id).where(
            _words.c.words.op("@@")(sa.cast(f"'{text}'{':*' * is_prefix}", TSQUERY))
        )
        for text, is_prefix in terms
    ]
    return [key.in_(found) for found in (each if many or len(each) == 1 else [sa.intersect(*each)])]


def add_terms(
    db: Database, connection: sa.Connection, terms: Mapping[int, bytes], whole: Sequence[int]
) -> None:
    """`terms` are from `storable`. Adding one twice is harmless. `whole` are the runs that have no others."""
    if not terms:
        return
    if db.is_postgres:
        connection.execute(_words.delete().where(among(_words.c.run_id, whole)))
        rows = [{"id": id, "terms": some.decode()} for id in terms for some in _A_ROW.findall(terms[id])]
        connection.exec_driver_sql(_ADD_ON_POSTGRES, (write_json(rows).decode(),))
    else:
        # A table without content takes a rowid again, and unites the terms. A falling rowid costs a flush.
        insert = "INSERT INTO search_words (rowid, words) VALUES (?, ?)"
        connection.exec_driver_sql(insert, [(id, terms[id].decode()) for id in sorted(terms)])


def storable(db: Database, terms: bytes) -> bytes:
    """Postgres takes no empty term, and is slow to drop repeats. FTS5 does that faster than Python."""
    return b" ".join(set(terms.split())) if db.is_postgres else terms


def all_terms(db: Database, connection: sa.Connection) -> Iterator[tuple[int, bytes]]:
    """Each run's terms as `add_terms` takes them, for a copy of the store."""
    query = (
        "SELECT run_id, string_agg(array_to_string(tsvector_to_array(words), ' '), ' ') FROM search_words"
        if db.is_postgres
        else "SELECT doc, group_concat(term, ' ') FROM search_postings"
    )
    rows = connection.exec_driver_sql(f"{query} GROUP BY 1 ORDER BY 1", execution_options={"yield_per": 200})
    return ((run_id, terms.encode()) for run_id, terms in rows)


def remove_runs(host: "Host", run_ids: Collection[int], *, thorough: bool = False) -> None:
    """Take runs, and those merged into them, out of the index. Call it outside any transaction.

    On SQLite a call reads the whole index once, so pass many runs at a time. Removed words stay in the
    file, unfindable, until the index next merges; `thorough` merges it now.
    """
    db, ids = host.db, set(run_ids)
    with db.read() as connection:
        for some in batched(run_ids):
            refs = sa.select(runs.c.ref).where(runs.c.id.in_(some)).correlate(None)
            ids.update(connection.scalars(sa.select(runs.c.id).where(runs.c.merged_into.in_(refs))))
    for some in batched(sorted(ids), 10_000):
        terms = {} if db.is_postgres else _terms_in_index(db, some)
        with db.write() as connection:
            connection.execute(marks.delete().where(marks.c.run_id.in_(some)))
            if db.is_postgres:
                connection.execute(_words.delete().where(_words.c.run_id.in_(some)))
            elif terms:
                connection.exec_driver_sql(
                    "INSERT INTO search_words (search_words, rowid, words) VALUES ('delete', ?, ?)",
                    [(id, terms[id]) for id in sorted(terms)],
                )
    if thorough and ids and not db.is_postgres:
        _merge(db)


def _terms_in_index(db: Database, run_ids: Sequence[int]) -> dict[int, str]:
    """FTS5 must be told the terms to delete, and the index itself is the only sure record of them."""
    joined = sa.select(_postings.c.doc, sa.func.group_concat(_postings.c.term, " ")).group_by(_postings.c.doc)
    with db.read() as connection:
        return {row[0]: row[1] for row in connection.execute(joined.where(_postings.c.doc.in_(run_ids)))}


def _merge(db: Database) -> None:
    """FTS5's `optimize`, in transactions short enough that other writers get their turn."""
    changes = sa.select(sa.func.total_changes())
    pages, worked = -_PAGES_A_MERGE, True
    while worked:
        with db.write() as connection:
            before = connection.scalars(changes).one()
            connection.exec_driver_sql(
                "INSERT INTO search_words (search_words, rank) VALUES ('merge', ?)", (pages,)
            )
            pages, worked = _PAGES_A_MERGE, connection.scalars(changes).one() - before > 1
