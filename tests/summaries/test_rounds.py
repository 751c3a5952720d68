from superwitness.plugin import hookimpl
from superwitness.plugin.steps import Dialect
from tests.support.api import listed
from tests.support.otlp import chat, new_trace, send, span


def test_traces_of_one_run_that_workers_summarise_side_by_side_make_one_run(spawn):
    server = spawn(SW_WORKERS="4")
    send(
        server.http, *(span(new_trace(), n + 1, 0, chat(1, 1) | {"run.id": f"r{n % 3}"}) for n in range(900))
    )
    assert sorted((run["ref"], run["usage"]["input_tokens"]) for run in listed(server)) == [
        (f"otlp:r{n}", 300) for n in range(3)
    ]


class Unstorable(Dialect):
    name = "unstorable"

    def read_span(self, span, step, reading):
        if span.name == "odd":
            step.start_ns = 10**30


class Plugin:
    @hookimpl
    def register_dialect(self):
        return Unstorable()


def test_a_run_that_cannot_be_summarised_is_listed_and_holds_up_no_other(serve):
    server, odd = serve({"odd": Plugin()}), new_trace()
    send(server.http, span(new_trace(), 1), span(odd, 1, name="odd", start=-9), span(new_trace(), 1))
    runs = {run["external_ref"]: run for run in listed(server)}
    assert [notice["kind"] for notice in runs.pop(odd)["notices"]][-1] == "unread"
    assert [run["status"] for run in runs.values()] == ["succeeded"] * 2
