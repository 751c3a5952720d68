"""The hook by which a plugin gives its own pages something to show in the demo."""

from collections.abc import Callable
from typing import Any

from superwitness.plugin import Context, Host, Some, hookspec


@hookspec
def register_demo_data(host: Host, settings: Any) -> Some[Callable[[Context], None]]:
    """A function that adds to the store of `superwitness demo` once the fleet is in it. It calls no model."""
