"""Text files that a command is given."""

import json
from pathlib import Path

from superwitness.plugin import SuperWitnessError

_MAX_BYTES = 2 * 2**20


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that PowerShell writes. Lines end in a newline alone."""
    if path.stat().st_size > _MAX_BYTES:
        raise SuperWitnessError(f"{path} is larger than {_MAX_BYTES // 2**20} MB")
    try:
        return path.read_text(json.detect_encoding(path.read_bytes()))
    except UnicodeError:
        raise SuperWitnessError(f"{path} is not UTF-8 text; save it as UTF-8") from None
