"""The public API for plugins that read telemetry as steps and messages, such as dialects."""

from superwitness.prices.book import Prices as Prices
from superwitness.steps.dialects import Dialect as Dialect
from superwitness.steps.dialects import Reading as Reading
from superwitness.steps.dialects import Turn as Turn
from superwitness.steps.messages import find_messages as find_messages
from superwitness.steps.messages import first_of as first_of
from superwitness.steps.messages import parsed as parsed
from superwitness.steps.messages import parsed_object as parsed_object
from superwitness.steps.messages import read_message as read_message
from superwitness.steps.messages import read_messages as read_messages
from superwitness.steps.messages import result_text as result_text
from superwitness.steps.model import Message as Message
from superwitness.steps.model import Part as Part
from superwitness.steps.model import Step as Step
from superwitness.steps.model import StepKind as StepKind
from superwitness.steps.model import Tokens as Tokens
from superwitness.steps.model import as_count as as_count
from superwitness.steps.model import as_usd as as_usd
from superwitness.steps.model import count_tokens as count_tokens
from superwitness.steps.model import said as said
from superwitness.steps.readable import unwrap_call as unwrap_call
