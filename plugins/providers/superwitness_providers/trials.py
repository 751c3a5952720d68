"""Finding out whether a model can be reached."""

from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, operation
from superwitness.plugin.steps import said
from superwitness_providers.calling import complete
from superwitness_providers.model import Request


class TryModel(Arguments):
    model: str | None = Field(None, max_length=200, description="`provider/model`; by default, the default.")


class Trial(Struct):
    model: str
    reply: str
    duration_ms: float
    usd: float | None


@operation("POST /v1/model-trials", grant="admin", command="provider try")
def try_model(context: Context, args: TryModel) -> Trial:
    """Send a model a few words, to see that its name, address and key work."""
    request = Request(model=args.model, messages=[said("user", "Say hello in one word.")], max_tokens=256)
    reply = complete(context.host, request)
    return Trial(f"{reply.provider}/{reply.model}", reply.text, round(reply.duration_ms), reply.usd)
