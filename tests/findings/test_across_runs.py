from types import SimpleNamespace

from superwitness.plugin import hookimpl
from superwitness.plugin.detecting import Detector, Finding
from superwitness.testing.servers import eventually
from tests.conftest import on_sqlite
from tests.support.api import address, listed, refusal
from tests.support.otlp import chat, new_trace, send, send_run, span, span_id, tool


def kinds(server, trace):
    server.settle()
    return [finding["kind"] for finding in server.get(address(f"otlp:{trace}"))["findings"]]


@on_sqlite
def test_a_run_that_stops_mid_work_went_silent_until_it_ends(serve):
    server, silent, answered = serve(SW_QUIET_AFTER="1s"), new_trace(), new_trace()
    send(server.http, span(silent, 2, 1, tool("deploy")), span(answered, 2, 1, chat(answered="Done")))
    assert eventually(lambda: kinds(server, silent)) == ["went_silent"]
    assert kinds(server, answered) == []
    send(server.http, span(silent, 1))
    assert kinds(server, silent) == []


def test_outliers_are_judged_against_their_own_configuration(serve):
    def run(server, tokens, seconds, version="1"):
        root = span(trace := new_trace(), 1, 0, chat(tokens), end=1 + seconds)
        send(server.http, root, resource={"service.version": version})
        return kinds(server, trace)

    server = serve()
    assert run(server, 900_000, 600) == []
    usual = [span(new_trace(), 1, 0, chat(10_000 + 100 * n), end=3 + n / 10) for n in range(25)]
    send(server.http, *usual, resource={"service.version": "1"})
    assert listed(server, finding="any") == []
    assert run(server, 900_000, 2) == ["cost_outlier"]
    server.close()
    server = serve()
    assert run(server, 10_000, 600) == ["duration_outlier"]
    assert run(server, 30_000, 8) == run(server, 900_000, 600, version="2") == []


def with_detectors(serve, *functions):
    detectors = [type("Own", (Detector,), {"name": f.__name__, "detect": f})() for f in functions]
    return serve(plugins={"own": SimpleNamespace(register_detector=hookimpl(lambda: detectors))})


@on_sqlite
def test_a_plugins_detector_is_heard_and_a_broken_one_is_named(serve):
    def chatty(self, summary):
        yield from [Finding("chatter", "warning", "Again.")] * 60
        yield Finding("short", "note", "The answer is short.", [summary.recording.steps[0].id])

    def broken(self, summary):
        yield Finding("odd", "fatal", "No such severity.")

    server = with_detectors(serve, broken, chatty)
    send_run(server.http)
    [run] = listed(server, finding="short")
    assert (len(run["findings"]), run["findings"][-1]["steps"]) == (50, [span_id(2)])
    notices = [notice["message"] for notice in run["notices"]]
    assert notices == ["The broken detector failed here.", "11 more findings are left out."]


def test_findings_are_listed_filtered_and_paged(serve):
    def three(self, summary):
        return [Finding(severity + "_kind", severity, "So.") for severity in ("note", "serious", "warning")]

    server = with_detectors(serve, three)
    refs = [send_run(server.http) for _ in range(3)]
    server.settle()
    whole = server.get("/v1/findings")
    assert [f["severity"] for f in whole["findings"]] == ["serious", "warning", "note"] * 3
    assert whole["counts"] == {"note_kind": 3, "serious_kind": 3, "warning_kind": 3}
    pages = [server.get("/v1/findings", limit=2)]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(server.get("/v1/findings", limit=2, cursor=cursor))
    assert [finding for page in pages for finding in page["findings"]] == whole["findings"]
    assert len(server.get("/v1/findings", severity="warning")["findings"]) == 6
    [one] = server.get("/v1/findings", ref=refs[1], finding="note_kind")["findings"]
    assert (one["ref"], one["kind"]) == (refs[1], "note_kind")
    assert server.get("/v1/findings", scope="elsewhere") == {
        "findings": [],
        "next_cursor": None,
        "counts": {},
    }
    assert refusal(server.http.get("/v1/findings?ref=otlp:nothing")) == (404, "run_not_found")
