"""Finds a session's event log, which is all that is read: the other files are derived from it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from superwitness.plugin.importing import Imported, Importer, ImportFile, read_time, unreadable_time
from superwitness.plugin.text import as_text, short_hash, write_json
from superwitness_tilth.sessions import Session

_SESSION_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")
_TELLING = ("session_start", "session_resume", "context_reset", "memory_load", "model_call")


def _is_event(value: Any) -> bool:
    return isinstance(value, dict) and type(value.get("type")) is str and type(value.get("payload")) is dict


def _session_id(first: dict[str, Any], path: Path) -> str:
    """Events have no session id, but the branch is named after it, and a copy keeps that wherever it lies."""
    named = (as_text(first["payload"].get("branch")), path.resolve().parent.name)
    found = next(filter(None, map(_SESSION_ID.search, named)), None)
    return found[0] if found else short_hash(write_json(first, sort_keys=True), 16)


class TilthFolders(Importer):
    name = "tilth"

    def files_in(self, folder: Path) -> list[Path] | None:
        # Above all, `workspace` is the agent's own checkout, and may hold anything.
        if _SESSION_ID.fullmatch(folder.resolve().name) or (folder / "task-status.json").exists():
            return sorted(folder.glob("events.jsonl*"))
        return None

    def recognises(self, file: ImportFile) -> bool:
        return any(_is_event(value) and "ts" in value and value["type"] in _TELLING for value in file.sample)

    def read(self, file: ImportFile) -> Iterator[Imported]:
        session = None
        for record in file.records():
            if _is_event(event := record.value):
                session = session or Session(_session_id(event, file.path))
                session.add(event)
                if event.get("ts") and not read_time(event["ts"]):
                    file.report(record.line, unreadable_time(event["ts"]))
            else:
                file.report(record.line, "not a Tilth event: it needs a `type` and a `payload`")
        if session:
            yield session.imported()
