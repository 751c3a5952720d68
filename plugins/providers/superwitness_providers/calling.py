"""Calling a model: within the cap, through the cache, and with an answer of a stated shape."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from superwitness.plugin import Host
from superwitness.plugin.steps import Prices, Tokens
from superwitness.plugin.text import clip, to_ns, write_json
from superwitness.plugin.upkeep import masked
from superwitness_providers.accounts import Account, resolve
from superwitness_providers.adapters import ADAPTERS
from superwitness_providers.cache import key_of, recall, remember
from superwitness_providers.model import ModelError, ModelTimedOut, Reply, Request
from superwitness_providers.recent import Recent
from superwitness_providers.spending import Budget
from superwitness_providers.transport import Transport

T = TypeVar("T")
MISSHAPEN = (KeyError, IndexError, TypeError, AttributeError, ValueError)
"""What reading an answer of the wrong shape raises."""
_FENCE = re.compile(r"\A\s*(?:<think>.*?</think>\s*)?(?:```(?:json)?)?", re.DOTALL)


def estimate_usd(host: Host, model: str | None, input_tokens: int, output_tokens: int) -> float | None:
    """What a call would cost, or `None` if the model has no known price."""
    account, bare = resolve(host, model)
    return _price(host, _prices(host), account, bare, Tokens(input_tokens, output_tokens))


def _prices(host: Host) -> Prices:
    return Prices.load(host.db)


def _price(host: Host, prices: Prices, account: Account, model: str, tokens: Tokens | None) -> float | None:
    return prices.cost(account.name, model, to_ns(host.now()), tokens)[1] if tokens else None


def paid_call(
    host: Host,
    account: Account,
    model: str,
    call: tuple[str, dict[str, Any]],
    max_tokens: int,
    read: Callable[[dict[str, Any]], tuple[T, Tokens | None]],
) -> tuple[T, float | None, float]:
    """Send a path and body, and note the cost. Gives what `read` made, the dollars and the milliseconds."""
    prices, transport, budget = host.shared(Recent).get(_prices), host.shared(Transport), host.shared(Budget)
    name = f"{account.name}/{model}"
    # Text has fewer tokens than half its bytes, in any script.
    most_usd = _price(host, prices, account, model, Tokens(len(write_json(call[1])) // 2, max_tokens))
    with transport.slot(account), budget.hold(most_usd):
        try:
            body, duration_ms = transport.send(account, *call)
        except ModelTimedOut:
            budget.note(name, most_usd)
            raise
        usd = None
        try:
            made, tokens = read(body)
            usd = _price(host, prices, account, model, tokens)
        except MISSHAPEN as error:
            raise ModelError(f"the answer of {account.name} is not in its API's shape: {error!r}") from None
        finally:
            budget.note(name, most_usd if usd is None else usd)
    return made, usd, duration_ms


def _answer(host: Host, request: Request, sample: str | None, accept: Callable[[Reply], T]) -> T:
    account, model = resolve(host, request.model)
    adapter = ADAPTERS[account.kind]
    call = adapter.chat(model, request)
    key = key_of(account.url, call, sample) if sample is not None else None
    if key and (kept := recall(host, [key])):
        return accept(structs.replace(msgspec.json.decode(kept[key], type=Reply), cached=True))

    def read(body: dict[str, Any]) -> tuple[Reply, Tokens | None]:
        return (reply := adapter.reply(body)), reply.tokens

    reply, usd, duration_ms = paid_call(host, account, model, call, request.max_tokens, read)
    reply = structs.replace(reply, provider=account.name, model=model, usd=usd, duration_ms=duration_ms)
    accepted = accept(reply)
    if key and masked(host, text := write_json(reply).decode()) == text:
        remember(host, {key: text.encode()})
    return accepted


def complete(host: Host, request: Request, *, sample: str | None = None) -> Reply:
    """Call a model. It blocks, and raises `ModelError`.

    Nothing is cached unless `sample` names this draw, such as `case 7, repetition 2`. The same request
    under the same name then gets the same reply, and under any other name a new one.
    """
    return _answer(host, request, sample, lambda reply: reply)


def _closed(schema: Any) -> Any:
    """OpenAI's strict mode and Anthropic want every object closed and each of its fields required."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {name: _closed(value) for name, value in schema.items()}
    if closed.get("type") == "object" and "properties" in closed:
        closed |= {"required": list(closed["properties"]), "additionalProperties": False}
    return closed


def ask(host: Host, request: Request, shape: type[T], *, sample: str | None = None) -> T:
    """Call a model for a msgspec `Struct`. A reply that is not one is a `ModelError`, and is not cached.

    Vendors differ in the constraints that they take, so keep to plain types, lists and `Literal`.
    """
    whole = msgspec.json.schema(shape)
    definitions = whole["$defs"]
    schema = definitions.pop(whole["$ref"].rpartition("/")[2]) | (
        {"$defs": definitions} if definitions else {}
    )

    def accept(reply: Reply) -> T:
        text = _FENCE.sub("", reply.text).rstrip().removesuffix("```")
        try:
            return msgspec.json.decode(text, type=shape)
        except (msgspec.DecodeError, RecursionError) as error:
            cause = f"it was cut off at {request.max_tokens} tokens" if reply.cut_off else str(error)
            quoted = clip(masked(host, reply.text), 200)
            raise ModelError(f"the reply cannot be read ({cause}): {quoted!r}", "model_unreadable") from None

    return _answer(host, structs.replace(request, schema=_closed(schema)), sample, accept)
