"""Finds the chosen plugins, checks them and collects what their hooks give."""

import importlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy
import stevedore

from superwitness import __version__
from superwitness.errors import PluginError, SettingsError
from superwitness.hooks import specs
from superwitness.hooks.deadline import within
from superwitness.hooks.vetting import SAFETY_HOOKS, guards, hook_mistake, source_guards, vet
from superwitness.settings import CoreSettings, Settings

if TYPE_CHECKING:
    from superwitness.host import Host

log = logging.getLogger(__name__)
T = TypeVar("T")

API_VERSION = 1
GROUP = "superwitness.plugins"


class PluginSettings(Settings):
    """A plugin's own settings."""

    def why_off(self) -> str | None:
        """A reason for the plugin to stay off, such as "SW_HUB_URL is not set"."""
        return None


@dataclass(frozen=True)
class Manifest:
    """What a plugin says about itself, in a module attribute named `manifest`. It is optional."""

    api: int = API_VERSION
    settings: type[PluginSettings] = PluginSettings
    requires: tuple[str, ...] = ()
    """Plugins whose public modules this one imports. It is off if one of them is."""
    hookspecs: Any = None
    """A module of `@hookspec` functions that other plugins may implement. `Host.collect` calls them."""


@dataclass
class Plugin:
    name: str
    version: str = ""
    module: Any = None
    manifest: Manifest = field(default_factory=Manifest)
    settings: PluginSettings | None = None
    off: str | None = None
    """Why the plugin is not running."""
    faults: list[str] = field(default_factory=list)
    gave: list[Any] = field(default_factory=list)
    """The answers of its hooks so far."""

    @property
    def is_core(self) -> bool:
        return self.name.startswith("core.")


class Plugins:
    """Every installed plugin, on or off. `extra` adds modules that have no entry point, for tests."""

    def __init__(
        self,
        settings: CoreSettings,
        environ: Mapping[str, str],
        extra: Mapping[str, Any],
        features: Sequence[str],
    ) -> None:
        self._timeout = settings.plugin_timeout
        self.manager = pluggy.PluginManager("superwitness")
        self.manager.add_hookspecs(specs)
        installed = {point.name: point for point in entry_points(group=GROUP)}
        self.all = {
            name: Plugin(name, point.dist.version if point.dist else "")
            for name, point in sorted(installed.items())
        }
        for name in self._choose(settings.plugins):
            if name not in extra:
                self._import(installed[name])
        self.all |= {name: Plugin(name, module=module) for name, module in extra.items()}
        for feature in features:
            module = importlib.import_module(f"superwitness.{feature}.hooks")
            self.all[f"core.{feature}"] = Plugin(f"core.{feature}", __version__, module)
        self._configure(environ)
        # Before registering too: a dependant's hooks are unknown while the plugin that defines them is off.
        self._drop_dependants()
        for plugin in self.running:
            self._add_hookspecs(plugin)
        # pluggy calls the last registered first.
        for plugin in reversed(self.running):
            self._register(plugin)
        self._drop_dependants()

    @property
    def running(self) -> list[Plugin]:
        return [plugin for plugin in self.all.values() if plugin.module and not plugin.off]

    def _choose(self, chosen: Sequence[str]) -> list[str]:
        if unknown := [name for name in chosen if name.removeprefix("-") not in self.all]:
            raise SettingsError(
                f"SW_PLUGINS: {', '.join(unknown)} is not installed; installed are {', '.join(self.all)}"
            )
        named = [name for name in chosen if not name.startswith("-")] or list(self.all)
        for plugin in self.all.values():
            if plugin.name not in named or f"-{plugin.name}" in chosen:
                plugin.off = "SW_PLUGINS leaves it out"
        return [plugin.name for plugin in self.all.values() if not plugin.off]

    def _import(self, point: EntryPoint) -> None:
        plugin = self.all[point.name]
        try:
            found = within(self._timeout, lambda: stevedore.DriverManager[Any](GROUP, point.name))
            plugin.module = found.driver
        except Exception as error:
            self._turn_off(plugin, f"it failed to import: {error!r}", unsafe=source_guards(point.module))

    def _configure(self, environ: Mapping[str, str]) -> None:
        problems = []
        for plugin in self.running:
            manifest = getattr(plugin.module, "manifest", plugin.manifest)
            if not isinstance(manifest, Manifest):
                self._turn_off(plugin, f"its manifest is {type(manifest).__name__}, not a Manifest")
                continue
            if manifest.api != API_VERSION:
                self._turn_off(plugin, f"it needs plugin API {manifest.api}; this is {API_VERSION}")
                continue
            try:
                plugin.settings = manifest.settings.load(environ)
                plugin.manifest, plugin.off = manifest, plugin.settings.why_off()
            except SettingsError as error:
                problems.append(str(error))
            except Exception as error:
                self._turn_off(plugin, f"its settings could not be read: {error!r}")
        if problems:
            raise SettingsError("\n".join(problems))

    def _add_hookspecs(self, plugin: Plugin) -> None:
        try:
            if plugin.manifest.hookspecs:
                self.manager.add_hookspecs(plugin.manifest.hookspecs)
        except ValueError as error:
            self._turn_off(plugin, f"its hookspecs are wrong: {error}")

    def _register(self, plugin: Plugin) -> None:
        if mistake := hook_mistake(plugin.module, self.manager):
            self._turn_off(plugin, mistake)
            return
        try:
            self.manager.register(plugin.module, plugin.name)
        except (pluggy.PluginValidationError, ValueError) as error:
            self._turn_off(plugin, " ".join(str(error).split()))

    def _drop_dependants(self) -> None:
        for plugin in self.running:
            running = {other.name for other in self.running}
            if missing := [name for name in plugin.manifest.requires if name not in running]:
                self._turn_off(plugin, f"it needs the {missing[0]} plugin, which is off", fault=False)
                self._drop_dependants()
                return

    def _turn_off(self, plugin: Plugin, reason: str, *, unsafe: bool = False, fault: bool = True) -> None:
        if unsafe or guards(plugin.module):
            raise _unsafe(plugin, reason)
        if self.manager.has_plugin(plugin.name):
            self.manager.unregister(name=plugin.name)
        plugin.off = reason
        if fault:
            self._note(plugin, reason)

    def _note(self, plugin: Plugin, fault: str) -> None:
        if fault not in plugin.faults:
            plugin.faults.append(fault)
        log.error("plugin %s is broken: %s", plugin.name, fault)

    def owner_of(self, item: object) -> Plugin | None:
        return next((plugin for plugin in self.all.values() if any(item is own for own in plugin.gave)), None)

    def collect(
        self, hook: str, kind: type[T], host: "Host", *, first: bool = False, core: bool = False
    ) -> list[T]:
        """Call each implementation of a hook apart, so that a failure stays its own.

        `core` takes a look at the core's features alone, which leaves no record in `gave`.
        """
        collected: list[T] = []
        for implementation in reversed(getattr(self.manager.hook, hook).get_hookimpls()):
            plugin = self.all[implementation.plugin_name]
            if core and not plugin.is_core:
                continue
            offered = {"host": host, "settings": plugin.settings}
            try:
                call = partial(implementation.function, *(offered[name] for name in implementation.argnames))
                answer: Any = within(self._timeout, call)
                items = answer if isinstance(answer, list) else [] if answer is None else [answer]
                for item in items:
                    vet(item, kind)
                if hook == "register_verdict_sink":
                    _check_distinct([*collected, *items])
            except (SettingsError, PluginError):
                raise
            except Exception as error:
                if hook in SAFETY_HOOKS:
                    raise _unsafe(plugin, f"{hook} failed: {error!r}") from error
                self._note(plugin, f"{hook} failed: {error!r}")
                continue
            plugin.gave += [] if core else items
            collected += items
            if first and collected:
                break
        return collected


def _check_distinct(sinks: Sequence[Any]) -> None:
    """Two sinks of one name would share a place in the outbox, and the second would be sent nothing."""
    names = [sink.name for sink in sinks]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"there is already a sink named {repeated[0]}")


def _unsafe(plugin: Plugin, reason: str) -> PluginError:
    return PluginError(
        f"plugin {plugin.name} guards access or secrets and cannot run: {reason}. "
        f"Mend it, or leave it out with SW_PLUGINS=-{plugin.name}"
    )
