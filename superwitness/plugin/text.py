"""The public API for text, JSON, CSV and times, written as the server writes them."""

from superwitness.spreadsheets import unguarded as unguarded
from superwitness.spreadsheets import write_csv as write_csv
from superwitness.text import as_text as as_text
from superwitness.text import clip as clip
from superwitness.text import mend_surrogates as mend_surrogates
from superwitness.text import plural as plural
from superwitness.text import read_json as read_json
from superwitness.text import short_hash as short_hash
from superwitness.text import write_json as write_json
from superwitness.times import format_ns as format_ns
from superwitness.times import format_optional as format_optional
from superwitness.times import format_time as format_time
from superwitness.times import from_ns as from_ns
from superwitness.times import parse_duration as parse_duration
from superwitness.times import parse_time as parse_time
from superwitness.times import to_ns as to_ns
