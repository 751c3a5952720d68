"""Calls models with the user's own keys: OpenAI, Anthropic, Gemini and OpenAI-compatible servers."""

from typing import Any

from superwitness.plugin import (
    Command,
    Job,
    Manifest,
    Migrations,
    Operation,
    bundled_migrations,
    hookimpl,
    operations_in,
)
from superwitness.plugin.upkeep import Eraser
from superwitness.plugin.web import NavLink, Page, pages_in
from superwitness_providers import accounts, cache, signing, spending, trials
from superwitness_providers.settings import ProviderSettings

manifest = Manifest(settings=ProviderSettings)


@hookimpl
def register_operation() -> list[Operation[Any]]:
    return operations_in(accounts, spending, trials, signing)


@hookimpl
def register_job() -> Job:
    return cache.EXPIRE


@hookimpl
def register_eraser() -> Eraser:
    return cache.CacheEraser()


@hookimpl
def register_migrations() -> Migrations:
    return bundled_migrations("providers")


@hookimpl
def register_page() -> list[Page]:
    from superwitness_providers import pages

    return pages_in(pages)


@hookimpl
def register_navigation() -> NavLink:
    return NavLink("Providers", "/settings/providers", "Settings", order=35)


@hookimpl
def register_command() -> Command:
    from superwitness_providers.commands import add_provider

    return add_provider
