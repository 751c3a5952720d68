"""The run source."""

import logging
import re
import time
from collections.abc import Mapping
from typing import Any, ClassVar

from superwitness.plugin import Host, RunFacts, RunSource, SourceError
from superwitness.plugin.sources import UNKNOWN, Cost
from superwitness.plugin.telemetry import Attributes
from superwitness.plugin.upstream import Product, ServiceTokens, Upstream
from superwitness_superpipeline.evidence import Evidence, EvidenceV1

log = logging.getLogger(__name__)

_ID = "[A-Za-z0-9][A-Za-z0-9_-]{0,127}"


class SuperPipeline(RunSource):
    """Names and claims runs, which is all that reports and telemetry need."""

    name = "superpipeline"
    ref_fields = ("board_id", "run_id")
    root_span = "dispatch"
    unknown_extra: ClassVar[Mapping[str, Any]] = {"card": {"id": UNKNOWN, "title": UNKNOWN}, "stage": UNKNOWN}

    def accepts(self, ref: str) -> bool:
        return re.fullmatch(f"{_ID}/{_ID}", ref) is not None

    def telemetry_id(self, ref: str) -> str:
        return ref.partition("/")[2] if self.accepts(ref) else super().telemetry_id(ref)

    def claim(self, run_id: str, attributes: Attributes) -> str | None:
        board, source = attributes.get("board.id"), attributes.get("external.source")
        # Other products have boards too. Only the hub's spans say whose run it is.
        ours = source == self.name if source else str(board).startswith("brd_")
        if board and ours and self.accepts(ref := f"{board}/{run_id}"):
            return ref
        return super().claim(run_id, attributes)


class LiveSuperPipeline(SuperPipeline):
    def __init__(self, host: Host, url: str, audience: str) -> None:
        self._host = host
        self._url = url
        self._audience = audience
        self._http = Upstream(host.settings.source_timeout.total_seconds())

    @property
    def _api(self) -> Product:
        for tokens in self._host.collect("register_service_tokens", ServiceTokens, first=True):  # type: ignore[type-abstract]
            return Product(self._http, self._url, tokens, self._audience)
        raise SourceError("there is no token for SuperPipeline without the agentpod plugin", "unauthorized")

    def check(self) -> None:
        self._api.check(_path(f"brd_{0:016}/run_{0:016}"))

    def read(self, ref: str) -> RunFacts | None:
        if not self.accepts(ref):
            return None
        # The margin lets the plain evidence come back in time when the optional call hangs.
        deadline = time.monotonic() + 0.7 * self._http.timeout_s
        reply = self._api.get(_path(ref))
        if reply.status == 404 and reply.code in ("RUN_NOT_FOUND", "BOARD_NOT_FOUND"):
            return None
        facts = reply.read(Evidence).about(ref).facts()
        facts.cost = self._cost_with_provenance(ref, deadline - time.monotonic()) or facts.cost
        return facts

    def _cost_with_provenance(self, ref: str, timeout_s: float) -> Cost | None:
        """Plain evidence counts an estimate as reported, and an unpriced model as free."""
        try:
            reply = self._api.try_get(f"{_path(ref)}-v1", timeout_s=max(timeout_s, 0.001))
            # A service token is refused on routes that are not for services, unknown ones perhaps included.
            return None if reply.status in (401, 403, 404) else reply.read(EvidenceV1).cost(ref)
        except SourceError as error:
            log.warning("superpipeline.cost_unconfirmed", extra={"run": ref, "cause": str(error)})
            return None

    def close(self) -> None:
        self._http.close()


def _path(ref: str) -> str:
    board, _, run = ref.partition("/")
    return f"/v1/boards/{board}/runs/{run}/evidence"
