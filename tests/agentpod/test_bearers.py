import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from superwitness.testing.stand_in import Reply
from tests.support.api import refusal
from tests.support.fleet import ANA, GRADER, ORG, OTHER_ORG, RUN, Fleet


def me(fleet, *who, **claims):
    return fleet.caller(*who, **claims).get("/v1/me")


def test_a_token_names_its_caller(any_fleet):
    found = me(any_fleet, email="ana@example.test").json()
    assert found.items() >= {"principal": ANA, "kind": "human", "email": "ana@example.test"}.items()
    assert (found["via"], found["grants"]) == ("bearer", ["read", "verdicts:write"])
    assert "runs:write" in me(any_fleet, GRADER, "service", scope="a runs:write").json()["grants"]


def test_a_persons_scopes_count_only_in_hub_mode(any_fleet):
    grants = me(any_fleet, scope="transcripts:read").json()["grants"]
    assert ("transcripts:read" in grants) is not any_fleet.issuer.is_plane


@pytest.mark.parametrize(
    "claims",
    [
        {"aud": "https://elsewhere.test"},
        {"iss": "https://elsewhere.test"},
        {"exp": 1},
        {"iat": None},
        {"kind": "robot"},
        {"org": None, "tenant": None},
        {"org": OTHER_ORG, "tenant": "fleet_b"},
        {"sub": "nobody"},
        {"key": Ed25519PrivateKey.generate()},
    ],
    ids=lambda claims: "-".join(claims),
)
def test_a_wrong_token_is_refused(any_fleet, claims):
    response = me(any_fleet, **claims)
    assert refusal(response) == (401, "unauthenticated")
    assert response.headers["www-authenticate"] == 'Bearer realm="superwitness"'


def test_what_is_no_token_fetches_no_keys(fleet):
    for token in ("words", "a.b.c", "eyJhbGciOiJub25lIiwia2lkIjoiazEifQ.e30.", "eyJhbGciOiJFZERTQSJ9.e30.AA"):
        assert fleet.server.client(token).get("/v1/me").status_code == 401
    assert fleet.plane.requests == []


def test_an_organisation_without_the_product_gets_the_flat_refusal(fleet):
    response = me(fleet, ent=["agentpod"])
    assert (response.status_code, response.json()) == (403, {"error": "product_not_enabled", "org": ORG})


def test_nobody_is_let_in_until_our_own_organisation_is_known(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.serve()
        fleet.plane.faults["service"] = Reply(status=500)
        assert refusal(me(fleet, org=OTHER_ORG)) == refusal(me(fleet)) == (503, "principal_unresolved")
        fleet.serve(SW_ALLOWED_TENANTS=f"{ORG}, {OTHER_ORG}")
        assert [me(fleet, org=org).status_code for org in (ORG, OTHER_ORG, f"org_{'c' * 20}")] == [
            200,
            200,
            401,
        ]


def test_without_a_hub_our_organisation_is_asked_with_superpipelines_audience(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.serve(SW_HUB_URL="", SW_SUPERPIPELINE_AUDIENCE="https://pipeline.test")
        assert me(fleet).status_code == 200
        assert [json.loads(call.body) for call in fleet.plane.calls("service")] == [
            {"audience": "https://pipeline.test"}
        ]


def test_a_new_key_is_fetched_but_unknown_keys_cannot_flood_the_issuer(fleet):
    assert me(fleet).status_code == 200
    fleet.issuer.add_key("k2")
    fleet.clock.advance(seconds=11)
    assert me(fleet, kid="k2").status_code == 200
    assert {me(fleet, kid=f"x{n}", key=fleet.issuer.keys["k1"]).status_code for n in range(5)} == {401}
    assert len(fleet.plane.calls("jwks")) == 2


def test_a_withdrawn_key_stops_working(fleet):
    fleet.issuer.add_key("old")
    assert me(fleet).status_code == 200
    key = fleet.issuer.keys.pop("old")
    fleet.clock.advance(minutes=10)
    assert me(fleet, kid="old", key=key).status_code == 401


@pytest.mark.parametrize("fault", [Reply(status=500), Reply({"keys": [{"kty": "RSA"}]}), Reply(b"x" * 2**21)])
def test_keys_outlast_an_outage_for_an_hour(fleet, fault):
    assert me(fleet).status_code == 200
    fleet.plane.faults["jwks"] = fault
    fleet.clock.advance(minutes=50)
    assert [me(fleet).status_code for _ in range(3)] == [200] * 3
    assert len(fleet.plane.calls("jwks")) == 2
    fleet.clock.advance(minutes=11)
    assert refusal(me(fleet)) == (503, "principal_unresolved")


def test_a_hub_account_is_resolved_and_its_suspension_noticed(old_fleet):
    assert me(old_fleet, "account_ana").json()["principal"] == ANA
    assert me(old_fleet, "account_ana", "agent").status_code == 401
    assert len(old_fleet.hub.calls("principals")) == 1
    old_fleet.hub.principals[ANA]["suspended"] = True
    old_fleet.clock.advance(seconds=30)
    assert refusal(me(old_fleet, "account_ana")) == (401, "unauthenticated")


def test_a_hub_that_cannot_say_is_not_taken_for_nobody(old_fleet):
    assert me(old_fleet, "account_ana").status_code == 200
    old_fleet.hub.faults["principals"] = Reply({"error": "identity_unavailable"}, 503)
    old_fleet.clock.advance(minutes=5)
    assert [me(old_fleet, name).status_code for name in ("account_ana", "account_ben")] == [200, 503]
    old_fleet.clock.advance(minutes=6)
    assert refusal(me(old_fleet, "account_ana")) == (503, "principal_unresolved")


def test_hub_mode_against_a_current_hub_names_the_cause(tmp_path, caplog):
    with Fleet(tmp_path) as fleet:
        server = fleet.serve(**{name: "" for name in fleet.settings if "PLANE" in name} | fleet.hub_mode)
        assert "SW_ORG_PLANE_ISSUER" in me(fleet).json()["error"]["message"]
        caplog.clear()
        assert server.get(RUN)["sources"]["agentpod"] == "unavailable"
        assert any("SW_ORG_PLANE_ISSUER" in getattr(record, "cause", "") for record in caplog.records)
