import pytest
from scipy import stats

from tests.conftest import on_sqlite
from tests.quality.support import add_runs, caveats, score, scored_runs
from tests.support.api import judge, refusal
from tests.support.commands import run_cli
from tests.support.otlp import send_run


def test_people_outcomes_and_votes_are_kept_apart(server):
    refs = scored_runs(server, "1", [1] * 6 + [0] * 5)
    score(server, refs, [1, 1, 1, 1, 0, 0, 1, 0, 0, 0, 0], "first", "human")
    score(server, refs[10:], [1], "second", "human")
    server.post("/v1/outcomes", subject_ref=refs[0], outcome=False)
    for ref in refs[:2]:
        server.post("/v1/votes", subject_ref=ref, vote="up")

    found = server.get("/v1/calibration", limit=2)
    assert (found["judge"], found["pairs"], found["ties"]) == ("scorer", 10, 1)
    assert (found["labels"], found["confusion"]) == (["pass", "fail"], [[4, 1], [2, 3]])
    figures = [found[key] for key in ("agreement", "kappa", "sensitivity", "specificity")]
    assert figures == pytest.approx([0.7, 0.4, 0.8, 0.6])
    assert found["sensitivity_interval"] == pytest.approx(stats.binomtest(4, 5).proportion_ci())
    assert found["disagreement_count"] == 3
    assert [(each["ref"], each["reference"], each["reason"]) for each in found["disagreements"]] == [
        (refs[6], "pass", "It looks like fail."),
        (refs[5], "fail", "It looks like pass."),
    ]
    assert (found["outcomes"]["pairs"], found["outcomes"]["agreement"]) == (1, 0)
    assert (found["votes"]["pairs"], found["votes"]["agreement"], found["votes"]["kappa"]) == (2, 1, None)


@on_sqlite
def test_scores_and_labels(server, store):
    assert server.get("/v1/calibration")["pairs"] == 0
    refs = add_runs(server, "1", range(3))
    score(server, refs, [0.9, 0.6, 0.1], standard="stage:helpful")
    score(server, refs, [1, 0, 0], "reviewer", "human", "stage:helpful")
    server.post("/v1/votes", subject_ref=refs[1], vote="down")
    assert server.get("/v1/calibration", standard="stage:helpful")["confusion"] == [[1, 0], [1, 1]]
    strict = server.get("/v1/calibration", standard="stage:helpful", threshold=0.7)
    assert (strict["agreement"], strict["votes"]["agreement"]) == (1, 1)

    score(server, refs, ["rude", "warm", "flat"], standard="stage:tone")
    score(server, refs, ["rude", "warm", "rude"], "reviewer", "human", "stage:tone")
    found = server.get("/v1/calibration", standard="stage:tone", positive="rude")
    assert (found["labels"], found["sensitivity"], caveats(found)) == (
        ["flat", "rude", "warm"],
        0.5,
        {"votes"},
    )
    assert "Against people: 3 pairs" in run_cli(store, "calibration", "--standard", "stage:tone").stdout


def test_a_repeated_vote_supersedes_that_users_earlier_one(server):
    agent = server.caller("bot", "agent", "telemetry:write", "verdicts:write")
    ref = send_run(agent)
    assert refusal(judge(agent, ref)) == (403, "self_judgement")

    def vote(way, user):
        return agent.post("/v1/votes", json={"subject_ref": ref, "vote": way, "end_user": user})

    first, other, again, changed = vote("up", "u1"), vote("up", "u2"), vote("up", "u1"), vote("down", "u1")
    assert [each.status_code for each in (first, other, again, changed)] == [201, 201, 200, 201]
    assert again.json()["id"] == changed.json()["supersedes"] == first.json()["id"]
    assert other.json()["supersedes"] is None
    assert server.get("/v1/scores", basis="vote")["mean"] == 0.5
    assert server.get("/v1/scores")["runs"] == 0
    assert [run["latest_verdict"] for run in server.get("/v1/runs", needs_verdict=True)["runs"]] == [None]


def test_a_sessions_outcome_counts_for_its_last_run(server):
    scored_runs(server, "1", [1, 1, 0], session__id="talk")
    server.post("/v1/outcomes", subject_kind="session", subject_ref="talk", outcome="Rejected")
    found = server.get("/v1/calibration")["outcomes"]
    assert (found["pairs"], found["agreement"]) == (1, 1)
    for body, expected in (
        ({"subject_ref": "nowhere", "outcome": "pass"}, (404, "subject_not_found")),
        ({"subject_kind": "session", "subject_ref": "talk", "outcome": "maybe"}, (400, "invalid_value")),
    ):
        assert refusal(server.http.post("/v1/outcomes", json=body)) == expected
