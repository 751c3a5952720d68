"""A JSON Lines file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from superwitness.plugin import SourceError
from superwitness.plugin.judging import Verdict, VerdictSink
from superwitness.plugin.text import read_json, write_json

_LINE_START = b'{"id":"vrd_'
# Above the longest verdict.
_TAIL_BYTES = 2**20


class FileSink(VerdictSink):
    name = "file"

    def __init__(self, path: Path) -> None:
        self._path = path

    def check(self) -> None:
        nearest = next(path for path in (self._path, *self._path.absolute().parents) if path.exists())
        if nearest.is_dir() == (nearest == self._path) or not os.access(nearest, os.W_OK):
            raise SourceError(f"cannot append to {self._path}")

    def deliver(self, verdicts: Sequence[Verdict]) -> None:
        """The file is opened each time, so it may be rotated."""
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                _end_line(file)
                file.write(b"".join(write_json(verdict) + b"\n" for verdict in verdicts))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise SourceError(f"cannot append to {self._path}: {error.strerror or error}") from error


def _is_whole(line: bytes) -> bool:
    """An editor may have taken away the last newline, and that verdict will not be sent again."""
    try:
        return bool(read_json(line.decode()))
    except ValueError:
        return False


def _end_line(file: BinaryIO) -> None:
    """Drop a verdict that a crash cut short, which is about to be written again. Other text is kept."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 1))
    if file.read() in (b"", b"\n"):
        return
    file.seek(max(0, size - _TAIL_BYTES))
    torn = file.read().rpartition(b"\n")[2]
    if _LINE_START.startswith(torn[: len(_LINE_START)]) and not _is_whole(torn):
        file.truncate(size - len(torn))
    else:
        file.write(b"\n")
