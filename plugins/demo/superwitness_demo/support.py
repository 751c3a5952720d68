"""A shop's support agent in two versions. The second checks the policy, and so is right more often."""

from dataclasses import replace

from superwitness_demo.performance import Agent, Performance

TOOLS = ("issue_refund", "send_replacement", "change_address", "cancel_order", "trace_parcel", "start_repair")
_PROMPT = "You are the support agent of an outdoor shop.\nLook up the order first.\nBe brief and kind."
_ADDED = "\nRead the policy before you promise anything.\nIf a tool fails, say so."
OLD = Agent(
    "storefront", "support", "1.4", "openai", "gpt-5-mini", _PROMPT, ("get_order", "read_policy", *TOOLS)
)
NEW = replace(OLD, version="2.0", provider="anthropic", model="claude-haiku-4-5", prompt=_PROMPT + _ADDED)

_ITEMS = (
    *("rain jacket", "camping stove", "head torch", "sleeping bag", "water filter"),
    *("trail backpack", "two-person tent", "down vest", "folding chair", "dry bag"),
)
# What is asked, the policy that applies, and what is then done.
_REQUESTS = (
    (
        "The {item} in order {order} doesn't suit me. Can I get a refund?",
        "Unused items are refunded within 30 days.",
        "refunded it to your original payment method",
    ),
    (
        "My {item} arrived damaged (order {order}). Could you send another?",
        "Damaged items are replaced free of charge.",
        "sent a replacement by express post",
    ),
    (
        "I've moved. Please send the {item} in order {order} to my work address.",
        "An address can change until the parcel ships.",
        "changed the delivery address",
    ),
    (
        "Please cancel order {order}, I bought the {item} twice by mistake.",
        "An order can be cancelled until it ships.",
        "cancelled the order and released the payment",
    ),
    (
        "Where is my {item}? Order {order} was due on Monday.",
        "A parcel three days late is traced with the carrier.",
        "asked the carrier to trace the parcel",
    ),
    (
        "Is the {item} from order {order} still under warranty? It has stopped working.",
        "Faults are repaired for two years.",
        "booked a free repair",
    ),
)
CASES = len(_ITEMS) * len(_REQUESTS)


def perform(run: Performance, case: int) -> None:
    item, kind, order = _ITEMS[case % len(_ITEMS)], case // len(_ITEMS), f"A-{4100 + 37 * case}"
    (question, policy, done), tool, chance = _REQUESTS[kind], TOOLS[kind], run.chance
    hard = case % 5 < 2
    run.good = chance.random() < ((0.72 if hard else 0.96) if run.agent is NEW else (0.25 if hard else 0.8))
    run.hear(question.format(item=item, order=order))
    if chance.random() < 0.04:
        run.stumble("429 Too Many Requests: the rate limit for this model was reached")
    total = 24 + 13 * (case % 11)
    found = {"order": order, "item": item, "total_usd": total, "status": "shipped" if kind == 4 else "paid"}
    run.use("get_order", {"order": order}, found, "I need the order's details before I can offer anything.")
    if run.agent is NEW or run.good:
        run.use(
            "read_policy", {"topic": tool.partition("_")[2]}, policy, "Check what the policy allows.", 0.1
        )
    down = ConnectionError("502 Bad Gateway from the order service")
    fault = "" if run.good else chance.choice(("loop", "ignored", "wrong", "wrong", "wrong", "cut"))
    if fault == "loop":
        for thought in ("The order qualifies, so I can go ahead.", *["That failed. I will try again."] * 3):
            run.use(tool, {"order": order}, down, thought, 1.2)
        return run.end("The agent stopped after reaching its limit of tool calls")
    if fault == "wrong":
        run.say(f"I'm sorry, but order {order} can no longer be changed. Please contact the manufacturer.")
    elif fault == "cut":
        run.say(f"Thanks for getting in touch about your {item}. Here is what I", finish="length")
    else:
        ticket = f"T-{chance.randrange(10_000, 99_999)}"
        run.use(tool, {"order": order}, down if fault else {"done": True, "ticket": ticket}, seconds=0.7)
        run.say(
            f"I found your **{item}** in order {order} and have {done}.\n\n"
            f"- Order total: ${total}\n- Reference: `{ticket}`\n\nYou'll get a confirmation by email shortly."
        )
    return run.end()
