"""`superwitness doctor`: finds what is wrong with an installation, changing nothing, and says what to do."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec
import typer
from msgspec import Struct

from superwitness.cli.commands import command
from superwitness.cli.derived import AsJson
from superwitness.cli.render import print_answer
from superwitness.client import Client
from superwitness.errors import PluginError, SettingsError, SuperWitnessError
from superwitness.hooks.dispatch import Outcome, Pending, Source
from superwitness.hooks.vetting import closest
from superwitness.inspection import store
from superwitness.inspection.checks import Check, Problem
from superwitness.inspection.listing import ask_every_hook
from superwitness.operations import Context, operation
from superwitness.settings import Settings

if TYPE_CHECKING:
    from superwitness.host import Host

CHECK_TIMEOUT_S = 10
_REMEDIES = {
    "unauthorized": "Give it a credential that it accepts",
    "timeout": "See that it is reachable from here and not overloaded",
}


class Examined(Struct):
    name: str
    problems: list[Problem]


class Diagnosis(Struct):
    ok: bool
    """False if any problem is more than a warning."""
    checks: list[Examined]

    @classmethod
    def of(cls, checks: list[Examined]) -> "Diagnosis":
        return cls(all(problem.warning for check in checks for problem in check.problems), checks)


def known_variables(group: type[Settings] = Settings) -> set[str]:
    """Those of every group of settings that has been imported."""
    return set(group.variables()).union(*map(known_variables, group.__subclasses__()))


def _settings(host: "Host") -> Iterator[Problem]:
    known = known_variables()
    for name in sorted(name for name in host.environ if name.startswith("SW_") and name not in known):
        meant = closest(name, known)
        remedy = f"Did you mean {meant}?" if meant else "Unset it, or turn on the plugin that it is for."
        yield Problem(f"nothing reads {name}", remedy, warning=True)


def _plugins(host: "Host") -> Iterator[Problem]:
    for plugin in host.plugins.all.values():
        remedy = f"Upgrade or mend it, or leave it out with SW_PLUGINS=-{plugin.name}."
        yield from (Problem(f"{plugin.name}: {fault}", remedy) for fault in plugin.faults)
    if host.trace_engine is None:
        remedy = "Add embedded to SW_PLUGINS, or set up another engine."
        yield Problem("there is no trace engine, so spans are refused", remedy, warning=True)


def _failure(host: "Host", source: Source, outcome: Outcome[Any]) -> Problem:
    plugin = host.plugins.owner_of(source)
    names = [name for name in plugin.manifest.settings.variables() if name in host.environ] if plugin else []
    where = f"; check {', '.join(names)}" if names else ""
    remedy = _REMEDIES.get(outcome.status, "See that it is running and set up rightly")
    return Problem(f"{outcome.status}: {outcome.cause}", f"{remedy}{where}.")


def _sources(host: "Host") -> Iterator[Examined]:
    groups: dict[str, list[Any]] = {
        # One that only names runs, as an importer's does, has nothing that could be called ok.
        "run source": [one for one in host.run_sources.values() if type(one).check is not Source.check],
        "attempt source": host.attempt_sources,
        # An engine may keep its records or its marks in the store, whose state has been told already.
        "trace engine": [host.trace_engine] if host.db.ready else [],
        "log engine": [host.log_engine] if host.db.ready else [],
        "metric engine": [host.metric_engine],
        "authenticator": host.authenticators,
        "sink": host.verdict_sinks,
    }
    calls = [(f"{kind} {one.name}", one, one.check) for kind in groups for one in filter(None, groups[kind])]
    calls += [(check.name, check, check.examine) for check in host.collect("register_check", Check)]
    pending: list[Pending[Any]] = [
        host.dispatcher.start(source, method, timeout_s=CHECK_TIMEOUT_S) for _, source, method in calls
    ]
    for (name, source, _), outcome in zip(calls, (one.wait() for one in pending), strict=True):
        problems = outcome.value or [] if isinstance(source, Check) else []
        if outcome.failed:
            problems = [_failure(host, source, outcome)]
        elif not (isinstance(problems, list) and all(isinstance(one, Problem) for one in problems)):
            problems = [Problem("it did not return a list of Problem", "Tell the plugin's author.")]
        yield Examined(name, problems)


def examine(host: "Host") -> Diagnosis:
    ask_every_hook(host)
    checks = [Examined("settings", list(_settings(host))), Examined("plugins", list(_plugins(host)))]
    checks.append(Examined("database", store.database_problems(host)))
    if all(problem.warning for problem in checks[-1].problems):
        checks.append(Examined("migrations", store.migration_problems(host)))
    if host.db.ready:
        checks.append(Examined("background work", store.job_problems(host)))
    return Diagnosis.of([*checks, *_sources(host)])


def cannot_start(error: SettingsError | PluginError) -> Diagnosis:
    if isinstance(error, PluginError):
        return Diagnosis.of([Examined("plugins", [Problem(str(error), "Then run this again.")])])
    remedy = "Correct or unset it, then run this again for the other checks."
    return Diagnosis.of([Examined("settings", [Problem(line, remedy) for line in str(error).splitlines()])])


@operation("GET /v1/doctor", grant="admin")
def diagnose(context: Context) -> Diagnosis:
    """Check settings, plugins, database, migrations and each source, and say what to do about each fault."""
    return examine(context.host)


def _show(answer: dict[str, Any]) -> str:
    lines = []
    for check in answer["checks"]:
        lines += [] if check["problems"] else [f"ok       {check['name']}"]
        for problem in check["problems"]:
            label = "warning" if problem["warning"] else "FAULT"
            lines += [f"{label:9}{check['name']}: {problem['message']}", f"{'':9}→ {problem['remedy']}"]
    return "\n".join(lines)


def report(diagnosis: Diagnosis, *, as_json: bool) -> None:
    print_answer(msgspec.to_builtins(diagnosis), _show, as_json=as_json)


@command("doctor")
def doctor(client: Client, as_json: AsJson = False) -> None:
    """Find what is wrong with this installation, and say what to do. It exits 1 on a fault."""
    try:
        diagnosis = (
            msgspec.convert(client.call(diagnose), Diagnosis) if client.is_remote else examine(client.host)
        )
    except (SettingsError, PluginError) as error:
        diagnosis = cannot_start(error)
    except SuperWitnessError as error:
        remedy = "Check SW_URL, and that SW_API_KEY has the admin grant; unset SW_URL to check this machine."
        problem = Problem(str(error), remedy if client.is_remote else "Run this again.")
        diagnosis = Diagnosis.of([Examined("server", [problem])])
    report(diagnosis, as_json=as_json)
    raise typer.Exit(0 if diagnosis.ok else 1)
