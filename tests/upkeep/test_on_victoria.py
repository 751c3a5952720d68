from contextlib import closing

from superwitness.testing.servers import Server, eventually
from tests.conftest import on_sqlite
from tests.support.api import address, listed
from tests.support.clock import Clock
from tests.support.commands import run_cli
from tests.support.otlp import send_run
from tests.support.victoria import Victoria
from tests.upkeep.support import do_jobs, kinds, places_of


@on_sqlite
def test_victoria_keeps_its_own_retention_and_is_out_of_reach(serve, store):
    with closing(Server(store)) as before_the_move:
        embedded = send_run(before_the_move.http, asked="Find Brightwater")
        before_the_move.settle()
    with closing(Victoria()) as victoria:
        clock, settings = Clock(), victoria.new_tenant().settings
        server = serve(clock=clock, **settings)
        secret, old = (send_run(server.http, asked=f"Find {name}") for name in ("Quillfeather", "heron"))
        eventually(lambda: len(listed(server, q="find")) == 3)
        assert "whose own retention holds" in server.http.get("/v1/doctor").text
        assert kinds(server.get(address(embedded))) == ["expired"], "the engine in use does not have it"

        forgetting = run_cli(store | settings, "forget", secret, embedded)
        assert (forgetting.returncode, "stay in victoria" in forgetting.stderr) == (1, True)
        assert places_of(server.host, "Quillfeather") == places_of(server.host, "Brightwater") == set()
        spans = server.get(address(secret) + "/spans")
        assert (spans["total"], kinds(spans)) == (0, ["forgotten"])

        clock.advance(days=31)
        do_jobs(server)
        assert listed(server, q="heron") == []
        spans = server.get(address(old) + "/spans")
        assert (spans["total"], kinds(spans)) == (2, [])
