"""What this feature adds to the host."""

from typing import TYPE_CHECKING, Any

from superwitness.cli.commands import Command
from superwitness.hooks.loader import Manifest
from superwitness.hooks.specs import hookimpl
from superwitness.inspection.checks import Check
from superwitness.jobs import Job
from superwitness.operations import Operation
from superwitness.store.migrate import Migrations, bundled_migrations
from superwitness.upkeep import erasers, forgetting
from superwitness.upkeep.checks import retention_problems
from superwitness.upkeep.expiry import expiry_jobs
from superwitness.upkeep.settings import UpkeepSettings
from superwitness.upkeep.trimming import TRIM

if TYPE_CHECKING:
    from superwitness.host import Host

manifest = Manifest(settings=UpkeepSettings, hookspecs=erasers)


@hookimpl
def register_operation() -> Operation[Any]:
    return forgetting.forget


@hookimpl
def register_command() -> list[Command]:
    from superwitness.upkeep.commands import backup, forget, restore

    return [backup, forget, restore]


@hookimpl
def register_job(settings: UpkeepSettings) -> list[Job]:
    return [forgetting.AGAIN, TRIM, *expiry_jobs(settings)]


@hookimpl
def register_check(host: "Host") -> Check:
    return Check("retention", lambda: retention_problems(host))


@hookimpl
def register_migrations() -> Migrations:
    return bundled_migrations("upkeep")
