"""Runs the detectors over a batch of runs, each behind its own guard."""

import logging
from collections.abc import Sequence

from superwitness.errors import StoreUnavailable
from superwitness.runs.findings import SEVERITIES, Detector, Finding
from superwitness.runs.recording import Notice
from superwitness.steps.model import as_count
from superwitness.summaries.causes import cause_of
from superwitness.summaries.observers import Summary
from superwitness.text import clip

log = logging.getLogger(__name__)

MAX_FINDINGS = 50
MAX_STEPS = 50


def detect(detectors: Sequence[Detector], summaries: Sequence[Summary]) -> list[list[Finding]]:
    """Each run's findings: its cause if it failed, and then the worst first."""
    ready = []
    for detector in detectors:
        try:
            detector.begin(summaries)
            ready.append(detector)
        except StoreUnavailable:
            raise
        except Exception:
            _failed(detector, summaries)
    return [_findings(ready, summary) for summary in summaries]


def _failed(detector: Detector, summaries: Sequence[Summary]) -> None:
    log.exception("detector.failed", extra={"detector": detector.name, "run": summaries and summaries[0].ref})
    for summary in summaries:
        summary.recording.notices.append(Notice("unread", f"The {detector.name} detector failed here."))


def _findings(detectors: Sequence[Detector], summary: Summary) -> list[Finding]:
    findings: list[Finding] = []
    for detector in detectors:
        try:
            findings += map(_fitted, detector.detect(summary))
        except StoreUnavailable:
            raise
        except Exception:
            _failed(detector, [summary])
    findings.sort(key=lambda finding: -SEVERITIES.index(finding.severity))
    if summary.row["status"] == "failed" and (cause := cause_of(summary.recording, findings)):
        findings.insert(0, _fitted(cause))
    if len(findings) <= MAX_FINDINGS:
        return findings
    message = f"{len(findings) - MAX_FINDINGS} more findings are left out."
    summary.recording.notices.append(Notice("caveat", message))
    # The first of each kind stays, so that a filter by kind still finds the run.
    firsts = {id(finding) for finding in {found.kind: found for found in reversed(findings)}.values()}
    kept = {id(found) for found in sorted(findings, key=lambda found: id(found) not in firsts)[:MAX_FINDINGS]}
    return [finding for finding in findings if id(finding) in kept]


def _fitted(found: Finding) -> Finding:
    """What is stored is read by every run list, so a detector's slip must stop here."""
    if found.severity not in SEVERITIES:
        raise ValueError(f"a finding's severity is one of {SEVERITIES}, not {found.severity!r}")
    steps = [clip(id, 64) for id in found.steps[:MAX_STEPS]]
    return Finding(
        clip(found.kind, 64), found.severity, clip(found.message, 500), steps, as_count(found.wasted_tokens)
    )
