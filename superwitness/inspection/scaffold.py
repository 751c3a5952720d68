"""`superwitness plugins new`: writes a package with a working run source."""

import importlib.util
import re
import shlex
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from superwitness.cli.commands import command
from superwitness.client import Client
from superwitness.errors import SuperWitnessError
from superwitness.hooks.loader import API_VERSION
from superwitness.runs.unclaimed import UNCLAIMED
from superwitness.settings import SOURCE_NAME

TEMPLATE = Path(__file__).with_name("template")


@command("plugins new")
def new_plugin(
    client: Client,
    name: Annotated[str, typer.Argument(help="The plugin's name, which starts its runs' refs.")],
    folder: Annotated[Path | None, typer.Option(help="Where to write. Default: ./superwitness-NAME.")] = None,
) -> None:
    """Write an installable package with a working run source and its tests."""
    if not re.fullmatch(SOURCE_NAME, name) or name.endswith("-"):
        raise typer.BadParameter(
            "a name is up to 32 lower-case letters, digits and inner dashes, and starts with a letter"
        )
    word = name.replace("-", "_")
    package = f"superwitness_{word}"
    if name in (UNCLAIMED, *client.host.plugins.all) or importlib.util.find_spec(package):
        raise typer.BadParameter(f"the name {name} is taken by something that is installed")
    folder = folder or Path(f"superwitness-{name}")
    values = {"name": name, "word": word, "WORD": word.upper(), "Word": name.title().replace("-", "")}
    try:
        if folder.exists() and any(folder.iterdir()):
            raise SuperWitnessError(f"{folder} is not empty; choose another with --folder")
        for source in TEMPLATE.rglob("*.tmpl"):
            target = folder / source.relative_to(TEMPLATE).as_posix().replace("package", package)
            target.parent.mkdir(parents=True, exist_ok=True)
            text = Template(source.read_text(encoding="utf-8")).substitute(values, api=API_VERSION)
            target.with_suffix("").write_text(text, encoding="utf-8")
    except OSError as error:
        raise SuperWitnessError(f"cannot write to {folder}: {error.strerror}") from error
    steps = [
        f"cd {shlex.quote(str(folder))}",
        "pip install -e '.[test]'",
        "pytest",
        f"superwitness show {name}:1",
    ]
    print(f"Wrote {folder}. Next:", *steps, sep="\n  ")
