"""One `superwitness import`: finds the files, has them read, and sends what is new in batches."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from superwitness.client import Client
from superwitness.configurations.facets import FACET
from superwitness.errors import Refusal
from superwitness.imports.files import UNREADABLE, ImportFile
from superwitness.imports.importers import Imported, ImportedVerdict, Importer
from superwitness.imports.leftovers import LABELS
from superwitness.imports.storing import ImportReceipt, import_batch, pack, store_imported
from superwitness.summaries.making import ORIGIN
from superwitness.telemetry.records import Log, Span
from superwitness.text import short_hash, write_json

_BATCH_BYTES = 4 * 2**20
_MAX_PROBLEMS_KEPT = 1000
_RETRIES = 5
_SUMMARY_WAIT_S = 30


class Problem(Struct, frozen=True):
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.message}"


class Tally(Struct):
    files: int = 0
    traces: int = 0
    spans: int = 0
    logs: int = 0
    verdicts: int = 0
    new_verdicts: int = 0
    skipped: list[str] = []
    """Files inside a folder that no importer recognises."""
    problem_count: int = 0
    problems: list[Problem] = []


@dataclass
class _Watched:
    """What is remembered of a file from one pass to the next."""

    stamp: tuple[int, ...] = ()
    counted: bool = False
    seen: set[int] = field(default_factory=set)
    sent: dict[object, int] = field(default_factory=dict)
    problems: set[Problem] = field(default_factory=set)


def _claims(importer: Importer, file: ImportFile) -> bool:
    try:
        return importer.recognises(file)
    except UNREADABLE:
        raise
    except Exception as error:
        file.report(None, f"the {importer.name} importer failed to look at it ({error!r:.200})")
        return False


def _guarded(importer: Importer, file: ImportFile) -> Iterator[Imported]:
    """An importer that trips over one file costs neither what it has read nor the other files."""
    try:
        yield from importer.read(file)
    except UNREADABLE:
        raise
    except Exception as error:
        file.report(file.line, f"the {importer.name} importer failed ({error!r:.200}); the rest is left out")


class Import:
    def __init__(self, client: Client, config: Mapping[str, str], *, following: bool = False) -> None:
        self.tally = Tally()
        self.on_problem: Callable[[Problem], None] = lambda _problem: None
        self.on_progress: Callable[[str, int, int], None] = lambda _doing, _done, _total: None
        self._client = client
        self._config = config
        self._following = following
        self._importers = client.host.collect("register_importer", Importer)
        self._sender = None if client.is_remote else client.context().caller
        self._watched: dict[Path, _Watched] = {}
        self._traces: set[int] = set()
        self._labels = {FACET + name: value for name, value in config.items()}
        self._labels |= {ORIGIN: "import", LABELS: short_hash(write_json(config, sort_keys=True))}

    def read(self, paths: Sequence[Path]) -> None:
        """One pass over the files that are new or have changed."""
        changed = {}
        for path in dict.fromkeys(file for given in paths for file in self._files(given)):
            watched = self._watched.setdefault(path, _Watched())
            try:
                facts = path.stat()
            except OSError:
                continue  # It was moved away just now.
            if watched.stamp != (
                stamp := (facts.st_size, facts.st_ino, facts.st_mtime_ns, facts.st_ctime_ns)
            ):
                changed[path] = stamp
        done, total = 0, sum(stamp[0] for stamp in changed.values())
        for path, stamp in changed.items():
            try:
                for position in self._read_file(path, named=path in paths):
                    self.on_progress(path.name, done + position, total)
            except BaseException:
                # What was read may not have been stored, so the next pass starts this file afresh.
                self._watched[path].seen.clear()
                self._watched[path].sent.clear()
                raise
            self._watched[path].stamp = stamp
            done += stamp[0]
        if self._sender and changed:
            self.on_progress("Summarising", done, total)
            # A busy server on the same store may never be idle, and finishes whatever is left.
            self._client.host.summaries.catch_up(_SUMMARY_WAIT_S + self.tally.spans / 1000)

    def _files(self, path: Path) -> Iterator[Path]:
        try:
            if path.is_file():
                yield path
            elif path.is_dir():
                claims = (importer.files_in(path) for importer in self._importers)
                inside = next((files for files in claims if files is not None), None)
                for child in sorted(path.iterdir()) if inside is None else inside:
                    loops = child.is_symlink() and child.is_dir()
                    if not (child.name.startswith(".") or loops):
                        yield from self._files(child)
        except OSError as error:
            self._report(path, None, f"cannot be read: {error.strerror}")

    def _report(self, path: Path, line: int | None, message: str) -> None:
        problem, known = (
            Problem(str(path), line, message),
            self._watched.setdefault(path, _Watched()).problems,
        )
        if problem not in known:
            known.add(problem)
            self.tally.problem_count += 1
            if len(self.tally.problems) < _MAX_PROBLEMS_KEPT:
                self.tally.problems.append(problem)
            self.on_problem(problem)

    def _read_file(self, path: Path, *, named: bool) -> Iterator[int]:
        """Yields how far it has come."""
        watched = self._watched[path]
        file = ImportFile(
            path, self._config, self._following, lambda line, why: self._report(path, line, why), watched.seen
        )
        batch, size, importer = Imported(), 0, None
        try:
            importer = next((importer for importer in self._importers if _claims(importer, file)), None)
            if importer is None:
                self._pass_over(file, named=named)
                return
            self.tally.files += not watched.counted
            watched.counted = True
            for record, length in self._news(importer, file, watched):
                if size and size + length > _BATCH_BYTES:
                    self._send(importer, batch, file)
                    batch, size = Imported(), 0
                    yield file.position()
                size += length
                if isinstance(record, Span):
                    batch.telemetry.spans.append(record)
                elif isinstance(record, Log):
                    batch.telemetry.logs.append(record)
                else:
                    batch.verdicts.append(record)
        except UNREADABLE as error:
            if not (self._following and isinstance(error, EOFError | FileNotFoundError)):
                file.report(None, f"cannot be read: {getattr(error, 'strerror', None) or error}")
        if importer and size:
            self._send(importer, batch, file)
        yield 0

    def _pass_over(self, file: ImportFile, *, named: bool) -> None:
        if self._following and not (named and (file.sample or file.first_fault)):
            return  # It may be too young to tell.
        names = ", ".join(importer.name for importer in self._importers) or "none; see SW_PLUGINS"
        if not file.head:
            why = "the file is empty"
        elif file.first_fault and not file.sample:
            why = file.first_fault
        else:
            why = f"no importer recognises it (importers: {names})"
        if named or (file.first_fault and not file.sample and {".json", ".jsonl"} & {*file.path.suffixes}):
            file.report(None, why)
        else:
            self.tally.skipped.append(str(file.path))

    def _news(
        self, importer: Importer, file: ImportFile, watched: _Watched
    ) -> Iterator[tuple[Span | Log | ImportedVerdict, int]]:
        """Each record and its size, unless it was sent just so on an earlier pass."""
        for item in _guarded(importer, file):
            records: list[Span | Log | ImportedVerdict] = [*item.telemetry.spans, *item.telemetry.logs]
            for record in records + list(item.verdicts):
                if not isinstance(record, ImportedVerdict):
                    record.resource.attributes.update(self._labels)
                encoded = msgspec.msgpack.encode(record)
                if self._following and not isinstance(record, Log):
                    digest = hash(encoded)
                    name = hash((record.trace_id, record.span_id)) if isinstance(record, Span) else digest
                    if watched.sent.get(name) == digest:
                        continue
                    watched.sent[name] = digest
                yield record, len(encoded)

    def _send(self, importer: Importer, batch: Imported, file: ImportFile) -> None:
        try:
            receipt = self._deliver(importer, batch)
        except Refusal as refusal:
            if refusal.status != 413:
                raise
            file.report(None, f"a record is too large for the server: {refusal}")
            return
        spans, tally = batch.telemetry.spans, self.tally
        self._traces.update(hash(span.trace_id) for span in spans)
        tally.traces = len(self._traces)
        tally.spans += len(spans)
        tally.logs += len(batch.telemetry.logs)
        tally.verdicts += len(batch.verdicts)
        tally.new_verdicts += receipt.new_verdicts
        for problem in receipt.problems:
            file.report(None, problem)

    def _deliver(self, importer: Importer, batch: Imported, retries: int = _RETRIES) -> ImportReceipt:
        try:
            if self._sender:
                return store_imported(self._client.host, importer.name, batch, self._sender)
            answer = self._client.call(import_batch, importer=importer.name, batch=pack(batch))
            return msgspec.convert(answer, ImportReceipt)
        except Refusal as refusal:
            if refusal.status not in (429, 503) or not retries:
                raise
        time.sleep(_RETRIES + 1 - retries)
        return self._deliver(importer, batch, retries - 1)
