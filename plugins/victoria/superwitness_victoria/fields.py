"""The names of the fields that are searched."""

SPAN_PREFIX = "span_attr:"
RESOURCE_PREFIX = "resource_attr:"

RUN_ID = "run.id"
BATCH = "superwitness.batch"
"""On records that we forwarded: which write. These sort by time."""
OURS = "superwitness.forwarded"
"""On the resources of records that we forwarded. It never varies, so Victoria can skip whole blocks by it."""
STREAM = "superwitness.stream"
"""On records that we forwarded, if they are filed under something other than their trace id."""
SESSION_IDS = ("session.id", "conversation.id", "gen_ai.conversation.id")
"""Where agents that make no traces put their session."""
