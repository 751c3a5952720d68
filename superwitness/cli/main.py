"""The entry point. It imports nothing heavy before it knows that it must."""

import gc
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path

from superwitness import __version__


def _has_only_bundled_plugins() -> bool:
    from importlib.metadata import entry_points

    points = entry_points(group="superwitness.plugins")
    return not os.environ.get("SW_PLUGINS") and all(p.dist and p.dist.name == "superwitness" for p in points)


def _runner(words: list[str]) -> Callable[[list[str]], None]:
    if os.environ.get("SW_URL") and _has_only_bundled_plugins():
        from superwitness.cli.shortcuts import find_shortcut

        if shortcut := find_shortcut(words):
            return shortcut.run
    from superwitness.cli.app import run_command

    return run_command


def main() -> None:
    # A terminal that cannot show a letter should not cost the whole answer.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] or ["serve"]
    if words in (["version"], ["--version"], ["-version"]):
        print(f"v{__version__}")
        return
    if words in (["--help"], ["-help"], ["-h"]) and _has_only_bundled_plugins():
        # Listing the commands means importing every plugin, so `make docs` has done it beforehand.
        print(Path(__file__).with_name("help.txt").read_text(encoding="utf-8"), end="")
        return
    # Imports and large answers make a great many objects and next to no cycles.
    gc.disable()
    run = _runner(words)
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    run(words)
