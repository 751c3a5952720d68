"""The public API for plugins: what most of them need. The rest is in this package's modules, by area.

Nothing else in `superwitness` is promised to plugins.
"""

from superwitness.cli.commands import Command as Command
from superwitness.cli.commands import command as command
from superwitness.client import Client as Client
from superwitness.errors import PluginError as PluginError
from superwitness.errors import Refusal as Refusal
from superwitness.errors import SettingsError as SettingsError
from superwitness.errors import SourceError as SourceError
from superwitness.errors import StoreUnavailable as StoreUnavailable
from superwitness.errors import SuperWitnessError as SuperWitnessError
from superwitness.hooks.loader import Manifest as Manifest
from superwitness.hooks.loader import PluginSettings as PluginSettings
from superwitness.hooks.specs import Some as Some
from superwitness.hooks.specs import hookimpl as hookimpl
from superwitness.hooks.specs import hookspec as hookspec
from superwitness.host import Host as Host
from superwitness.host import Service as Service
from superwitness.inspection.checks import Check as Check
from superwitness.inspection.checks import Problem as Problem
from superwitness.jobs import Job as Job
from superwitness.operations import Arguments as Arguments
from superwitness.operations import Context as Context
from superwitness.operations import Operation as Operation
from superwitness.operations import operation as operation
from superwitness.operations import operations_in as operations_in
from superwitness.runs.polling import PolledSource as PolledSource
from superwitness.runs.polling import RecentRun as RecentRun
from superwitness.runs.refs import RunRef as RunRef
from superwitness.runs.sources import RunFacts as RunFacts
from superwitness.runs.sources import RunSource as RunSource
from superwitness.runs.tables import RunStatus as RunStatus
from superwitness.settings import BaseUrl as BaseUrl
from superwitness.settings import CommaList as CommaList
from superwitness.settings import Duration as Duration
from superwitness.settings import Headers as Headers
from superwitness.settings import ListenAddress as ListenAddress
from superwitness.settings import setting as setting
from superwitness.store.migrate import Migrations as Migrations
from superwitness.store.migrate import bundled_migrations as bundled_migrations
