"""Writes the reference pages and the command's short help from the code. Run it with `make docs`."""

import inspect
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer
from fastapi import APIRouter

from superwitness.cli import shortcuts
from superwitness.cli.app import all_commands
from superwitness.cli.program import build_program
from superwitness.client import Client
from superwitness.hooks import specs
from superwitness.hooks.loader import Plugin
from superwitness.host import Host
from superwitness.mcp.catalogue import ALWAYS_LISTED
from superwitness.settings import CoreSettings, Settings
from superwitness.web.parts import Page

ROOT = Path(__file__).parents[2]
_NOWHERE = "https://127.0.0.1:1"
SWITCHES = {
    **dict.fromkeys(("SW_PUBLIC_URL", "SW_HUB_URL", "SW_SUPERPIPELINE_URL", "SW_SINK_OTLP_URL"), _NOWHERE),
    **dict.fromkeys(("SW_TRACES_URL", "SW_LOGS_URL", "SW_METRICS_URL"), _NOWHERE),
    "SW_HUB_CLIENT_ID": "svc_docs",
    "SW_APP_CLIENT_ID": "docs",
    "SW_ALLOWED_PRINCIPALS": "prn_docs",
}
_OWN_ROUTES = {
    "/health": ("GET", "The state of each source. It needs no credential."),
    "/mcp": ("POST", "The [MCP tools](mcp.md), over streamable HTTP."),
    "/openapi.json": ("GET", "The JSON routes with their schemas, as OpenAPI."),
}


def bundled_host(**settings: str) -> Host:
    """With no plugin that happens to be installed beside ours."""
    bundled = sorted(folder.parent.name for folder in ROOT.glob("plugins/*/superwitness_*"))
    return Host({"SW_PLUGINS": ",".join(bundled), **settings})


@contextmanager
def whole_host() -> Iterator[Host]:
    """With the settings that make every plugin show all it has. It is never started, so it calls nothing."""
    with tempfile.NamedTemporaryFile("w") as secret:
        print("s" * 32, file=secret, flush=True)
        files = dict.fromkeys(("SW_HUB_CLIENT_SECRET_FILE", "SW_SESSION_SECRET_FILE"), secret.name)
        with bundled_host(**SWITCHES, **files) as host:
            if off := [p.name for p in host.plugins.all.values() if p.module and p.off and p.name != "fake"]:
                raise SystemExit(f"add to SWITCHES in {__file__} the settings that turn on {', '.join(off)}")
            yield host


def _line(text: object) -> str:
    return " ".join(str(text or "").split())


def _summary(text: str | None) -> str:
    return _line(inspect.cleandoc(text or "").partition("\n\n")[0])


def _about(function: Any) -> str:
    return _summary(function.__doc__ or inspect.getmodule(function).__doc__)


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[_line(cell).replace("|", r"\|") for cell in row] for row in rows]
    lines = [headers, ["---"] * len(headers), *cells] if cells else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _title(plugin: Plugin | None) -> str:
    return "Core" if plugin is None or plugin.is_core else f"The `{plugin.name}` plugin"


def _sections(
    headers: Sequence[str], rows: Iterable[tuple[Plugin | None, Sequence[object]]]
) -> Iterator[str]:
    grouped: dict[str, list[Sequence[object]]] = {}
    for plugin, row in rows:
        grouped.setdefault(_title(plugin), []).append(row)
    for title in sorted(grouped):
        yield from (f"## {title}", _table(headers, grouped[title]))


def setting_groups(host: Host) -> list[tuple[Plugin | None, type[Settings]]]:
    own: list[tuple[Plugin | None, type[Settings]]] = [(None, CoreSettings)]
    return own + [(plugin, plugin.manifest.settings) for plugin in host.plugins.all.values()]


def _default(field: Any) -> str:
    if field.is_required():
        return "required"
    unset = field.default_factory or field.default in (None, "", [], {}, ())
    return "" if unset else f"`{str(field.default).lower() if field.annotation is bool else field.default}`"


def _settings(host: Host) -> Iterator[str]:
    yield "Settings are environment variables. An empty one counts as unset. A duration is such as `90s`."
    rows = [
        (plugin, (f"`{name}`", _default(field), field.description))
        for plugin, group in setting_groups(host)
        for name, field in group.variables().items()
    ]
    yield from _sections(("Setting", "Default", "Meaning"), rows)


Route = tuple[Plugin | None, str, str, str, str]


def routes(host: Host) -> list[Route]:
    """Each route's plugin, method, path, grant and summary."""
    owner_of = host.plugins.owner_of
    found: list[Route] = [(None, method, path, "", text) for path, (method, text) in _OWN_ROUTES.items()]
    found += [
        (owner_of(op), op.method, op.path, op.grant or "any", _summary(op.description))
        for op in host.operations.values()
    ]
    pages = {(page.method, page.path): page for page in host.collect("register_page", Page)}
    for router in host.collect("register_router", APIRouter):
        route: Any
        for route in router.routes:
            for method in route.methods - {"HEAD"}:
                if page := pages.get((method, route.path)):
                    grant = "" if page.public else page.grant or "any"
                    text = f"Web app. {_about(page.function)}"
                    found.append((owner_of(page), method, route.path, grant, text))
                else:
                    found.append((owner_of(router), method, route.path, "", _about(route.endpoint)))
    return sorted(found, key=lambda route: (not route[2].startswith("/v1/"), route[2], route[1]))


def _routes(host: Host) -> Iterator[str]:
    yield (
        "Send a key as a bearer token or in `x-api-key`. `GET /openapi.json` has the arguments and answers "
        "of the JSON routes. Where no grant is shown, the route is public or checks its callers itself."
    )
    rows = [(plugin, (f"`{method} {path}`", *rest)) for plugin, method, path, *rest in routes(host)]
    yield from _sections(("Route", "Grant", "What it does"), rows)


def _tools(host: Host) -> Iterator[str]:
    yield (
        "They are served at `/mcp` and by `superwitness mcp`. Those marked ● are always "
        "[listed](../clients.md#which-tools-are-listed). Required arguments are in bold."
    )
    rows = []
    for name, op in sorted(host.operations.items()):
        if op.mcp:
            schema = op.arguments.input_schema(host)
            fields = [field for field in schema.get("properties", ()) if field in op.arguments.model_fields]
            marked = [f"**`{one}`**" if one in schema.get("required", ()) else f"`{one}`" for one in fields]
            row = (
                f"`{name}`" + " ●" * (name in ALWAYS_LISTED),
                op.grant or "any",
                ", ".join(marked),
                _summary(op.description),
            )
            rows.append((host.plugins.owner_of(op), row))
    yield from _sections(("Tool", "Grant", "Arguments", "What it does"), rows)


def program(host: Host) -> Any:
    return build_program(Client(host), all_commands(host))


def _commands(host: Host) -> Iterator[str]:
    yield "A command talks to the server at `SW_URL` if that is set, and otherwise works on the local store."
    root = program(host)
    for words in (command.words for command in all_commands(host)):
        command = root
        for word in words.split():
            command = command.commands[word]
        options = [one for one in command.params if one.opts[0].startswith("-")]
        arguments = [one for one in command.params if one not in options]
        usage = [words, *(one.name.upper() if one.required else f"[{one.name.upper()}]" for one in arguments)]
        rows = [(f"`{one.name.upper()}`", one.help) for one in arguments if getattr(one, "help", None)]
        rows += [(f"`{one.opts[0]}`", "Required. " * one.required + (one.help or "")) for one in options]
        yield f"## `superwitness {' '.join(usage)}`"
        yield from (inspect.cleandoc(command.help or ""), _table(("Argument", "Meaning"), rows))


def hooks(host: Host) -> dict[str, Any]:
    callers = vars(host.plugins.manager.hook)
    return {name: caller.spec.function for name, caller in callers.items() if caller.has_spec()}


def _hooks(host: Host) -> Iterator[str]:
    yield (specs.__doc__ or "").partition("\n\n")[2].strip()
    definers = {plugin.manifest.hookspecs: plugin for plugin in host.plugins.all.values()}
    rows = []
    for name, spec in sorted(hooks(host).items()):
        gives = re.sub(r".*?\[(?:\w+\.)*(\w+).*", r"\1", str(spec.__annotations__.get("return", "")))
        rows.append((definers.get(inspect.getmodule(spec)), (f"`{name}`", f"`{gives}`", spec.__doc__)))
    yield from _sections(("Hook", "Gives", "What that is"), rows)


def generate() -> dict[Path, str]:
    pages = {
        "commands": ("Commands", _commands),
        "hooks": ("Hooks", _hooks),
        "mcp": ("MCP tools", _tools),
        "routes": ("Routes", _routes),
        "settings": ("Settings", _settings),
    }
    files = {}
    with whole_host() as host:
        for stem, (title, write) in pages.items():
            blocks = [f"# {title}", "<!-- Generated by `make docs`. -->", *filter(None, write(host))]
            files[ROOT / f"docs/reference/{stem}.md"] = "\n\n".join(blocks) + "\n"
        if faults := [f"{p.name}: {fault}" for p in host.plugins.all.values() for fault in p.faults]:
            raise SystemExit(f"the references would be incomplete: {faults}")
    with bundled_host() as host:
        root = program(host)
        context = typer.Context(root, info_name="superwitness", terminal_width=100, **root.context_settings)
        files[ROOT / "superwitness/cli/help.txt"] = root.get_help(context) + "\n"
        files[shortcuts.FILE] = shortcuts.write_shortcuts(host.operations.values(), all_commands(host))
    return files


if __name__ == "__main__":
    for path, text in generate().items():
        path.write_text(text, encoding="utf-8")
