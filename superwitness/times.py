"""Times and durations as they are written on the wire and in settings."""

import re
from datetime import UTC, datetime, timedelta

import msgspec

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

_RFC3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(r"(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h|d)")


def utc_now() -> datetime:
    return datetime.now(UTC)


def from_ns(unix_ns: int) -> datetime:
    return EPOCH + timedelta(microseconds=unix_ns // 1000)


def to_ns(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND * 1000


def format_time(moment: datetime) -> str:
    """RFC 3339 in UTC, without trailing zeros in the fraction."""
    text: str = msgspec.to_builtins(moment.astimezone(UTC))
    return text[:-1].rstrip("0") + "Z" if moment.microsecond else text


def format_sortable(moment: datetime) -> str:
    """RFC 3339 in UTC at a fixed width, for clients that compare times as text."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def format_optional(moment: datetime | None) -> str | None:
    return format_time(moment) if moment else None


def format_ns(unix_ns: int) -> str:
    """Like `format_time`, to the nanosecond."""
    seconds, fraction = divmod(unix_ns, 10**9)
    text = (EPOCH + timedelta(seconds=seconds)).isoformat()[:-6]
    return f"{text}.{fraction:09d}".rstrip("0").rstrip(".") + "Z"


def parse_time(text: str) -> datetime:
    """Read RFC 3339, truncating to microseconds."""
    try:
        if len(text) <= 64 and _RFC3339.fullmatch(text.upper()):
            return datetime.fromisoformat(text.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError("must be an RFC 3339 time such as 2027-01-02T15:04:05Z")


def parse_duration(text: str) -> timedelta:
    """Read a positive Go duration such as `1500ms` or `1m30s`. `d` is a day."""
    parts = _DURATION_PART.findall(text)
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    if _DURATION_PART.sub("", text) or not 0 < seconds < 1e11:
        raise ValueError("must be a positive duration such as 1500ms, 2s, 1m30s or 30d")
    return timedelta(seconds=seconds)
