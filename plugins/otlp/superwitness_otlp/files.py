"""OTLP in files: JSON, one protobuf request, or the length-prefixed messages of the Collector's exporter."""

from collections.abc import Iterator
from itertools import count

import zstandard

from superwitness.plugin import Host, Refusal
from superwitness.plugin.access import Principal
from superwitness.plugin.importing import MAX_RECORD, ZSTD_MAGIC, Imported, Importer, ImportFile
from superwitness.plugin.telemetry import Telemetry
from superwitness_otlp.decoding import decode
from superwitness_otlp.evaluations import record_evaluations

_KEPT = {"resourceSpans", "resourceLogs"}
_METRICS = "resourceMetrics"
# Every protobuf request opens with its first field, which is length-delimited.
_PROTOBUF = b"\x0a"


def _is_framed(head: bytes) -> bool:
    """Each message follows its size in four bytes, big-endian. Text never starts with such a size."""
    plausible = 8 < int.from_bytes(head[:4]) < 2**27 and b"\0" not in head[4:6]
    return plausible and head[4:].startswith((_PROTOBUF, b'{"', ZSTD_MAGIC))


def _from_protobuf(body: bytes) -> tuple[Telemetry, list[str]]:
    """The encoding does not name its signal, but read as another one it has no ids or times."""
    for signal in ("traces", "logs"):
        try:
            telemetry, rejected = decode(signal, body, is_json=False)
        except Refusal:
            continue
        if telemetry.spans or any(log.at_ns for log in telemetry.logs):
            return telemetry, rejected
    raise Refusal(400, "invalid_body", "it holds no OTLP spans or logs")


def _whole(file: ImportFile) -> bytes:
    with file.open() as stream:
        if len(body := stream.read(MAX_RECORD)) < MAX_RECORD:
            return body
    raise Refusal(413, "body_too_large", f"a request is over {MAX_RECORD >> 20} MB")


def _is_json(file: ImportFile) -> bool:
    return any(not value.keys().isdisjoint({*_KEPT, _METRICS}) for value in file.sample)


class OtlpFiles(Importer):
    name = "otlp"

    def recognises(self, file: ImportFile) -> bool:
        if _is_framed(file.head) or _is_json(file):
            return True
        try:
            return file.head.startswith(_PROTOBUF) and not file.sample and bool(_from_protobuf(_whole(file)))
        except Refusal:
            return False

    def read(self, file: ImportFile) -> Iterator[Imported]:
        for line, place, body, is_json in self._requests(file):
            try:
                telemetry, rejected = decode("data", body, is_json=True) if is_json else _from_protobuf(body)
            except Refusal as refusal:
                file.report(line, place + str(refusal).removeprefix("the body is "))
                continue
            for reason in rejected:
                file.report(line, place + reason)
            yield Imported(telemetry)

    def _requests(self, file: ImportFile) -> Iterator[tuple[int | None, str, bytes, bool]]:
        if _is_framed(file.head):
            for number, body in _messages(file):
                yield None, f"message {number}: ", body, body.startswith(b"{")
        elif _is_json(file):
            for record in file.records(only_new=True):
                keys = record.value.keys() if isinstance(record.value, dict) else {""}
                if keys & _KEPT:
                    yield record.line, "", record.text.encode(), True
                elif _METRICS in keys:
                    file.report(None, "its metrics are left out: only traces and logs are kept")
                elif keys:
                    file.report(record.line, "not OTLP: it has neither `resourceSpans` nor `resourceLogs`")
        else:
            yield None, "", _whole(file), False

    def after_ingest(self, host: Host, telemetry: Telemetry, sender: Principal) -> list[str]:
        return record_evaluations(host, telemetry, sender)


def _messages(file: ImportFile) -> Iterator[tuple[int, bytes]]:
    with file.open() as stream:
        for number in count(1):
            if not (prefix := stream.read(4)):
                return
            if (size := int.from_bytes(prefix)) > MAX_RECORD:
                file.report(None, f"message {number} claims over {MAX_RECORD >> 20} MB; the rest is left out")
                return
            body = stream.read(size)
            if len(prefix) < 4 or len(body) < size:
                if not file.growing:
                    file.report(None, f"message {number} is cut short")
                return
            if not (body and file.is_new(body)):
                continue
            try:
                if body.startswith(ZSTD_MAGIC):
                    body = zstandard.ZstdDecompressor().stream_reader(body).read(MAX_RECORD)
            except zstandard.ZstdError as error:
                file.report(None, f"message {number}: {error}")
                continue
            yield number, body
