import pytest

from superwitness.plugin.judging import SUCCESS, open_ledger
from tests.conftest import on_sqlite
from tests.quality.support import add_runs, caveats, person, score, scored_runs
from tests.support.api import judge, refusal
from tests.support.otlp import new_trace, send, send_run, span


def test_cases_weigh_the_same_and_give_pass_k(server):
    scored_runs(server, "1", [1, 1, 1, 1, 1, 0, 0, 0], "aaaabbbb")
    scored_runs(server, "2", [1] * 20)
    scored_runs(server, "3", [1] * 9 + [0], "aaaaaaaaab")
    found = server.get("/v1/scores", config="version=1")
    assert (found["mean"], found["runs"], found["cases"]) == (0.625, 8, 2)
    assert (found["pass_hat_k"][1], found["pass_at_k"][1]) == pytest.approx((0.5, 0.75))
    assert server.get("/v1/scores", config="version=2")["interval"] == pytest.approx([0.832, 1], abs=0.001)
    assert server.get("/v1/scores", config="version=3")["mean"] == 0.5

    nothing = server.get("/v1/scores", config="version=4")
    assert (nothing["mean"], nothing["interval"], caveats(nothing)) == (None, None, {"no_runs"})


def test_each_point_of_a_series_is_the_score_of_its_hour(server):
    scored_runs(server, "1", [1, 1, 1, 0], "aaab")
    scored_runs(server, "1", [1, 0, 0], "acd", at=-7200)
    add_runs(server, "1", "e", at=-14400)
    series = server.get("/v1/scores", bucket="hour")["series"]
    assert [(point["mean"], point["runs"]) for point in series] == [(pytest.approx(1 / 3), 3), (0.5, 4)]
    assert series[0]["interval"] == server.get("/v1/scores", until=series[1]["at"])["interval"]
    assert server.get("/v1/scores", bucket="hour", config="version=2")["series"] == []


def test_errors_and_unjudged_runs_are_counted_apart(server):
    refs = add_runs(server, "1", range(11))
    score(server, refs[:8], [1] * 6 + [0] * 2)
    with open_ledger(server.host) as ledger:
        ledger.note_error("run", refs[8], SUCCESS, "scorer", "unparsable")
        ledger.note_error("run", refs[9], SUCCESS, "scorer", "timeout")
    found = server.get("/v1/scores")
    assert [found[key] for key in ("mean", "runs", "errors", "unjudged")] == [0.75, 8, 2, 1]


def test_whose_verdicts_count(server):
    refs = scored_runs(server, "1", [1, 1, 1, 1])
    score(server, refs[:2], [0, 0], judge="other")
    first = judge(server.http, refs[0], "pass").json()
    judge(server.http, refs[0], "fail", supersedes=first["id"])
    server.post("/v1/votes", subject_ref=refs[1], vote="down")

    found = server.get("/v1/scores")
    assert (found["mean"], found["judge"], caveats(found) >= {"judges", "mixed_judges"}) == (
        0.75,
        "scorer",
        True,
    )
    assert {each["judge"]: each["used"] for each in found["judges"]} == {
        "scorer": 3,
        "other": 0,
        first["judge"]: 1,
    }
    for query, mean, runs in (
        ({"judge": "scorer"}, 1, 4),
        ({"judge": "scorer", "people": True}, 0.75, 4),
        ({"judge": "other"}, 0, 2),
        ({"judge": "human"}, 0, 1),
        ({"basis": "vote"}, 0, 1),
        ({"judge": "nobody"}, None, 0),
    ):
        found = server.get("/v1/scores", **query)
        assert (found["mean"], found["runs"]) == (mean, runs), query

    score(server, refs[1:2], [0])
    judge(person(server, "second"), refs[0], "pass")
    assert server.get("/v1/scores")["mean"] == 2.5 / 4
    assert [len(each["judges"]) for each in server.get("/v1/standards")["standards"]] == [4]


def test_a_verdict_on_a_merged_run_counts_once(server):
    trace = new_trace()
    send(server.http, span(trace, 2, 1))
    assert judge(server.http, f"otlp:{trace}").status_code == 201
    send(server.http, span(trace, 1, 0, {"run.id": "late"}))
    server.settle()
    assert [server.get("/v1/scores")[key] for key in ("mean", "runs", "unjudged")] == [1, 1, 0]
    judge(server.http, "otlp:late", "fail")
    assert [server.get("/v1/scores")[key] for key in ("mean", "runs")] == [0, 1]


def test_a_few_runs_are_found_among_many_verdicts_under_every_name(server):
    scored_runs(server, "1", [0] * 20)
    trace = new_trace()
    send(server.http, span(trace, 2, 1))
    judge(server.http, f"otlp:{trace}")
    send(server.http, span(trace, 1, 0, {"run.id": "late", "agent.version": "2"}))
    scored_runs(server, "2", [1])
    add_runs(server, "2", [None], session__id="talk")
    judge(server.http, "talk", subject_kind="session")
    assert [server.get("/v1/scores", config="version=2")[key] for key in ("mean", "runs")] == [1, 3]


@on_sqlite
def test_words_become_numbers_by_the_rubric_or_by_custom(server):
    refs = add_runs(server, "1", range(4))
    score(server, refs, ["Approved", "rejected", "changes_requested", "pass"], standard="stage:review")
    assert server.get("/v1/scores", standard="stage:review")["mean"] == 0.5

    scale = {"kind": "decision", "options": ["good", "fair", "poor"]}
    for version, more in enumerate(({}, {"scores": {"good": 1, "fair": 0.5, "poor": 0}}), 1):
        server.post("/v1/rubrics", id="tone", name="Tone", scale=scale | more)
        score(server, refs, ["good", "good", "fair", "poor"], standard=f"rubric:tone@{version}")
    refused = server.http.get("/v1/scores?standard=rubric:tone@1")
    assert refusal(refused) == (422, "unscorable_value")
    assert "'fair', 'good', 'poor'" in refused.text
    found = server.get("/v1/scores", standard="rubric:tone@2")
    assert (found["mean"], found["pass_hat_k"]) == (0.625, [])
    assert refusal(server.http.get("/v1/scores?standard=rubric:tone@3")) == (422, "unknown_rubric")


@on_sqlite
def test_a_conversation_is_one_unit_and_a_scheduled_question_is_many(server):
    for session in "abc":
        refs = [
            send_run(server.http, {"session.id": session, "agent.version": "1"}, asked="Hi") for _ in range(3)
        ]
        score(server, refs, [session != "c"] * 3)
    score(server, [send_run(server.http, {"agent.version": "2"}) for _ in range(6)], [1] * 6)
    server.settle()
    assert [server.get("/v1/scores", config="version=1")[key] for key in ("runs", "cases")] == [9, 3]
    found = server.get("/v1/scores", config="version=2")
    assert (found["cases"], caveats(found)) == (6, {"one_question"})


@on_sqlite
def test_the_questions_of_one_session_are_not_trials_of_one_task(server):
    refs = [send_run(server.http, {"session.id": "chat"}, asked=f"question {n}") for n in range(3)]
    server.settle()
    score(server, refs, [True] * 3)
    assert server.get("/v1/scores")["pass_hat_k"] == [1]
