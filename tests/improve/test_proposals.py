import json
from contextlib import closing

import pytest

from superwitness.testing.servers import eventually
from tests.conftest import on_sqlite
from tests.support.api import judge, refusal
from tests.support.clock import Clock
from tests.support.conversations import send_agent
from tests.support.models import Call, Endpoint, Fail
from tests.support.shop import (
    CURE,
    bad_prompt,
    call_tool,
    converse,
    deliveries,
    drafted,
    good_prompt,
    is_drafting,
    open_shop,
    orders_in,
    propose,
    refunds,
    rest,
    script,
    settled,
)


def decide(client, proposal, verb):
    return client.post(f"/v1/proposals/{proposal['id']}/{verb}", json={})


def test_a_draft_is_tested_on_what_it_did_not_see_and_published_by_a_person(serve, models):
    server, models.script = serve(**models.environ), script(good_prompt("a"))
    open_shop(server, "a")
    converse(server, bad_prompt("a"), [q.replace("Can", "CAN") for q in refunds(12)], fails=lambda _: True)
    proposal = propose(server, "a", model="anthropic/claude-haiku-4-5")
    found = proposal["validation"]
    assert (proposal["status"], found["decision"], found["cases"]) == ("pending", "better", 14), proposal[
        "problem"
    ]
    assert f"+{CURE}" in proposal["diff"] and proposal["comparison"]["paired"]

    [drafting] = filter(is_drafting, models.asked)
    run = [asked for asked in models.asked if not asked.schema]
    seen, tested = orders_in(drafting.text.lower()), orders_in(" ".join(asked.last.lower() for asked in run))
    assert (len(seen), len(tested), seen & tested) == (4, 14, set())
    assert (drafting.api, {asked.model for asked in run}) == ("anthropic", {"gpt-4o-mini"})

    for kind in ("agent", "service"):
        robot = server.caller(kind, kind, "admin")
        assert {refusal(decide(robot, proposal, verb)) for verb in ("publish", "dismiss")} == {
            (403, "person_required")
        }
    assert server.get("/v1/registry/prompt/a")["version"] == 1
    assert decide(server.http, proposal, "publish").json()["published_version"] == 2
    published = server.get("/v1/registry/prompt/a")
    assert (published["text"], published["proposal"]) == (good_prompt("a"), proposal["id"])
    assert refusal(decide(server.http, proposal, "publish")) == (409, "proposal_not_pending")
    assert refusal(server.http.post("/v1/proposals", json={"kind": "prompt", "name": "a"})) == (
        422,
        "no_evidence",
    )


def test_one_that_is_worse_is_not_queued_and_cannot_be_published(lab, models, name):
    models.script = script(f"{bad_prompt(name)}\nTalk of nothing else.")
    open_shop(lab, name, bad=3, good=8)
    proposal = propose(lab, name)
    assert (proposal["status"], proposal["validation"]["broken"]) == ("worse", 8)
    assert lab.get("/v1/proposals", name=name)["proposals"] == []
    assert refusal(decide(lab.http, proposal, "publish")) == (409, "proposal_not_pending")


def test_mending_rare_faults_by_breaking_common_cases_is_not_better(lab, models, name):
    usual = script(good_prompt(name))

    def breaks_two(asked):
        if not asked.schema and CURE in asked.system and "arrive" in asked.last:
            broken.setdefault(asked.last, len(broken) < 2)
            return "That is not something I do." if broken[asked.last] else "Tomorrow."
        return usual(asked)

    broken, models.script = {}, breaks_two
    open_shop(lab, name, bad=18, good=160)
    proposal = propose(lab, name, cases=24)
    assert proposal["comparison"]["decision"] == "better"
    assert proposal["validation"]["decision"] == "undecided"
    assert "18 of 178 recent runs" in proposal["validation"]["sentence"]


def test_evidence_is_bad_by_the_best_verdict_and_of_this_version(lab, models, name):
    models.script = lambda asked: Fail(400)
    converse(
        lab, "An older prompt.", refunds(3, 50), {"superwitness.prompt": f"{name}@1"}, fails=lambda _: True
    )
    lab.post(f"/v1/registry/prompt/{name}", text="An older prompt.")
    lab.post(f"/v1/registry/prompt/{name}", text=bad_prompt(name), labels=["production"])
    overruled, voted, *_ = converse(lab, bad_prompt(name), refunds(2) + deliveries(6))
    judge(lab.caller(name, "service", "verdicts:write"), overruled, "fail").raise_for_status()
    judge(lab.http, overruled, "pass")
    asked = {"kind": "prompt", "name": name}
    assert refusal(lab.http.post("/v1/proposals", json=asked)) == (422, "no_evidence")
    lab.post("/v1/votes", subject_ref=voted, vote="down", comment="It would not help me")
    proposal = propose(lab, name)
    assert [one["ref"] for one in proposal["evidence"]] == [voted]
    assert "It would not help me" in models.asked[0].text
    assert (proposal["status"], proposal["validation"]) == ("failed", None)


def test_too_few_cases_are_refused_before_any_model_is_called(lab, models, name):
    open_shop(lab, name, bad=3, good=2)
    assert refusal(lab.http.post("/v1/proposals", json={"kind": "prompt", "name": name})) == (
        422,
        "too_few_cases",
    )
    assert models.asked == []


def test_variables_are_kept_and_filled_as_they_were_and_a_stale_base_is_refused(lab, models, name):
    template = bad_prompt("{{shop}} in town")
    drafts = iter([good_prompt("Acme in town"), good_prompt("{{shop}} in town")])
    models.script = lambda asked: drafted(prompt=next(drafts)) if is_drafting(asked) else script("")(asked)
    lab.post(f"/v1/registry/prompt/{name}", text=template)
    converse(
        lab,
        bad_prompt("Acme in town"),
        refunds(9),
        {"superwitness.prompt": f"{name}@1"},
        fails=lambda _: True,
    )
    proposal = propose(lab, name)
    assert "drops the variable shop" in models.asked[1].last
    assert {asked.system for asked in models.asked if not asked.schema} == {
        bad_prompt("Acme in town"),
        good_prompt("Acme in town"),
    }
    lab.post(f"/v1/registry/prompt/{name}", text="By hand.", labels=["production"])
    assert refusal(decide(lab.http, proposal, "publish")) == (409, "stale_version")
    [listed] = lab.get("/v1/proposals", name=name)["proposals"]
    assert (listed["is_stale"], listed["closed_by"]) == (True, None)
    assert decide(lab.http, proposal, "dismiss").json()["status"] == "dismissed"


def test_a_draft_that_could_not_be_run_on_many_cases_has_no_decision(lab, models, name):
    usual = script(good_prompt(name))
    models.script = lambda asked: (
        Fail(400) if CURE in asked.system and "arrive" in asked.last else usual(asked)
    )
    open_shop(lab, name, bad=9, good=3)
    proposal = propose(lab, name)
    assert (proposal["status"], proposal["validation"]) == ("failed", None)
    assert "3 of 9 cases could not be run" in proposal["problem"]


def test_a_judge_that_only_speaks_of_the_cap_is_not_waited_for(lab, models, name):
    usual = script(good_prompt(name))
    models.script = lambda asked: "Raise SW_DAILY_SPEND_USD." if asked.is_judging else usual(asked)
    open_shop(lab, name, bad=9, good=0)
    assert "could not be run or scored" in propose(lab, name)["problem"]


@on_sqlite
def test_it_waits_for_the_spending_cap_and_then_goes_on(serve, models):
    models.script, clock = script(good_prompt("a")), Clock()
    server = serve(
        **models.environ | {"SW_MODEL": "local/small", "SW_DAILY_UNPRICED_CALLS": "15"}, clock=clock
    )
    open_shop(server, "a", bad=9, good=0)
    proposal = server.post("/v1/proposals", kind="prompt", name="a", agent_model="local/small")
    waiting = eventually(lambda: server.get(f"/v1/proposals/{proposal['id']}")["problem"])
    assert ("SW_DAILY_UNPRICED_CALLS" in waiting, len(models.asked)) == (True, 15)
    rest(server)
    clock.advance(days=1)
    assert settled(server, proposal)["validation"]["decision"] == "better"
    assert len(models.asked) == 1 + 6 * 4


def test_forgetting_a_run_withdraws_the_draft_that_was_written_from_it(lab, models, name):
    def parrot(asked):
        order = min(orders_in(asked.text)) if is_drafting(asked) else ""
        return script(f"{good_prompt(name)}\nAs with order {order}.")(asked)

    models.script = parrot
    open_shop(lab, name, bad=9, good=0)
    proposal = propose(lab, name)
    [quoted] = [one["ref"] for one in proposal["evidence"] if one["is_quoted"]]
    assert "repeats words" in proposal["notes"][0]
    forgotten = lab.post("/v1/forget", runs=[quoted])
    [copy] = forgotten["out_of_reach"]
    assert len(forgotten["runs"]) == 1 + 6
    assert proposal["experiment"] in copy
    after = settled(lab, proposal)
    assert (after["status"], after["draft"], after["diff"]) == ("failed", None, None)


def dated(**day):
    return {"type": "object", "properties": {"day": day}, "required": ["day"]}


ANY_TEXT, ISO = dated(type="string"), dated(type="string", pattern=r"^\d{4}-\d\d-\d\d$")


@pytest.mark.parametrize(
    ("current", "draft", "decision", "fixed"),
    [
        pytest.param(ANY_TEXT, ISO, "better", 8, id="tighter, as the calls bear out"),
        pytest.param(ISO, {"type": "object", "properties": {}}, "undecided", 0, id="looser"),
        pytest.param(
            ANY_TEXT, ANY_TEXT | {"required": ["day", "why"]}, "undecided", 0, id="tighter for no reason"
        ),
    ],
)
def test_a_tool_schema_wins_only_by_bringing_better_calls(lab, models, name, current, draft, decision, fixed):
    def model(asked):
        if is_drafting(asked):
            return drafted(description="Books a day.", parameters=json.dumps(draft))
        if asked.messages[-1][0] == "tool" or "Hello" in asked.last:
            return "Done."
        offered = asked.body["tools"][0]["function"]
        is_told = offered["description"] == "Books a day." and "pattern" in json.dumps(offered)
        more = {"why": "asked"} if "why" in offered["parameters"].get("required", ()) else {}
        return Call(
            name, {"day": "next week" if "vague" in asked.last and not is_told else "2027-01-05"} | more
        )

    models.script = model
    calls = [(f"Book a vague day {n}", {"day": "next week"}, "not a date") for n in range(12)]
    calls += [(f"Book day {n}", {"day": "2027-01-05"}, None) for n in range(4)]
    calls += [(f"Hello {n}", None, None) for n in range(2)]
    call_tool(lab, name, calls, {"description": "Books.", "parameters": current})
    lab.post(f"/v1/unregistered-tools/{name}")
    proposal = propose(lab, name, "tool")
    found = proposal["validation"]
    assert (found["decision"], found["fixed"], found["broken"], found["cases"]) == (decision, fixed, 0, 14)
    # The four good calls pass, and so does not calling where nothing was needed.
    passing = 14 if current is ANY_TEXT and not fixed else 4 + 2
    assert proposal["comparison"]["baseline"]["mean"] == pytest.approx(passing / 14)


def test_a_better_description_shows_against_a_test_copy_of_the_tool(lab, models, name):
    def model(asked):
        if is_drafting(asked):
            return drafted(description="Weekdays only.", parameters=json.dumps(ANY_TEXT))
        is_told = "Weekdays" in json.dumps(asked.body["tools"])
        return (
            "Done."
            if asked.messages[-1][0] == "tool"
            else Call(name, {"day": "Monday" if is_told else "Sunday"})
        )

    models.script = model
    call_tool(lab, name, [(f"Book {n}", {"day": "Sunday"}, "closed") for n in range(9)])
    lab.post(f"/v1/unregistered-tools/{name}")
    with closing(
        Endpoint(lambda _path, _headers, body: Fail(422) if b"Sunday" in body else {"result": 1})
    ) as tool:
        proposal = propose(lab, name, "tool", tool_url=f"{tool.url}/secret")
    assert proposal["problem"] is None
    assert (proposal["validation"]["decision"], proposal["validation"]["fixed"]) == ("better", 6)
    assert "/secret" not in json.dumps([proposal, lab.get(f"/v1/experiments/{proposal['experiment']}")])


def test_a_prompt_is_tested_with_its_tools_and_their_recorded_results(lab, models, name):
    def model(asked):
        if asked.schema:
            return script("Be kind.")(asked)
        return asked.last if asked.messages[-1][0] == "tool" else Call("find_order", {"id": 1})

    models.script = model
    lab.post(f"/v1/registry/prompt/{name}", text="Be brief.")
    for n in range(9):
        ref = send_agent(lab, [("find_order", {"id": 1}, f"parcel {n}")], asked=f"Where is order {n}?")
        judge(lab.http, ref, "fail").raise_for_status()
    lab.settle()
    proposal = propose(lab, name)
    rows = lab.get(f"/v1/experiments/{proposal['experiment']}/cells")["cases"]
    answers = [[cell["outputs"] for cell in row["cells"]] for row in rows]
    assert len(rows) == 6 and answers == [[[f"parcel {row['input'][-2]}"]] * 2 for row in rows]


def test_a_datasets_case_is_not_tested_if_the_drafter_saw_its_question(lab, models, name):
    models.script = script(good_prompt(name))
    open_shop(lab, name, bad=8, good=0)
    cases = [{"input": question.lower(), "context": "The policy."} for question in refunds(8)]
    lab.post(f"/v1/datasets/{name}", cases=cases)
    proposal = propose(lab, name, dataset=name)
    drafting, *others = models.asked
    seen, tested = orders_in(drafting.text), orders_in(" ".join(asked.last for asked in others))
    assert (len(seen), len(tested), seen & tested, proposal["dataset"]) == (2, 6, set(), name)
