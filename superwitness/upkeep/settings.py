"""The settings of privacy and retention."""

from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, ByteSize, Field

from superwitness.hooks.loader import PluginSettings
from superwitness.settings import setting
from superwitness.telemetry.settings import PrivacySettings
from superwitness.times import parse_duration

_LONGEST = timedelta(days=100 * 365)


def _retention(text: str) -> timedelta | None:
    if text.lower() in ("forever", "never", "off", "0"):
        return None
    try:
        return min(parse_duration(text.lower().replace(" ", "")), _LONGEST)
    except ValueError:
        raise ValueError("must be a duration such as 30d or 12h, or `forever`") from None


class UpkeepSettings(PrivacySettings, PluginSettings):
    retention: Annotated[timedelta | None, BeforeValidator(_retention)] = setting(
        "30d", "How long a run's telemetry is kept after the last of it arrived, or `forever`."
    )
    retention_size: Annotated[ByteSize, Field(ge=10**6)] | None = Field(
        None, description="A cap on stored telemetry, such as `20GB`. Past it, the oldest runs expire early."
    )
