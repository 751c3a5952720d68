"""Fills a store with a little of everything, and records what it then answers.

`python -m tests.upkeep.filling` keeps such a store in `stores/`, under this version's number, for every
later version to open. Run it once for each release, after its last migration.
"""

import json
import tempfile
from contextlib import closing
from pathlib import Path

from superwitness import __version__
from superwitness.testing.servers import Server, eventually
from superwitness.times import format_time
from superwitness.upkeep.backup import back_up
from superwitness.upkeep.branches import databases_of
from superwitness.upkeep.copying import Side
from superwitness_embedded.packing import pack_quiet_streams
from tests.support.api import address, judge
from tests.support.clock import Clock
from tests.support.evals import run_experiment, sums
from tests.support.importing import import_into, write_lines
from tests.support.models import Models, judged
from tests.support.otlp import chat, log, new_trace, send, send_logs, send_run, span, tool
from tests.upkeep.support import do_jobs, report

STORES = Path(__file__).with_name("stores")
FORGOTTEN_TRACE = "f0" * 16
SETTINGS = {"SW_SOURCE_TIMEOUT": "20s", "SW_OUTBOUND_ALLOW": "127.0.0.1"}


def _runs(server, clock, folder):
    send_run(server.http, {"run.id": "expired"})
    server.settle()
    clock.advance(days=31)
    do_jobs(server)
    trace, odd = new_trace(), 'nul \0, é, 😀, "\\n\t\\'
    root = {"run.id": "full", "session.id": "s1", "user.id": "ann", "agent.version": "1", "big": 2**53 + 1}
    send(
        server.http,
        span(trace, 1, 0, root, end=5),
        span(trace, 2, 1, chat(asked=f"Find the heron {odd}", answered="By the pond", response__id="r1")),
        span(trace, 3, 1, tool("look", '{"id": 18446744073709551617}'), error="timed out"),
    )
    send_logs(server.http, log(trace, {"said": odd}, severityText="ERROR"))
    server.settle()
    clock.advance(minutes=1)
    pack_quiet_streams(server.host)
    system = {"gen_ai.system_instructions": "Be brief."}
    send(
        server.http, span(new_trace(), 1, 0, chat(asked="A heron? " * 1000) | system | {"run.id": "unpacked"})
    )
    send(server.http, span(FORGOTTEN_TRACE, 1, 0, chat(asked="A secret")))
    server.post("/v1/forget", runs=[FORGOTTEN_TRACE])
    report(server.caller("jobs", "service", "runs:write"), "7", "Nightly build")
    turns = [{"role": "user", "content": "Where is the egret?"}, {"role": "assistant", "content": "Away"}]
    import_into(server, write_lines(folder / "chat.jsonl", {"messages": turns}))


def _judgements(server):
    server.post("/v1/rubrics", id="tone", name="Tone", scale={"kind": "score"}, body="Is it kind?")
    first = judge(server.http, "otlp:full", "fail", comment="two\nlines\\n").json()
    judge(server.http, "otlp:full", "pass", supersedes=first["id"]).raise_for_status()
    judge(server.http, "otlp:expired", standard="rubric:tone@1", value={"score": 0.1}).raise_for_status()
    server.post("/v1/votes", subject_kind="session", subject_ref="s1", vote="down", end_user="ann")
    server.post("/v1/reviews/next")
    server.http.put("/v1/prices/own-model", json={"input": 0.3, "output": 1.5}).raise_for_status()
    server.post("/v1/people", email="ann@example.com")


def _evaluations(server, models):
    provider = {"kind": "openai", "url": models.url, "key": "made-up-key"}
    server.http.put("/v1/providers/own", json=provider).raise_for_status()
    server.post("/v1/datasets/sums", cases=sums(2))
    server.post("/v1/datasets/sums/captures", ref="otlp:full")
    server.post("/v1/scorers/kind", kind="judge", config={"criteria": "It is kind."})
    server.post("/v1/scorings", ref="otlp:full", scorer="kind")
    experiment = run_experiment(server, dataset="sums", scorers=["exact"])
    server.post(f"/v1/experiments/{experiment}/gate", fail_under=0.1)
    server.post(f"/v1/experiments/{experiment}/pin")


def _watching(server):
    server.post("/v1/registry/prompt/guide", text="Be brief.", labels=["production"])
    server.post("/v1/rules/polite", scorer="kind", scope="elsewhere")
    server.post("/v1/thresholds/errors", metric="failure_rate", above=0.5)
    signal = eventually(lambda: server.get("/v1/signals")["signals"])[0]
    server.post(f"/v1/signals/{signal['id']}", status="acknowledged", note="Seen.")


def fill(server, clock, models, folder):
    _runs(server, clock, folder)
    _judgements(server)
    _evaluations(server, models)
    _watching(server)
    server.settle()


def new_models():
    return Models(lambda asked: judged(True) if asked.is_judging else "2")


def answers_of(server):
    """What is stored, as the API shows it, without what depends on the time or on today's prices."""
    paths = [
        *("/v1/runs", "/v1/runs?q=heron&snippets=false", "/v1/runs?origin=experiment", "/v1/rubrics"),
        *("/v1/verdicts?subject_kind=run&subject_ref=otlp:full", "/v1/keys", "/v1/configurations"),
        *("/v1/verdicts?subject_kind=session&subject_ref=s1", "/v1/datasets/sums", "/v1/experiments"),
        *("/v1/registry/prompt/guide", "/v1/signals?status=acknowledged"),
        *(address(f"otlp:{run}") + part for run in ("full", "unpacked") for part in ("/spans", "/logs")),
    ]
    answers = {path: server.get(path) for path in paths}
    return answers | {"/v1/stats": {key: server.get("/v1/stats")[key] for key in ("runs", "usage")}}


def row_counts(host):
    counts = {}
    for db in databases_of(host):
        with db.read() as connection:
            side = Side(db, connection)
            counts |= {table: side.count(table) for table in side.tables()}
    return counts


def main():
    STORES.mkdir(exist_ok=True)
    clock, kept = Clock(), STORES / f"{__version__}.zip"
    # The store is made in the past, so that none of its times is ahead of a later test's.
    clock.advance(days=-32)
    with tempfile.TemporaryDirectory() as folder, closing(new_models()) as models:
        environ = SETTINGS | models.environ | {"SW_HOME": folder}
        with closing(Server(environ, clock=clock)) as server:
            fill(server, clock, models, Path(folder))
            # The key opens nothing but this store. Without its prefix, secret scanners leave it alone.
            facts = {"key": server.key.removeprefix("swk_"), "made_at": format_time(clock())}
            facts["answers"] = answers_of(server)
            kept.unlink(missing_ok=True)
            back_up(server.host, kept)
            empty = sorted(table for table, count in row_counts(server.host).items() if not count)
    kept.chmod(0o644)
    kept.with_suffix(".json").write_text(json.dumps(facts, indent=1) + "\n")
    print(f"Wrote {kept.name} ({kept.stat().st_size // 1000} kB). Tables with no rows: {', '.join(empty)}")


if __name__ == "__main__":
    main()
