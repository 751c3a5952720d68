import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from msgspec import Struct

from superwitness.plugin.steps import said
from superwitness_providers.public import (
    ModelError,
    Request,
    SpendingCapReached,
    ask,
    complete,
    embed,
    spending,
)
from tests.conftest import on_sqlite
from tests.support.api import refusal
from tests.support.commands import run_cli
from tests.support.models import Fail

HELLO = Request(messages=[said("user", "Hi")], max_tokens=20)
CALL_USD = (100 * 0.15 + 20 * 0.6) / 1e6


class City(Struct):
    city: str


def test_retry_waits_as_long_as_it_is_asked_to(host, models):
    times = []

    def script(_asked):
        times.append(time.monotonic())
        return Fail(429, {"Retry-After": "1"}) if len(times) == 1 else "At last."

    models.script = script
    assert complete(host, HELLO).text == "At last."
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    ("failure", "tries", "words"),
    [
        (Fail(400, message="no such model"), 1, "400: no such model"),
        (Fail(401, message="openai-test-key is wrong"), 1, "401: it refused the key$"),
        (Fail(429, {"Retry-After": "3600"}), 1, "wait of 3600 s"),
        (Fail(503, {"retry-after-ms": "1"}), 4, "answered 503"),
    ],
)
def test_failure_names_its_cause(host, models, failure, tries, words):
    models.script = lambda _asked: failure
    with pytest.raises(ModelError, match=words):
        complete(host, HELLO)
    assert len(models.asked) == tries


def test_cache_never_makes_two_samples_one(host, models):
    numbers = count(1)
    models.script = lambda _asked: str(next(numbers))
    samples = ["first", "second", "first", None, None]
    assert [complete(host, HELLO, sample=sample).text for sample in samples] == ["1", "2", "1", "3", "4"]
    assert spending(host).usd == pytest.approx(4 * CALL_USD)


def test_unreadable_reply_is_an_error_and_is_not_cached(host, models):
    models.script = lambda _asked: "Oslo, I think"
    with pytest.raises(ModelError, match="cannot be read"):
        ask(host, HELLO, City, sample="one")
    models.script = lambda _asked: '```json\n{"city": "Oslo"}\n```'
    assert ask(host, HELLO, City, sample="one") == City("Oslo")
    assert models.asked[-1].schema["additionalProperties"] is False


def test_concurrency_is_bounded(open_host, models):
    host, lock, under_way, seen = open_host(SW_MODEL_CONCURRENCY="3"), threading.Lock(), [], []

    def script(_asked):
        with lock:
            under_way.append(1)
            seen.append(len(under_way))
        time.sleep(0.1)
        return str(under_way.pop())

    models.script = script
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: complete(host, HELLO), range(12)))
    assert 1 < max(seen) <= 3


def test_calls_at_once_stay_under_the_cap(open_host, models):
    host = open_host(SW_DAILY_SPEND_USD=str(10 * CALL_USD))
    request = Request(messages=[said("user", "word " * 40)], max_tokens=20)
    models.latency_s = 0.05
    with ThreadPoolExecutor(16) as pool:
        errors = [future.exception() for future in [pool.submit(complete, host, request) for _ in range(30)]]
    assert {type(error) for error in errors if error} == {SpendingCapReached}
    assert 8 <= errors.count(None) == len(models.asked) <= 10


def test_call_that_timed_out_counts_as_the_most_that_it_could_cost(open_host, models):
    host, models.latency_s = open_host(SW_MODEL_TIMEOUT="50ms", SW_DAILY_SPEND_USD="0.001"), 1
    request = Request(messages=HELLO.messages, max_tokens=1000)
    with pytest.raises(ModelError, match="did not answer"):
        complete(host, request)
    with pytest.raises(SpendingCapReached):
        complete(host, request)


def test_unpriced_calls_have_a_cap_of_their_own(open_host):
    host, request = (
        open_host(SW_DAILY_UNPRICED_CALLS="2"),
        Request(model="local/mine", messages=HELLO.messages),
    )
    assert [complete(host, request).usd for _ in range(2)] == [None, None]
    with pytest.raises(SpendingCapReached, match="SW_DAILY_UNPRICED_CALLS"):
        complete(host, request)


def test_each_text_is_embedded_once(host, models):
    first = embed(host, ["a b", "c", "a b"], "local/embedder")
    assert embed(host, ["c", "d"], "local/embedder")[0] == first[1]
    assert models.embedded == ["a b", "c", "d"]


def test_stored_key_is_used_encrypted_and_never_shown(serve, models):
    server = serve(SW_OUTBOUND_ALLOW="127.0.0.1")
    assert refusal(server.http.post("/v1/model-trials", json={})) == (422, "no_model")
    body = {"url": f"{models.url}/v1", "key": "my-own-key", "default_model": "small"}
    assert "my-own-key" not in server.http.put("/v1/providers/mine", json=body).text
    assert server.post("/v1/model-trials")["model"] == "mine/small"
    assert models.asked[-1].headers["authorization"] == "Bearer my-own-key"
    with server.host.db.read() as connection:
        assert "my-own-key" not in str(connection.exec_driver_sql("SELECT * FROM providers").all())
    assert server.get("/v1/spending")["unpriced_calls"] == 1

    server.http.put("/v1/providers/mine", json={"url": f"{models.url}/other"})
    assert server.get("/v1/providers")["providers"][0]["key"] == "none"
    assert server.http.delete("/v1/providers/mine").json()["providers"] == []


def test_commands_add_a_provider_and_count_what_it_spends(host, models):
    settings = {
        "SW_HOME": str(host.settings.home),
        "SW_PLUGINS": "providers",
        "SW_OPENAI_URL": f"{models.url}/v1",
    }
    run_cli(settings, "provider", "add", "openai", "--default-model", "gpt-4o-mini", input="typed-key\n")
    assert "Hello." in run_cli(settings, "provider", "try").stdout
    with host.db.write() as connection:
        connection.exec_driver_sql("DELETE FROM providers")
    assert models.asked[0].headers["authorization"] == "Bearer typed-key"
    assert spending(host).usd == pytest.approx(CALL_USD)


@on_sqlite
def test_provider_url_from_a_user_follows_the_policy(server, models):
    body = {"url": f"{models.url}/v1"}
    assert refusal(server.http.put("/v1/providers/mine", json=body)) == (403, "url_not_allowed")
    member = server.caller("member", "human", "read", "verdicts:write")
    assert refusal(member.put("/v1/providers/mine", json=body)) == (403, "insufficient_scope")
