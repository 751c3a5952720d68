"""The server at `SW_URL`. This module imports none of the store, so that commands can start quickly."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from superwitness.errors import Refusal, SuperWitnessError
from superwitness.runs.unclaimed import with_source
from superwitness.settings import CoreSettings


class Remote:
    def __init__(self, settings: CoreSettings) -> None:
        headers = {"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else {}
        self.http = httpx.Client(
            base_url=settings.url or "", headers=headers, timeout=300, follow_redirects=True
        )

    def call(self, method: str, path: str, given: Mapping[str, Any]) -> Any:
        """The answer of an operation's route, as JSON values. A refusal is raised."""
        values = {name: value for name, value in msgspec.to_builtins(given).items() if value is not None}
        if "{run_id}" in path and "ref" in values:
            values["source"], values["run_id"] = with_source(values.pop("ref")).split(":", 1)
        path = re.sub(r"\{(\w+)\}", lambda match: _segment(match[1], values.pop(match[1])), path)
        placed: dict[str, Any] = {"params" if method in ("GET", "DELETE") else "json": values}
        try:
            response = self.http.request(method, path, **placed)
            answer: Any = response.json() if response.content else None
            if response.is_error:
                raise Refusal(response.status_code, answer["error"]["code"], answer["error"]["message"])
        except httpx.HTTPError as error:
            raise SuperWitnessError(f"the server at SW_URL is not answering: {error}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise SuperWitnessError(
                f"SW_URL answered {response.status_code}, and not as SuperWitness does"
            ) from error
        return answer


def _segment(name: str, value: Any) -> str:
    """Left as they are, an empty value or dots would make the address of something else."""
    if value == "":
        raise Refusal(400, f"invalid_{name}", f"{name}: must not be empty")
    return quote(str(value), safe="").replace(".", "%2E")
