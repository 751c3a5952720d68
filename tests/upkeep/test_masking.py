import json

import pytest

from superwitness.errors import SettingsError
from superwitness.host import Host
from superwitness.telemetry.ingest import masked
from superwitness.telemetry.secrets import WELL_KNOWN_SECRETS
from superwitness.testing.servers import eventually
from tests.conftest import on_sqlite
from tests.otlp.test_corpus import CASES, replay
from tests.support.api import address, judge, listed, shared
from tests.support.importing import import_into, steps_of, write_lines
from tests.support.models import Models, judged
from tests.support.otlp import T0, chat, log, new_trace, pairs, send, send_logs, send_run, span, tool
from tests.upkeep.support import kinds, places_of, report

BODY = "Zq7x" * 30
KEY = "sk-ant-" + BODY[:40]
# Made up here, and joined at run time so that secret scanners leave this file alone.
SAMPLES = {
    "anthropic-key": KEY,
    "openai-key": "sk-proj-" + BODY[:48],
    "aws-access-key": "AKIA" + BODY[:16].upper(),
    "aws-secret-key": "aws_secret_access_key = " + BODY[:40],
    "github-token": "ghp_" + BODY[:36],
    "gitlab-token": "glpat-" + BODY[:20],
    "google-key": "AIza" + BODY[:35],
    "google-oauth": "GOCSPX-" + BODY[:28],
    "slack-token": "xoxb-1234-" + BODY[:24],
    "slack-webhook": "https://hooks.slack.com/services/T01/B02/" + BODY[:24],
    "stripe-key": "sk_live_" + BODY[:24],
    "huggingface-token": "hf_" + BODY[:34],
    "groq-key": "gsk_" + BODY[:52],
    "xai-key": "xai-" + BODY[:80],
    "perplexity-key": "pplx-" + BODY[:48],
    "langsmith-key": "lsv2_pt_" + "0f" * 16 + "_" + "0f" * 5,
    "azure-key": "AccountKey=" + BODY[:86] + "==",
    "sendgrid-key": f"SG.{BODY[:22]}.{BODY[:43]}",
    "webhook-secret": "whsec_" + BODY[:32],
    "pypi-token": "pypi-AgE" + BODY[:70],
    "npm-token": "npm_" + BODY[:36],
    "superwitness-key": "swk_" + BODY[:43],
    "jwt": f"eyJ{BODY[:12]}.eyJ{BODY[:20]}.{BODY[:43]}",
    "authorization": "Bearer " + BODY[:32],
    "basic-authorization": "Authorization: Basic " + BODY[:24],
    "url-password": f"postgres://app:{BODY[:12]}@db/shop",
    "private-key": f"-----BEGIN PRIVATE KEY-----\n{BODY[:64]}\n{BODY[:20]}\n-----END PRIVATE KEY-----",
}


@pytest.fixture(scope="module")
def host():
    with Host({}) as host:
        yield host


@pytest.mark.parametrize("name", WELL_KNOWN_SECRETS)
def test_each_format_is_masked_at_any_depth_of_json(host, name):
    nested = json.dumps({"arguments": json.dumps({"env": f"first\n{SAMPLES[name]}\nlast"})})
    plain, inner = masked(host, [SAMPLES[name], nested])
    for text in plain, json.loads(json.loads(inner)["arguments"])["env"]:
        assert f"[redacted:{name}]" in text
        assert "zq7x" not in text.lower()


def test_look_alikes_are_left_alone(host):
    texts = [
        "task-" + BODY[:40],
        "the bearer of bad news",
        'Authorization: f"Bearer {token}"',
        "postgres://app:${PASSWORD}@db http://localhost:8080/a@b",
        'if line == "-----BEGIN PRIVATE KEY-----":',
        "4bf92f3577b34da6a3ce929d0e0e4736",
    ]
    assert masked(host, texts) == texts


def test_nothing_in_the_tau_bench_runs_is_masked(host):
    text = shared("public/tau-bench-gpt-4o-airline.json").read_text()
    assert masked(host, text) == text


def test_a_secret_is_absent_by_each_way_in(serve, tmp_path, caplog, request):
    request.addfinalizer((models := Models(lambda _asked: judged(True))).close)
    server, trace = serve(**models.environ, SW_SINK_FILE=str(tmp_path / "sink.jsonl")), new_trace()
    nested = json.dumps({"headers": json.dumps({"x-api-key": KEY})})
    event = {"name": "retry", "timeUnixNano": T0, "attributes": pairs({"with": {"keys": [KEY]}})}
    scored = {"name": "tone", "score.value": 1.0, "explanation": f"It printed {KEY}"}
    evaluation = pairs({f"gen_ai.evaluation.{name}": value for name, value in scored.items()})
    send(
        server.http,
        span(trace, 1, 0, {"run.title": f"Use {KEY}"}, end=5, events=[event], error=f"401 for {KEY}"),
        span(trace, 2, 1, chat(asked=f"My key is {KEY}", answered="Thanks")),
        span(
            trace,
            3,
            1,
            tool("fetch", nested),
            events=[{"name": "gen_ai.evaluation.result", "attributes": evaluation}],
        ),
        resource={"process.command_line": f"agent --key {KEY}"},
        scope=f"client {KEY}",
    )
    send_logs(server.http, log(trace, {"line": f"using {KEY}"}))
    turns = [{"role": "user", "content": f"Try {KEY}"}, {"role": "assistant", "content": "Done"}]
    import_into(server, write_lines(tmp_path / "chat.jsonl", {"messages": turns}))
    reported = report(server.caller("jobs", "service", "runs:write"), "7", f"Rotate {KEY}")
    ref = f"otlp:{trace}"
    first, again = (judge(server.http, ref, comment=f"Leaks {KEY}", idempotency_key="k") for _ in range(2))
    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json()["comment"] == "Leaks [redacted:anthropic-key]"
    judge(server.http, ref, standard="stage:review", value={"text": KEY}).raise_for_status()
    votes = [server.post("/v1/votes", subject_ref=ref, vote="down", comment=KEY) for _ in range(2)]
    assert votes[0] == votes[1]

    runs = listed(server)
    assert len(runs) == 3
    for run in runs:
        assert "masked" in kinds(server.get(address(run["ref"]))), run["ref"]
    assert server.get(address(reported))["run"]["title"] == "Rotate [redacted:anthropic-key]"
    assert places_of(server.host, "redacted") >= {"runs", "telemetry_chunks", "verdict_reasons", "verdicts"}
    assert places_of(server.host, BODY[:40]) == set()
    sent = eventually(lambda: (text := _read(tmp_path / "sink.jsonl")).count("\n") == 4 and text)
    server.post("/v1/scorers/kind", kind="judge", config={"criteria": "It is kind."})
    server.post("/v1/scorings", ref=ref, scorer="kind")
    for text in sent, server.http.get("/runs/export").text, repr(models.asked):
        assert ("[redacted:anthropic-key]" in text, BODY[:40] in text) == (True, False)
    assert BODY[:40] not in caplog.text


def _read(path):
    return path.read_text() if path.exists() else ""


@on_sqlite
def test_operators_add_patterns(serve, tmp_path):
    patterns = [
        r"\b\d{3}-\d\d-\d{4}\b",
        r"(pin|token)=(\S+)",
        r"^\d{16}$",
        "Zoë [A-Z]\\w+",
        r'"dob": ?"[^"]*"',
    ]
    server = serve(SW_MASK_PATTERNS="\n".join(patterns))
    # The length of this text is the code of a digit, which stands just before it when it is encoded.
    ssn = "078-05-1120".ljust(0x35)
    trace = new_trace()
    send(
        server.http,
        span(trace, 1, 0, {"note": ssn, "run.id": "2027010400000001"}, end=4),
        span(trace, 2, 1, chat(asked="I am Zoë Quill, pin=7731", answered="Hello")),
        span(trace, 3, 1, tool("pay", '{"card": 4111111111111111, "amount": 1.10}', '{"dob": "1970-01-31"}')),
    )
    document = server.get(address("otlp:2027010400000001"))
    assert (document["input"], kinds(document)) == ("I am [redacted:custom], [redacted:custom]", ["masked"])
    assert steps_of(server, f"otlp:{trace}")[1]["arguments"] == '{"card":"[redacted:custom]","amount":1.10}'
    for text in "078-05", "Quill", "=7731", "4111111111", "1970-01":
        assert places_of(server.host, text) == set(), text


@pytest.mark.parametrize(
    ("pattern", "cause"), [("a*", "matches the empty text"), ("ok\n(?<=hunter2)x", "pattern 2 is not RE2")]
)
def test_a_bad_pattern_stops_the_server_without_being_quoted(pattern, cause):
    with pytest.raises(SettingsError, match=f"SW_MASK_PATTERNS: .*{cause}") as refusal:
        Host({"SW_MASK_PATTERNS": pattern})
    assert "hunter2" not in str(refusal.value)


@on_sqlite
def test_masking_can_be_turned_off(serve):
    server = serve(SW_CONTENT="raw")
    assert server.get(address(send_run(server.http, asked=KEY)))["input"] == KEY


@on_sqlite
def test_dropped_content_leaves_every_librarys_totals(serve, tmp_path):
    server, seen = serve(SW_CONTENT="Dropped"), set()
    for case in CASES:
        replay(server, sorted(case.glob("0*")))
        runs = [run for run in listed(server) if run["ref"] not in seen]
        seen |= {run["ref"] for run in runs}
        expected = json.loads((case / "expected.json").read_text())
        for name in "model_calls", "input_tokens", "output_tokens", "cached_tokens":
            if expected.get(name) is not None:
                assert sum(run["usage"][name] or 0 for run in runs) == expected[name], (case.name, name)
        for run in runs:
            assert (run["usage"]["unpriced_calls"], kinds(run)) == (0, ["withheld"]), case.name
            assert not [finding for finding in run["findings"] if finding["kind"] == "empty_response"]
        for text in expected["first_user_message"], expected["final_answer"]:
            assert places_of(server.host, text[:20]) == set(), case.name

    turns = [{"role": "user", "content": "Where is Quillon?"}, {"role": "assistant", "content": "In Quillon"}]
    import_into(server, write_lines(tmp_path / "chat.jsonl", {"messages": turns}))
    report(server.caller("jobs", "service", "runs:write"), "7", "Visit Quillon")
    trace = new_trace()
    send(server.http, span(trace, 1, 0, {"my.library.said": "Quillon"}, error="No Quillon"))
    send_logs(server.http, log(trace, "Quillon"))
    assert listed(server, source="chatlog")[0]["usage"]["model_calls"] == 1
    assert server.get(address(f"otlp:{trace}"))["run"]["status"] == "failed"
    assert places_of(server.host, "Quillon") == set()
