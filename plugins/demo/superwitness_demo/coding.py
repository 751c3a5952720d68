"""An agent that mends failing tests, sometimes at the second attempt."""

from superwitness_demo.performance import Agent, Performance

AGENT = Agent(
    "platform",
    "code-fixer",
    "0.9",
    "anthropic",
    "claude-sonnet-4-5",
    "You mend failing tests.\nRead before you edit, change as little as you can, and run the tests.",
    ("read_file", "edit_file", "run_tests"),
)

# The module, its symptom, the line at fault and the line that mends it.
_BUGS = (
    ("invoices", "totals are off by a cent", "round(total, 1)", "round(total, 2)"),
    ("paging", "the last page is missing", "count // size", "-(-count // size)"),
    ("sessions", "tokens expire an hour early", "datetime.now()", "datetime.now(UTC)"),
    ("search", "capitals find nothing", "term in title", "term.casefold() in title.casefold()"),
    ("retries", "the delay never grows", "delay * 1", "delay * 2"),
    ("exports", "the header row is dropped", "rows[1:]", "rows"),
    ("stock", "zero counts as in stock", "quantity >= 0", "quantity > 0"),
    ("coupons", "a discount can exceed the price", "price - discount", "max(0, price - discount)"),
)
CASES = len(_BUGS)


def perform(run: Performance, case: int) -> None:
    module, symptom, wrong, right = _BUGS[case]
    path, tests = f"src/{module}.py", {"path": f"tests/test_{module}.py"}
    source = f'def compute(request):\n    """For the {module} service."""\n    return {wrong}'
    failure = AssertionError(f"1 failed, 23 passed: {symptom}")
    run.hear(f"Fix the failing test in {module}: {symptom}.")
    tries = run.chance.choice((1, 1, 1, 2, 2, 3))
    for number in range(1, min(tries, 2) + 1):
        run.attempt = {"attempt.id": f"attempt_{run.trace_id[:6]}_{number}"}
        run.use(
            "read_file", {"path": path}, source, f"The test covers `{path}`, so I will start there.", 0.05
        )
        edit = {"path": path, "old": wrong, "new": right if number == tries else f"({wrong})"}
        run.use("edit_file", edit, "1 line changed", f"`{wrong}` would explain why {symptom}.", 0.05)
        run.use("run_tests", tests, "24 passed" if number == tries else failure, seconds=6)
    if tries > 2:
        for _ in range(3):
            run.use("run_tests", tests, failure, "The test may be flaky. I will run it once more.", 6)
        return run.end("The tests still fail after two attempts")
    run.say(
        f"Fixed in `{path}`; all 24 tests pass.\n\n```diff\n-    return {wrong}\n+    return {right}\n```"
    )
    return run.end()
