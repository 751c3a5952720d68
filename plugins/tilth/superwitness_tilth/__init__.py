"""Imports the session folders of Tilth, an unattended coding harness."""

from superwitness.plugin import RunSource, hookimpl
from superwitness.plugin.detecting import Detector
from superwitness.plugin.importing import Importer
from superwitness_tilth.faults import HarnessFaults
from superwitness_tilth.folders import TilthFolders
from superwitness_tilth.sessions import SOURCE


class TilthSource(RunSource):
    name = SOURCE


@hookimpl
def register_run_source() -> RunSource:
    return TilthSource()


@hookimpl
def register_importer() -> Importer:
    return TilthFolders()


@hookimpl
def register_detector() -> Detector:
    return HarnessFaults()
