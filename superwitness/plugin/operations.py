"""The public API for the arguments, paging and heavy work of a plugin's operations."""

from superwitness.operations import Time as Time
from superwitness.operations import invalid as invalid
from superwitness.paging import Cursor as Cursor
from superwitness.paging import Limit as Limit
from superwitness.paging import offset_cursor as offset_cursor
from superwitness.paging import paged as paged
from superwitness.paging import read_offset as read_offset
from superwitness.runs.filters import RunFilter as RunFilter
from superwitness.runs.refs import RUN_PATH as RUN_PATH
from superwitness.runs.refs import RunArguments as RunArguments
from superwitness.workers import Workers as Workers
