"""What the hub recorded of the harness that ran an attempt."""

import hashlib
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, structs

from superwitness.plugin.sources import UNKNOWN
from superwitness.plugin.text import write_json

HASHED = ("harness", "harness_version", "model", "profile", "skill_release")


def digest_of(fields: Mapping[str, str]) -> str:
    """The hub's digest of these fields."""
    canonical = write_json({name: fields.get(name, "").strip() or UNKNOWN for name in HASHED}, sort_keys=True)
    return f"sha256:{hashlib.sha256(canonical).hexdigest()}"


# A failed lookup gives the real digest of nothing, which would group unrelated runs.
_SAYS_NOTHING = (UNKNOWN, digest_of({}))


class Fingerprint(Struct):
    digest: str
    harness: str
    harness_version: str
    model: str
    profile: str
    skill_release: str
    reported_by: Literal["harness", "station", "hub", ""]

    def shown(self) -> dict[str, str]:
        return {name: value or UNKNOWN for name, value in structs.asdict(self).items()}

    def facets(self) -> dict[str, str]:
        """Only what is known, so that the model which the run's telemetry names is not hidden."""
        shown = self.shown()
        return {name: shown[name] for name in ("digest", *HASHED) if shown[name] not in _SAYS_NOTHING}
