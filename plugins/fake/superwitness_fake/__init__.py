"""One made-up run, `superpipeline:brd_01/run_01`, behind all four source hooks, with `dev:` tokens."""

from typing import Any

from pydantic import Field

from superwitness.plugin import Host, Manifest, Operation, PluginSettings, RunSource, SettingsError, hookimpl
from superwitness.plugin.access import Authenticator
from superwitness.plugin.sources import TRANSCRIPT_OPERATIONS, AttemptSource
from superwitness.plugin.telemetry import LogEngine, TraceEngine
from superwitness_fake.products import FakeBoard, FakeHub
from superwitness_fake.telemetry import FakeLogs, FakeTraces
from superwitness_fake.tokens import DevTokens


class FakeSettings(PluginSettings):
    fake_sources: bool = Field(False, description="Serve one made-up run, and accept `dev:` tokens.")

    def why_off(self) -> str | None:
        return None if self.fake_sources else "SW_FAKE_SOURCES is not set"


manifest = Manifest(settings=FakeSettings)


@hookimpl(tryfirst=True)
def register_run_source() -> RunSource:
    return FakeBoard()


@hookimpl(tryfirst=True)
def register_attempt_source() -> AttemptSource:
    return FakeHub()


@hookimpl(tryfirst=True)
def register_trace_engine() -> TraceEngine:
    return FakeTraces()


@hookimpl(tryfirst=True)
def register_log_engine() -> LogEngine:
    return FakeLogs()


@hookimpl
def register_operation() -> list[Operation[Any]]:
    return TRANSCRIPT_OPERATIONS


@hookimpl
def register_authenticator(host: Host) -> Authenticator:
    if not host.settings.listen.is_loopback:
        raise SettingsError("SW_LISTEN: with SW_FAKE_SOURCES anyone can make a token, so it must be loopback")
    return DevTokens()
