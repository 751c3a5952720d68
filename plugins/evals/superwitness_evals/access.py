"""Who may change datasets and start experiments, and what things may be called."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from superwitness.plugin import Refusal
from superwitness.plugin.access import Principal

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
Name = Annotated[str, Field(pattern=f"^{NAME}$", description="Letters, digits, `_`, `.` and `-`.")]
Version = Annotated[int, Field(ge=1, le=999_999_999)]


class Strict(BaseModel):
    """A part of an operation's input, in which a misspelt field is refused."""

    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)


def may_evaluate(caller: Principal) -> None:
    """Every upstream token holds `verdicts:write`, which alone must not let an agent edit its own tests."""
    if not (caller.local or caller.kind == "human" or caller.holds("admin")):
        raise Refusal(403, "insufficient_scope", "only a person or one of this server's own keys may do this")
    caller.require("verdicts:write")
    caller.require("read")  # Cases, scores' reasons and experiments all give runs' content back.
