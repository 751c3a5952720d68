"""The names of runs that no source claims."""

UNCLAIMED = "otlp"
"""The source of a run that only its telemetry tells of."""


def with_source(name: str) -> str:
    """A run's ref, from that or from what people have at hand: a bare trace id or `run.id`."""
    return name if ":" in name else f"{UNCLAIMED}:{name}"
