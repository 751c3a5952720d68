"""The public API for plugins whose commands print answers, or serve."""

from superwitness.access.first_start import Handover as Handover
from superwitness.cli.derived import AsJson as AsJson
from superwitness.cli.render import dollars as dollars
from superwitness.cli.render import more as more
from superwitness.cli.render import print_answer as print_answer
from superwitness.cli.render import table as table
from superwitness.serving import run_server as run_server
