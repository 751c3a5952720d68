"""Who may change what is in production."""

from superwitness.plugin import Refusal
from superwitness.plugin.access import Principal
from superwitness_evals.public import may_evaluate


def may_draft(caller: Principal) -> None:
    """Prompts, tools and judges belong to no one project, so a key that is held to one may not touch them."""
    may_evaluate(caller)
    caller.require_project(None)


def may_publish(caller: Principal) -> None:
    """No grant makes up for not being a person: an agent must not be able to rewrite itself."""
    if caller.kind != "human":
        holder = "an agent" if caller.kind == "agent" else "a service"
        raise Refusal(403, "person_required", f"only a person may do this, and this is a key for {holder}")
    caller.require("admin")
    caller.require_project(None)
