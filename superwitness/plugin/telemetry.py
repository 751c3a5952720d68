"""The public API for plugins that take in, store or read spans and logs."""

from superwitness.telemetry.engines import RUN_STREAM as RUN_STREAM
from superwitness.telemetry.engines import SESSION_STREAM as SESSION_STREAM
from superwitness.telemetry.engines import Change as Change
from superwitness.telemetry.engines import Engine as Engine
from superwitness.telemetry.engines import Found as Found
from superwitness.telemetry.engines import LogEngine as LogEngine
from superwitness.telemetry.engines import MetricEngine as MetricEngine
from superwitness.telemetry.engines import Query as Query
from superwitness.telemetry.engines import TraceEngine as TraceEngine
from superwitness.telemetry.ingest import ingest as ingest
from superwitness.telemetry.ingest import stream_namer as stream_namer
from superwitness.telemetry.records import KEY_PROJECT as KEY_PROJECT
from superwitness.telemetry.records import STATUS_ERROR as STATUS_ERROR
from superwitness.telemetry.records import Attributes as Attributes
from superwitness.telemetry.records import Event as Event
from superwitness.telemetry.records import Link as Link
from superwitness.telemetry.records import Log as Log
from superwitness.telemetry.records import Resource as Resource
from superwitness.telemetry.records import Span as Span
from superwitness.telemetry.records import Telemetry as Telemetry
from superwitness.telemetry.records import run_id_of as run_id_of
