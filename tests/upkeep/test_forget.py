import json
from contextlib import closing
from types import SimpleNamespace

import psycopg

from superwitness.plugin import hookimpl
from superwitness.plugin.judging import NewVerdict, open_ledger
from superwitness.plugin.upkeep import Eraser
from superwitness.testing.servers import eventually
from superwitness.upkeep import scrubbing
from tests.conftest import on_postgres, on_sqlite
from tests.faults.books import Judge, Sender, Traffic, audit
from tests.support.api import address, judge, listed, refusal
from tests.support.commands import run_cli
from tests.support.evals import run_experiment
from tests.support.importing import import_into, steps_of, write_lines
from tests.support.models import Models, judged
from tests.support.otlp import chat, log, messages, new_trace, send, send_logs, send_run, span, tool
from tests.upkeep.support import files_with, kinds, places_of, report, stored_blobs

NAME = "Quillfeather"


def forget(server, **what):
    return server.post("/v1/forget", **what)


def telling_run(trace, name=NAME, **root):
    prompted = messages(("system", f"The customer is {name}."), ("user", f"Refund {name}"))
    return [
        span(trace, 1, 0, root, end=5, error=f"No account for {name}"),
        span(trace, 2, 1, chat(answered=f"Looking up {name}") | {"gen_ai.input.messages": prompted}),
        span(trace, 3, 1, tool("find", json.dumps({"name": name})), error=f"{name} is unknown"),
    ]


def give_reason(server, ref, key, reason):
    value, by = {"decision": "fail"}, {"judge": "judge@1", "judge_kind": "grader", "reason": reason}
    with open_ledger(server.host) as ledger:
        ledger.append(
            NewVerdict(idempotency_key=key, subject_ref=ref, standard="rubric:success@1", value=value, **by)
        )
        ledger.note_error("run", ref, "rubric:success@1", "other@1", f"Could not parse: {reason}")


def test_a_forgotten_run_leaves_no_text_and_stays_forgotten(server):
    trace, other = new_trace(), send_run(server.http, asked="Refund Brightwater")
    ref = f"otlp:{trace}"
    send(server.http, *telling_run(trace))
    send_logs(server.http, log(trace, f"Mailing {NAME}", severityText="ERROR"))
    comment = {"comment": f"Rude to {NAME}", "idempotency_key": "once"}
    judge(server.http, ref, "fail", **comment).raise_for_status()
    give_reason(server, ref, "1", f"It never found {NAME}")
    server.settle()
    before, scores = server.get(address(ref)), server.get("/v1/scores")
    assert places_of(server.host, NAME) >= {
        *("runs", "search", "configuration_texts", "verdict_comments", "verdict_reasons", "scorer_errors")
    }
    blobs = set(stored_blobs(server.host))
    assert files_with(server.host, NAME.encode())

    assert forget(server, runs=[ref], dry_run=True)["runs"] == [ref]
    assert server.get(address(ref)) == before
    assert forget(server, runs=[ref]) == {"runs": [ref], "out_of_reach": [], "notes": []}
    assert places_of(server.host, NAME) == set()
    erased = [blob[-40:] for blob in blobs - set(stored_blobs(server.host))]
    assert erased
    assert files_with(server.host, NAME.encode(), NAME.lower().encode()[3:], *erased) == set()

    resent = send(server.http, *telling_run(trace), span(trace, 9, 1, tool("late", NAME)))
    assert "forgotten" in resent["partialSuccess"]["errorMessage"]
    send_logs(server.http, log(trace, f"Mailing {NAME}"))
    assert judge(server.http, ref, "fail", **comment).status_code == 200
    give_reason(server, ref, "2", f"A slow judge quotes {NAME}")
    server.settle()
    assert places_of(server.host, NAME) == set()
    after = server.get(address(ref))
    assert (after["usage"], after["input"], after["run"]["status"]) == (before["usage"], None, "failed")
    assert [finding["kind"] for finding in after["findings"]] == [one["kind"] for one in before["findings"]]
    for part in "", "/spans", "/logs", "/steps", "/replay":
        assert kinds(server.get(address(ref) + part)) == ["forgotten"]
    assert server.get("/v1/scores")["mean"] == scores["mean"] == 0
    assert [run["ref"] for run in listed(server, q="refund")] == [other]


def test_sessions_and_users(server):
    def turn(name, user, session, project="shop"):
        trace, names = new_trace(), {"user.id": user, "session.id": session, "project.id": project}
        send(server.http, *telling_run(trace, name, **names))
        return f"otlp:{trace}"

    first, second = turn("Aldous", "ann@example.com", "s1"), turn("Aldous", "ann@example.com", "s1")
    elsewhere, bob = turn("Corvina", "cy", "s1", "bank"), turn("Bertram", "bob@example.com", "s2")
    server.post("/v1/votes", subject_kind="session", subject_ref="s2", vote="down", comment="I am Bertram")
    server.post("/v1/votes", subject_ref=elsewhere, vote="up", end_user="bob@example.com", comment="Bertram")

    assert "may repeat this text" in forget(server, runs=[first])["notes"][0]
    prompt = server.get(address(second))["config"]["prompt"]
    assert "configuration_texts" in places_of(server.host, "Aldous"), "the second run has that prompt too"
    assert sorted(forget(server, sessions=["s1"], scope="shop")["runs"]) == sorted([first, second])
    assert places_of(server.host, "Aldous") == set()

    answer = forget(server, users=["bob@example.com"])
    assert (answer["runs"], answer["out_of_reach"], len(answer["notes"])) == ([bob], [], 1)
    assert places_of(server.host, "Bertram") == set()
    assert places_of(server.host, "bob@example.com") == {"verdicts"}
    assert server.get(address(elsewhere))["input"] == "Refund Corvina"

    later = turn("Aldous", "ann@example.com", "s1")
    server.settle()
    assert server.get(address(later))["config"]["prompt"] == prompt
    assert "configuration_texts" in places_of(server.host, "Aldous"), "a new run is new data"


def test_runs_that_share_a_trace_or_a_session_stream_keep_theirs(server):
    trace = new_trace()
    spans = [
        span(trace, 1, 0, {"run.id": "kept"}, end=9),
        span(trace, 2, 1, chat(asked="Ask Brightwater")),
        span(trace, 3, 1, {"run.id": "gone"}, end=8),
        span(trace, 4, 3, chat(asked=f"Ask {NAME}")),
    ]

    def prompt(number, text):
        said = {"event.name": "user_prompt", "session.id": "cli", "prompt.id": f"p{number}", "prompt": text}
        return log("", "claude_code.user_prompt", said, at=number)

    prompts = [prompt(1, "Fix Brightwater"), prompt(2, f"Fix {NAME}")]
    send(server.http, *spans)
    send_logs(server.http, *prompts, resource={"service.name": "claude-code"})
    forget(server, runs=["gone", "otlp:cli-p2"])
    send(server.http, *spans, span(trace, 5, 1, tool("more")))
    send_logs(server.http, *prompts, prompt(3, "Fix the rest"), resource={"service.name": "claude-code"})
    server.settle()
    assert places_of(server.host, NAME) == set()
    assert [step["kind"] for step in steps_of(server, "otlp:kept")] == ["model", "tool"]
    inputs = [server.get(address(f"otlp:cli-p{number}"))["input"] for number in (1, 2, 3)]
    assert inputs == ["Fix Brightwater", None, "Fix the rest"]


def test_a_forgotten_run_does_not_return_by_a_new_trace_a_report_or_an_import(server, tmp_path):
    reporter = server.caller("jobs", "service", "runs:write")
    reported = report(reporter, "7", f"Call {NAME}")
    named = send_run(server.http, {"run.id": "nightly"}, asked=NAME)
    turns = [{"role": "user", "content": f"Who is {NAME}?"}, {"role": "assistant", "content": "Nobody"}]
    file = write_lines(tmp_path / "chat.jsonl", {"messages": turns})
    import_into(server, file)
    forget(server, runs=[run["ref"] for run in listed(server)])

    report(reporter, "7", f"Call {NAME}", "2026-02-01T00:00:00Z")
    import_into(server, file)
    trace = new_trace()
    send(server.http, span(trace, 2, 1, chat(asked=NAME)))
    server.settle()
    send(server.http, span(trace, 1, 0, {"run.id": "nightly"}))
    server.settle()
    assert [run["title"] for run in listed(server)] == [None] * 3
    assert server.post("/v1/reviews/next")["run"] is None
    assert kinds(server.get(address(named))) == kinds(server.get(address(reported))) == ["forgotten"]
    eventually(lambda: not places_of(server.host, NAME))


@on_sqlite
def test_who_may_forget_and_what(server):
    ref = send_run(server.http)

    def asked(client=server.http, **what):
        return refusal(client.post("/v1/forget", json=what))

    assert asked(server.caller("reader", "human", "read", "verdicts:write"), runs=[ref])[0] == 403
    assert asked() == (400, "invalid_runs")
    assert asked(runs=[ref, "otlp:nothing"]) == (404, "run_not_found")
    assert asked(runs=[ref], sessions=["nothing"]) == (404, "session_not_found")
    assert asked(runs=[ref], users=["nobody"]) == (404, "user_not_found")
    assert server.get(address(ref))["input"] == "What is 2 + 2?"


@on_sqlite
def test_copies_out_of_reach_are_named_and_the_command_fails(serve, store, tmp_path):
    class Archive(Eraser):
        name = "archive"

        def forget(self, host, erasure):
            seen.append(erasure)
            return ["Tape 4 has a copy."]

    class Broken(Eraser):
        name = "broken"

        def forget(self, host, erasure):
            raise RuntimeError("down")

    seen, sink = [], tmp_path / "sink.jsonl"
    plugin = SimpleNamespace(register_eraser=hookimpl(lambda: [Broken(), Archive()]))
    server = serve({"archive": plugin}, SW_SINK_FILE=str(sink))
    ref = send_run(server.http, {"run.id": "r1", "user.id": "ann"}, asked=NAME)
    plain = send_run(server.http, asked="Brightwater")
    text = judge(server.http, ref, standard="stage:notes", value={"text": "Fine"}).json()["id"]
    eventually(lambda: server.get("/v1/sinks")["sinks"][0]["waiting"] == 0)

    remote = run_cli({"SW_URL": server.url, "SW_API_KEY": server.key}, "forget", "--user", "ann")
    assert (remote.returncode, remote.stdout) == (1, f"Forgot 1 run.\n  {ref}\n")
    for copy in "Tape 4", "broken failed", "file sink", text:
        assert copy in remote.stderr
    assert (len(seen[0].refs), seen[0].users) == (2, ["ann"])
    assert server.get(address(ref))["user_id"] == "ann", "so that the command can be repeated"
    assert places_of(server.host, NAME) == set()

    local = run_cli(store, "forget", plain)
    assert (local.returncode, local.stderr) == (0, "")
    assert files_with(server.host, b"Brightwater") == set()


@on_sqlite
def test_plugins_that_are_off_are_named(serve):
    first = serve()
    ref = send_run(first.http)
    first.settle()
    stuck = forget(serve(SW_PLUGINS="-providers,-embedded"), runs=[ref])["out_of_reach"]
    assert any("providers plugin is off" in copy for copy in stuck)
    assert any("telemetry.db is not in use" in copy for copy in stuck)


@on_sqlite
def test_a_stray_copy_of_a_forgotten_call_is_erased_too(server):
    trace, call = new_trace(), chat(asked=NAME, response__id="r1")
    send(server.http, span(trace, 1, end=4), span(trace, 2, 1, call))
    forget(server, runs=[trace])
    send(server.http, span(new_trace(), 2, 0, call), scope="other")
    assert len(listed(server)) == 1
    eventually(lambda: not places_of(server.host, NAME))


def test_what_plugins_made_from_a_run_is_erased_with_it(serve):
    def script(asked):
        return judged(False) | {"reason": f"It failed {NAME}"} if asked.is_judging else f"Dear {NAME}"

    with closing(Models(script)) as models:
        server, trace = serve(**models.environ), new_trace()
        send(server.http, *telling_run(trace))
        server.post("/v1/scorers/kind", kind="judge", config={"criteria": "It is kind."})
        server.post("/v1/scorings", ref=f"otlp:{trace}", scorer="kind")
        server.post("/v1/datasets/hard/captures", ref=f"otlp:{trace}")
        run_experiment(server, dataset="hard", scorers=["kind"], cache=True)
        server.settle()
        eventually(lambda: server.get("/v1/signals")["signals"])
    assert places_of(server.host, NAME) >= {
        "dataset_cases",
        "experiment_cells",
        "verdict_reasons",
        "model_cache",
    }
    answer = forget(server, runs=[trace])
    assert (len(answer["runs"]), answer["out_of_reach"]) == (2, [])
    assert places_of(server.host, NAME) == set()
    assert files_with(server.host, NAME.encode()) == set()


def test_users_and_sessions_whose_ids_are_masked_stay_apart_and_are_forgotten_by_name(serve):
    server = serve(SW_MASK_PATTERNS=r"\w+@example\.com")
    ann, bob, cy = (
        send_run(server.http, dict.fromkeys(("user.id", "session.id"), f"{name}@example.com"), asked=name)
        for name in ("ann", "bob", "cy")
    )
    assert len({run["session_id"] for run in listed(server)}) == 3
    assert places_of(server.host, "@example.com") == set()
    assert forget(server, users=["ann@example.com"]) == {"runs": [ann], "out_of_reach": [], "notes": []}
    # It does not depend on the patterns that are in force.
    assert forget(serve(), sessions=["bob@example.com"])["runs"] == [bob]
    assert (server.get(address(ann))["user_id"], server.get(address(cy))["input"]) == (None, "cy")


@on_sqlite
def test_a_user_whose_id_was_masked_past_finding_is_not_taken_for_erased(serve):
    server, user = serve(SW_MASK_PATTERNS=r"\w+@example\.com"), "ann@example.com"
    ref = send_run(server.http, {"user.id": "[redacted:custom]"})
    server.settle()
    refused = server.http.post("/v1/forget", json={"users": [user]})
    assert (refused.status_code, "Forget them by their refs" in refused.text) == (404, True)
    server.post("/v1/votes", subject_ref=ref, vote="down", end_user=user)
    [remaining] = forget(server, users=[user])["out_of_reach"]
    assert "Forget them by their refs" in remaining


def test_forgetting_beside_traffic_loses_none_of_it(server):
    ref, sender, judging = send_run(server.http, asked=NAME), Sender(), Judge(send_run(server.http))
    with Traffic(server, sender, judging):
        eventually(lambda: sender.acknowledged and judging.acknowledged)
        assert forget(server, runs=[ref])["out_of_reach"] == []
    audit(server, [sender], [judging])
    assert files_with(server.host, NAME.encode()) == set()


@on_postgres
def test_postgres_files_that_cannot_be_rewritten_now_are_named(server, serve, store, monkeypatch):
    refs = [send_run(server.http, asked=NAME) for _ in range(3)]
    server.settle()
    with psycopg.connect(store["SW_MIGRATE_DATABASE_URL"]) as backup, monkeypatch.context() as patch:
        backup.execute("ANALYZE runs; COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        patch.setattr(scrubbing, "OLD_READS_WAIT_S", 0)
        assert "A long transaction" in forget(server, runs=refs)["out_of_reach"][0]
    without_owner = serve(SW_MIGRATE_DATABASE_URL="")
    assert "with SW_MIGRATE_DATABASE_URL" in forget(without_owner, runs=refs)["out_of_reach"][0]
    monkeypatch.setattr(scrubbing, "POSTGRES_TABLE_BYTES", 0)
    assert "runs, " in forget(server, runs=refs)["out_of_reach"][0]
    assert files_with(server.host, NAME.encode())
    assert forget(server, rewrite=True)["out_of_reach"] == []
    assert files_with(server.host, NAME.encode()) == set()


@on_sqlite
def test_a_large_sqlite_file_is_rewritten_only_when_asked(server, monkeypatch):
    monkeypatch.setattr(scrubbing, "SQLITE_FILE_BYTES", 0)
    assert "forget --rewrite" in forget(server, runs=[send_run(server.http)])["out_of_reach"][0]
    assert forget(server, rewrite=True)["out_of_reach"] == []
