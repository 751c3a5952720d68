"""What the pages have in common."""

import json
from typing import Any

from starlette.responses import Response

from superwitness.plugin import Refusal
from superwitness.plugin.web import Visit
from superwitness_evals.datasets.files import Exported


def posted_json(visit: Visit, field: str) -> Any:
    """The JSON that was typed in a field, or `None` if it is blank."""
    try:
        return json.loads(visit.text(field).strip() or "null")
    except (ValueError, RecursionError) as error:
        label = field.removeprefix("config-")
        raise Refusal(400, f"invalid_{field}", f"{label}: is not JSON: {error}") from None


def download(exported: Exported) -> Response:
    """An export as a browser saves it."""
    kind = "text/csv" if exported.filename.endswith(".csv") else "application/json"
    headers = {
        "Content-Disposition": f'attachment; filename="{exported.filename}"',
        "Cache-Control": "no-store",
    }
    return Response(exported.text, media_type=kind, headers=headers)
