"""Makes, lists, pauses and backfills rules."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, Host, Refusal, operation
from superwitness.plugin.access import require_administrator
from superwitness.plugin.operations import Time
from superwitness.plugin.store import batched
from superwitness.plugin.text import format_optional, format_time
from superwitness_evals.public import Name, find_scorer
from superwitness_monitor.fields import Deleted, show_list
from superwitness_monitor.rules.model import Definition
from superwitness_monitor.rules.queueing import queue_backfill
from superwitness_monitor.rules.sweeping import QUEUED, SWEEP
from superwitness_monitor.sifting import catch_up
from superwitness_monitor.tables import MONITOR_LOCK, rules, tasks


class Rule(Struct, kw_only=True):
    name: str
    enabled: bool
    scorer: str
    on: str
    scope: str | None
    config: str | None
    origin: list[str]
    sample: float
    below: float
    severity: str | None
    wait: str | None
    min_turns: int
    waiting: int
    """Its backlog, backfills included."""
    waiting_since: str | None
    held: str | None
    """Why the backlog is not moving, such as the spending cap."""
    scored: int
    low: int
    skipped: int
    errors: int
    updated_by: str
    updated_at: str


def _read(host: Host, *which: sa.ColumnElement[bool]) -> list[Rule]:
    counts: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
    oldest = defaultdict(list)
    with host.db.read() as connection:
        rows = connection.execute(sa.select(rules).where(*which).order_by(rules.c.name)).all()
        query = sa.select(tasks.c.rule, tasks.c.state, sa.func.count(), sa.func.min(tasks.c.due_at))
        query = query.where(tasks.c.rule.in_([row.name for row in rows])).group_by(
            tasks.c.rule, tasks.c.state
        )
        for name, state, count, due_at in connection.execute(query):
            counts[name][state] = count
            if state in QUEUED and due_at < host.now():
                oldest[name].append(due_at)
    return [
        Rule(
            **Definition.model_validate(row.definition).model_dump(),
            name=row.name,
            enabled=row.enabled,
            waiting=sum(counts[row.name][state] for state in QUEUED),
            waiting_since=format_optional(min(oldest[row.name], default=None)),
            held=row.held,
            scored=counts[row.name]["passed"] + counts[row.name]["low"],
            low=counts[row.name]["low"],
            skipped=counts[row.name]["skipped"],
            errors=counts[row.name]["error"],
            updated_by=row.updated_by,
            updated_at=format_time(row.updated_at),
        )
        for row in rows
    ]


def find_rule(host: Host, name: str) -> Rule:
    if not (found := _read(host, rules.c.name == name)):
        raise Refusal(404, "rule_not_found", f"there is no rule {name}; see superwitness rule list")
    return found[0]


def definition_of(rule: Rule) -> Definition:
    return Definition.model_validate({name: getattr(rule, name) for name in Definition.model_fields})


def _show(rule: dict[str, Any]) -> str:
    which = (
        " of " + " and ".join(picked)
        if (picked := list(filter(None, [rule["scope"], rule["config"]])))
        else ""
    )
    return (
        f"{rule['name']} {'applies' if rule['enabled'] else 'is paused. It would apply'} {rule['scorer']} to "
        f"{100 * rule['sample']:g}% of {rule['on']}s{which}. {rule['scored']:,} scored, {rule['low']:,} low, "
        f"{rule['errors']:,} errors, {rule['waiting']:,} waiting. {rule['held'] or ''}"
    ).strip()


class NamedRule(Arguments):
    name: Name


class SaveRule(Definition, NamedRule):
    enabled: bool | None = Field(
        None, description="By default a new rule is on, and an old one stays as it is."
    )


@operation(
    "POST /v1/rules/{name}",
    grant="admin",
    authorize=require_administrator,
    command="rule save NAME SCORER",
    show=_show,
)
def save_rule(context: Context, args: SaveRule) -> Rule:
    """Make or replace a rule, which scores a sample of the runs or sessions that finish from now on."""
    host = context.host
    find_scorer(host, args.scorer)
    # What finished before now belongs to the rule as it was, or to a backfill.
    catch_up(host)
    values: dict[str, Any] = {
        "definition": args.model_dump(include=set(Definition.model_fields)),
        "held": None,
    }
    values |= {"updated_by": context.caller.id, "updated_at": host.now()}
    with host.db.write(MONITOR_LOCK) as connection:
        old = connection.execute(sa.select(rules).where(rules.c.name == args.name)).first()
        if old and old.definition["on"] != args.on:
            connection.execute(tasks.delete().where(tasks.c.rule == args.name))
        values |= {"enabled": (old is None or old.enabled) if args.enabled is None else args.enabled}
        new = host.db.insert(rules).values(name=args.name, **values)
        connection.execute(new.on_conflict_do_update(index_elements=["name"], set_=values))
        if old:
            host.jobs.enqueue(connection, SWEEP.kind, args.name, key=args.name)
    context.status = 200 if old else 201
    return find_rule(host, args.name)


class Rules(Struct):
    rules: list[Rule]


_show_all = show_list(
    "rules",
    "name scorer on sample enabled scored low errors waiting held",
    "No rules. Try: superwitness rule save leaks secrets",
)


@operation("GET /v1/rules", grant="read", command="rule list", show=_show_all)
def list_rules(context: Context) -> Rules:
    """List the rules, each with its backlog and what it has scored."""
    return Rules(_read(context.host))


@operation("GET /v1/rules/{name}", grant="read", command="rule show NAME", show=_show)
def get_rule(context: Context, args: NamedRule) -> Rule:
    """Read a rule, with its backlog and what it has scored."""
    catch_up(context.host)
    return find_rule(context.host, args.name)


class SwitchRule(NamedRule):
    state: str = Field(pattern="^(on|off)$", description="`on` or `off`.")


@operation(
    "POST /v1/rules/{name}/switch",
    grant="admin",
    authorize=require_administrator,
    command="rule switch NAME STATE",
    show=_show,
)
def switch_rule(context: Context, args: SwitchRule) -> Rule:
    """Pause a rule or let it go on. While it is off it takes no runs, and its backlog waits."""
    host = context.host
    find_rule(host, args.name)
    catch_up(host)
    with host.db.write(MONITOR_LOCK) as connection:
        connection.execute(rules.update().where(rules.c.name == args.name).values(enabled=args.state == "on"))
        host.jobs.enqueue(connection, SWEEP.kind, args.name, key=args.name)
    host.jobs.wake()
    return find_rule(host, args.name)


@operation(
    "DELETE /v1/rules/{name}",
    grant="admin",
    authorize=require_administrator,
    command="rule delete NAME",
    show=Deleted.show,
)
def delete_rule(context: Context, args: NamedRule) -> Deleted:
    """Delete a rule and its backlog. Its verdicts and signals stay."""
    find_rule(context.host, args.name)
    with context.host.db.write(MONITOR_LOCK) as connection:
        connection.execute(rules.delete().where(rules.c.name == args.name))
        connection.execute(tasks.delete().where(tasks.c.rule == args.name))
    return Deleted(args.name)


class BackfillRule(NamedRule):
    since: Time | None = Field(None, description="Runs that started at or after this RFC 3339 time.")
    until: Time | None = Field(None, description="Runs that started before this time.")


class Backfill(Struct):
    matched: int
    sampled: int
    queued: int
    """The sampled ones that the scorer's present version has not scored, or that it failed on."""


@operation(
    "POST /v1/rules/{name}/backfill",
    grant="admin",
    authorize=require_administrator,
    command="rule backfill NAME",
    show=lambda done: (
        f"{done['matched']:,} match, {done['sampled']:,} are in the sample and {done['queued']:,} were queued"
    ),
)
def backfill_rule(context: Context, args: BackfillRule) -> Backfill:
    """Apply a rule to past runs, behind live ones. What it finds joins signals but notifies nobody."""
    host = context.host
    stored = find_rule(host, args.name)
    if not stored.enabled:
        raise Refusal(409, "rule_paused", f"{args.name} is paused; switch it on first")
    catch_up(host)
    rule, judge = definition_of(stored), find_scorer(host, stored.scorer).judge
    matched = rule.past(host, args.since, args.until)
    sampled, queued = list(filter(rule.takes, matched)), 0
    for refs in batched(sampled):
        with host.db.write(MONITOR_LOCK) as connection:
            queued += queue_backfill(host, connection, args.name, judge, refs)
    host.jobs.hurry(SWEEP, args.name)
    return Backfill(len(matched), len(sampled), queued)
