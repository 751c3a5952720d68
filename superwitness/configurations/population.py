"""The runs that a question about configurations is asked of."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from superwitness.configurations.selectors import parse_selector
from superwitness.operations import Arguments, Time
from superwitness.runs.filters import RunFilter
from superwitness.runs.tables import Origin

EXPERIMENT = "config.experiment"


class Population(Arguments):
    codes: ClassVar[Mapping[str, str]] = RunFilter.codes

    scope: str | None = Field(None, description="Runs of this project.")
    since: Time | None = Field(None, description="Runs that started at or after this RFC 3339 time.")
    until: Time | None = Field(None, description="Runs that started before this time.")
    origin: list[Origin] = Field(
        [],
        description="Where the runs came from. By default `production` and `import`, and `experiment` too "
        "if the selector names `config.experiment`, `config.variant` or an `id`.",
    )

    def runs_of(self, selector: str | None, **narrower: Any) -> RunFilter:
        named = {name for name, _ in parse_selector(selector or "")}
        usual = ["production", "import"] + ["experiment"] * bool(named & {EXPERIMENT, "config.variant", "id"})
        given = {"scope": self.scope, "since": self.since, "until": self.until}
        given |= {name: value for name, value in narrower.items() if value}
        return RunFilter.model_validate(given | {"config": selector, "origin": self.origin or usual})
