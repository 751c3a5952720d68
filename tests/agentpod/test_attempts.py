import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from superwitness.testing.stand_in import Reply
from tests.support.api import refusal
from tests.support.fleet import ANA, RUN, Fleet, attempt, secret_file

FAILURES = {
    "slow": ("slow", "timeout", 504),
    "500": (Reply(status=500), "unavailable", 503),
    "401": (Reply({"error": "unauthorized"}, 401), "unauthorized", 502),
    "403": (Reply({"error": "forbidden"}, 403), "unauthorized", 502),
    "a proxy's 404": (Reply(b"no such page", 404), "unavailable", 503),
    "not JSON": (Reply(b"\xff<html>"), "unavailable", 503),
    "a list": (Reply([]), "unavailable", 503),
}


def products(answer):
    return answer["sources"]["superpipeline"], answer["sources"]["agentpod"]


@pytest.mark.parametrize("name", FAILURES)
def test_a_failing_hub_is_named_and_the_rest_answers(hasty_fleet, name):
    fault, status, code = FAILURES[name]
    hasty_fleet.hub.faults["evidence"] = fault
    document = hasty_fleet.server.get(RUN)
    assert (products(document), document["attempts"], document["run"]["stage"]) == (
        ("ok", status),
        [],
        "build",
    )
    assert (document["verdicts"][0]["judge"], document["verdicts"][0]["judge_kind"]) == (ANA, "unknown")
    assert refusal(hasty_fleet.server.http.get("/v1/runs/by-attempt/attempt_a")) == (
        code,
        f"agentpod_{status}",
    )


def test_a_ledger_of_another_run_or_board_is_not_shown(fleet):
    for change, status in (
        ({"external_run_id": "run_2"}, "unavailable"),
        ({"board_id": "brd_2"}, "not_found"),
    ):
        fleet.hub.faults["runs"] = Reply(fleet.hub.ledger | change)
        document = fleet.server.get(RUN)
        assert (document["sources"]["agentpod"], document["attempts"]) == (status, [])


def test_attempts_without_a_dispatch_are_shown(fleet):
    still_open = attempt("attempt_b", 9, None, ended_at=None, state="working", station_id="")
    fleet.hub.ledger |= dict.fromkeys(("board_id", "card_id", "dispatch")) | {"attempts": [still_open]}
    (shown,) = fleet.server.get(RUN)["attempts"]
    assert (shown["seq_to"], shown["ended_at"], shown["station"]) == (None, None, "unknown")


def test_an_attempt_leads_to_its_run(fleet):
    get = lambda id: fleet.server.http.get(f"/v1/runs/by-attempt/{id}")  # noqa: E731
    assert get("attempt_a").headers["location"] == RUN
    assert refusal(get("attempt_loose")) == (404, "attempt_has_no_run")
    assert refusal(get("attempt_z")) == (404, "attempt_not_found")


def test_callers_share_a_service_token_until_it_nearly_expires(any_fleet):
    exchanges = lambda: len(any_fleet.issuer.home.calls("service"))  # noqa: E731
    each = 2 if any_fleet.issuer.is_plane else 1
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: products(any_fleet.server.get(RUN)), range(6))) == {("ok", "ok")}
    for seconds, rounds in ((200, 1), (71, 2)):
        any_fleet.clock.advance(seconds=seconds)
        any_fleet.server.get(RUN)
        assert exchanges() == rounds * each


def test_a_refused_token_is_dropped(fleet):
    fleet.server.get(RUN)
    fleet.issuer.service_tokens.clear()
    assert products(fleet.server.get(RUN)) == ("unauthorized", "unauthorized")
    assert products(fleet.server.get(RUN)) == ("ok", "ok")


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (Reply(status=423), "unauthorized"),
        (Reply(status=500), "unavailable"),
        (Reply({"access_token": "two\nlines", "expires_in": 300}), "unavailable"),
        ("slow", "timeout"),
    ],
)
def test_a_failed_exchange_fails_both_products(hasty_fleet, fault, status):
    hasty_fleet.plane.faults["service"] = fault
    assert products(hasty_fleet.server.get(RUN)) == (status, status)


def test_health_notices_a_missing_scope_and_a_wrong_secret(fleet, tmp_path):
    def health(server):
        # A check has one second, which a busy machine may use up.
        return next(found for _ in range(30) if "timeout" not in (found := products(server.get("/health"))))

    assert health(fleet.server) == ("ok", "ok")
    assert not any("authorization" in call.headers for call in fleet.hub.calls("health"))
    fleet.reset().issuer.service_scopes = []
    assert health(fleet.server) == ("unauthorized", "unauthorized")
    with Fleet(tmp_path, "hub") as other:
        server = other.serve(SW_HUB_CLIENT_SECRET_FILE=secret_file(tmp_path / "wrong", "wrong"))
        assert health(server) == ("unauthorized", "unauthorized")


def test_audiences_can_differ_from_addresses(tmp_path):
    with Fleet(tmp_path) as fleet:
        hub, pipeline = "https://hub.test", "https://pipeline.test/"
        fleet.audiences = {"Hub": hub, "Pipeline": pipeline}
        server = fleet.serve(SW_HUB_AUDIENCE=hub, SW_SUPERPIPELINE_AUDIENCE=pipeline)
        assert products(server.get(RUN)) == ("ok", "ok")
        assert {json.loads(call.body)["audience"] for call in fleet.plane.calls("service")} == {hub, pipeline}


def test_a_password_in_the_hubs_url_is_not_logged(tmp_path, caplog):
    caplog.set_level("INFO")
    with Fleet(tmp_path) as fleet:
        fleet.hub.take_down()
        server = fleet.serve(
            SW_HUB_URL=fleet.hub.url.replace("//", "//proxy:hunter2@"), SW_HUB_AUDIENCE="https://hub.test"
        )
        assert server.get(RUN)["sources"]["agentpod"] == "unavailable"
    logged = repr([vars(record) for record in caplog.records])
    assert (fleet.hub.url in logged, "hunter2" in logged) == (True, False)
