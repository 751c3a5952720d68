import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from superwitness.testing.servers import eventually
from tests.conftest import on_sqlite
from tests.support.clock import Clock
from tests.support.shop import (
    CURE,
    REFUSAL,
    bad_prompt,
    converse,
    deliveries,
    good_prompt,
    is_drafting,
    open_shop,
    refunds,
    rest,
    script,
    settled,
)

EVERY_STATUS = ["drafting", "validating", "pending", "worse", "failed", "published", "dismissed"]


def every_proposal(server):
    return server.get("/v1/proposals", status=EVERY_STATUS)["proposals"]


def states(answer):
    return {one["name"]: one["state"] for one in answer["prospects"]}


def test_it_is_off_by_default_and_takes_each_piece_of_evidence_once(serve, models):
    models.script, clock = script(good_prompt("a")), Clock()
    server = serve(**models.environ, clock=clock)
    open_shop(server, "a", bad=10, good=0)
    open_shop(server, "few", bad=9, good=0)
    open_shop(server, "rare", bad=10, good=0)
    converse(server, bad_prompt("rare"), deliveries(1) * 200)
    assert server.host.job_kinds["improve.sweep"].every is None
    assert states(server.get("/v1/sweep")) == {"a": "due", "few": "quiet", "rare": "quiet"}
    assert every_proposal(server) == []

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: server.post("/v1/sweep"), range(4)))
    [first] = every_proposal(server)
    assert settled(server, first)["status"] == "pending"
    server.post(f"/v1/proposals/{first['id']}/dismiss")
    assert states(server.post("/v1/sweep"))["a"] == "quiet"

    converse(server, bad_prompt("a"), refunds(10, 100), fails=lambda answered: answered == REFUSAL)
    assert states(server.post("/v1/sweep"))["a"] == "paused"
    rest(server)
    clock.advance(days=1)
    assert states(server.get("/v1/sweep"))["a"] == "due"
    assert len(every_proposal(server)) == 1


@on_sqlite
def test_it_starts_nothing_without_room_under_the_cap_and_writes_nothing_when_idle(serve, models):
    server = serve(**models.environ, SW_PROPOSE_EVERY="100ms", SW_DAILY_SPEND_USD="0")
    open_shop(server, "a", bad=10, good=0)
    answer = server.post("/v1/sweep")
    assert (answer["has_room"], states(answer), models.asked) == (False, {"a": "due"}, [])

    def is_idle():
        writes.clear()
        time.sleep(2.2)
        return not writes

    writes = []

    @sa.event.listens_for(server.host.db.engine, "before_cursor_execute")
    def note(_connection, _cursor, statement, *_):
        if statement.startswith(("INSERT", "UPDATE")):
            writes.append(statement)

    server.post("/v1/registry/prompt/b", text="Seen by the listener.")
    assert writes
    eventually(is_idle)


@on_sqlite
def test_a_kill_in_the_middle_loses_and_repeats_nothing(spawn, models):
    """It is killed with one draft stored and half tested, and the other being written."""
    held, released = Counter(), threading.Event()

    def reply(asked):
        shop = "a" if "shop a." in asked.text else "b"
        is_proposed = not asked.schema and CURE in asked.system
        if not released.is_set() and ((shop == "b" and is_drafting(asked)) or (shop == "a" and is_proposed)):
            held[shop] += 1
            if held[shop] <= 2 and shop == "a":
                return script("")(asked)
            released.wait(120)
        return script(good_prompt(shop))(asked)

    models.script = reply
    server = spawn(**models.environ, SW_PROPOSE_EVERY="200ms", SW_WORKERS="0")
    open_shop(server, "a", bad=10, good=0)
    open_shop(server, "b", bad=10, good=0)
    eventually(lambda: held["b"] and held["a"] == 6)
    before = {one["name"]: one for one in every_proposal(server)}
    experiment = eventually(lambda: server.get(f"/v1/proposals/{before['a']['id']}")["experiment"])

    def answered():
        rows = server.get(f"/v1/experiments/{experiment}/cells")["cases"]
        return {cell["ref"] for row in rows for cell in row["cells"] if cell["scores"]}

    kept = eventually(lambda: len(refs := answered()) == 8 and refs)
    server.kill()
    released.set()
    models.asked.clear()
    with server.host.db.write() as connection:
        connection.exec_driver_sql("UPDATE jobs SET lease_until = 0")
    server.start()

    done = [settled(server, one) for one in before.values()]
    assert [(one["status"], one["validation"]["decision"], one["validation"]["cases"]) for one in done] == [
        ("pending", "better", 7)
    ] * 2
    assert {one["id"] for one in every_proposal(server)} == {one["id"] for one in before.values()}
    assert len(server.get("/v1/experiments")["experiments"]) == 2
    assert kept < answered()
    assert len(server.get("/v1/runs", origin="experiment")["runs"]) == 2 * 14
    drafts, answers = [list(filter(is_drafting, models.asked)), [a for a in models.asked if not a.schema]]
    assert (len(drafts), len(answers)) == (1, 2 * 14 - len(kept))
