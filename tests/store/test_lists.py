import sqlalchemy as sa

from superwitness.plugin.reading import runs
from superwitness.plugin.store import among, among_given
from tests.support.otlp import send_run


def test_a_list_of_any_length_finds_what_in_would(server):
    wanted, _other = send_run(server.http, {"run.id": 'é"\\, {x}'}), send_run(server.http)
    server.settle()
    refs = sa.select(runs.c.ref)
    with server.host.db.read() as connection:
        many = [wanted, *map(str, range(70_000))]
        assert connection.scalars(refs.where(among(runs.c.ref, many))).all() == [wanted]
        assert connection.scalars(refs.where(among(runs.c.ref, []))).all() == []
        by_id = refs.where(among_given(runs.c.id, "ids"))
        assert len(connection.scalars(by_id, {"ids": {1, 2, 2**40}}).all()) == 2
        assert wanted not in connection.scalars(refs.where(~among(runs.c.ref, [wanted]))).all()
