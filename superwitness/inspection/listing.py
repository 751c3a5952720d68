"""`superwitness plugins`: what is installed, what it brings, and why it is off."""

from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from superwitness.access.sessions import SignIn
from superwitness.cli.commands import Command, command
from superwitness.cli.derived import AsJson
from superwitness.cli.render import print_answer, table
from superwitness.client import Client
from superwitness.hooks.loader import API_VERSION, Plugin
from superwitness.imports.importers import Importer
from superwitness.inspection.checks import Check
from superwitness.operations import Context, operation
from superwitness.upkeep.erasers import Eraser
from superwitness.web.parts import NavLink, Panel

if TYPE_CHECKING:
    from superwitness.host import Host

_ANSWERS = (
    *("run_sources", "attempt_sources", "trace_engine", "log_engine", "metric_engine", "verdict_sinks"),
    *("authenticators", "redactors", "dialects", "detectors", "run_observers", "meters", "job_kinds"),
    *("operations", "migrations"),
)


class Setting(Struct):
    """Values are never shown, since any plugin's may be a secret."""

    name: str
    description: str
    is_set: bool


class PluginState(Struct):
    name: str
    version: str
    state: Literal["on", "off", "broken"]
    why_off: str | None
    faults: list[str]
    hooks: list[str]
    """Empty, like `settings`, for a plugin that was not imported."""
    settings: list[Setting]
    requires: list[str]


class PluginList(Struct):
    api: int
    plugins: list[PluginState]


def ask_every_hook(host: "Host") -> None:
    """Hooks are called when first needed, so until then a fault in one is not known."""
    from fastapi import APIRouter

    from superwitness.host import Service

    for name in _ANSWERS:
        getattr(host, name)
    kinds = {
        "check": Check,
        "command": Command,
        "router": APIRouter,
        "service": Service,
        "importer": Importer,
        "eraser": Eraser,
        "sign_in": SignIn,
        "navigation": NavLink,
        "panel": Panel,
    }
    for noun, kind in kinds.items():
        host.collect(f"register_{noun}", kind)


def _state(host: "Host", plugin: Plugin) -> PluginState:
    module = plugin.module
    return PluginState(
        plugin.name,
        plugin.version,
        "broken" if plugin.faults else "off" if plugin.off else "on",
        plugin.off,
        plugin.faults,
        [name for name in dir(module) if host.plugins.manager.parse_hookimpl_opts(module, name) is not None],
        [
            Setting(name, field.description or "", bool(host.environ.get(name, "").strip()))
            for name, field in plugin.manifest.settings.variables().items()
        ],
        list(plugin.manifest.requires),
    )


def describe_plugins(host: "Host") -> PluginList:
    ask_every_hook(host)
    shown = [plugin for plugin in host.plugins.all.values() if plugin.faults or not plugin.is_core]
    return PluginList(API_VERSION, [_state(host, plugin) for plugin in shown])


@operation("GET /v1/plugins", grant="admin")
def list_plugins(context: Context) -> PluginList:
    """List the installed plugins: each one's version, hooks, settings and state, and why it is off."""
    return describe_plugins(context.host)


def _details(plugin: dict[str, Any]) -> str:
    lines = {
        "Why": plugin["faults"] or filter(None, [plugin["why_off"]]),
        "Hooks": [hook.removeprefix("register_") for hook in plugin["hooks"]],
        "Needs": plugin["requires"],
        "Settings": [one["name"] + " (set)" * one["is_set"] for one in plugin["settings"]],
    }
    return "\n".join(f"{label}: {text}" for label, items in lines.items() if (text := ", ".join(items)))


def _show(answer: dict[str, Any]) -> Any:
    headers = "Plugin", "Version", "State", "Details"
    rows = [(one["name"], one["version"], one["state"], _details(one)) for one in answer["plugins"]]
    return table(headers, rows, whole=headers[:3])


@command("plugins")
def plugins(client: Client, as_json: AsJson = False) -> None:
    """List the plugins, with their hooks, settings and state."""
    # Here the store is not needed, and may be the very thing that is broken.
    local = not client.is_remote
    answer = msgspec.to_builtins(describe_plugins(client.host)) if local else client.call(list_plugins)
    print_answer(answer, _show, as_json=as_json)
