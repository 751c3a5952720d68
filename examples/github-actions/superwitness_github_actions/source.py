"""The run source."""

import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import httpx

from superwitness.plugin import PolledSource, RecentRun, RunFacts, RunStatus, SourceError
from superwitness.plugin.telemetry import Attributes
from superwitness.plugin.text import parse_time
from superwitness_github_actions import REPOSITORY, Settings
from superwitness_github_actions.api import GitHub

# By conclusion, or by status until there is one. Any other conclusion, such as `timed_out`, is a failure.
_STATUSES: dict[str, RunStatus] = {
    "requested": "queued",
    "pending": "queued",
    "queued": "queued",
    "waiting": "waiting",
    "action_required": "waiting",
    "success": "succeeded",
    "neutral": "succeeded",
    "cancelled": "cancelled",
    "skipped": "cancelled",
    "stale": "cancelled",
}


def _convert(repository: str, run: dict[str, Any]) -> RecentRun:
    state = run["conclusion"] or run["status"]
    status = _STATUSES.get(state, "failed" if run["status"] == "completed" else "running")
    facets = {
        "agent": run["path"].partition("@")[0].rpartition("/")[2],
        "version": run["head_sha"][:12],
        "branch": run["head_branch"],
        "event": run["event"],
    }
    facts = RunFacts(
        title=run["display_title"],
        state=state,
        project=repository,
        started_at=parse_time(run.get("run_started_at") or run["created_at"]),
        ended_at=parse_time(run["updated_at"]) if status in ("succeeded", "failed", "cancelled") else None,
        facets={name: value for name, value in facets.items() if value},
        extra={"url": run["html_url"], "run_attempt": run.get("run_attempt", 1)},
    )
    return RecentRun(f"{repository}/{run['id']}", status, facts)


class WorkflowRuns(PolledSource):
    name = "github"
    ref_fields = ("owner", "repo", "run_id")

    def __init__(self, settings: Settings) -> None:
        self.poll_every = settings.github_poll_every
        self._repositories = settings.github_repositories
        self._lookback = settings.github_lookback
        self._github = GitHub(settings.github_api_url, settings.github_token)

    def accepts(self, ref: str) -> bool:
        return re.fullmatch(rf"{REPOSITORY}/[1-9]\d*", ref, re.ASCII) is not None

    def claim(self, run_id: str, attributes: Attributes) -> str | None:
        """A workflow spells its repository with capitals, if it has any."""
        return super().claim(run_id.lower(), attributes)

    def read(self, ref: str) -> RunFacts | None:
        repository, _, run_id = ref.rpartition("/")
        if repository not in self._repositories:
            return None
        response = self._github.get(f"/repos/{repository}/actions/runs/{run_id}")
        return _convert(repository, response.json()).facts if response else None

    def recent(self, since: datetime | None) -> list[RecentRun]:
        # GitHub lists by creation, and a run that ends or is run again keeps its place.
        oldest = (since or datetime.now(UTC)) - self._lookback
        return [
            _convert(name, run) for name in self._repositories for run in self._created_after(name, oldest)
        ]

    def _created_after(self, repository: str, oldest: datetime) -> Iterator[dict[str, Any]]:
        """Without the `created` filter, with which GitHub stops at 1,000 runs."""
        for number in itertools.count(1):
            response = self._page(repository, per_page=100, page=number)
            for run in response.json()["workflow_runs"]:
                if parse_time(run["created_at"]) < oldest:
                    return
                yield run
            if "next" not in response.links:
                return

    def _page(self, repository: str, **query: int) -> httpx.Response:
        response = self._github.get(f"/repos/{repository}/actions/runs", exclude_pull_requests=True, **query)
        if response is None:
            raise SourceError(f"{repository} does not exist, or the token may not see it", "unauthorized")
        return response

    def check(self) -> None:
        """`/health` asks this often, and `/rate_limit` is free. The poll finds a missing repository."""
        self._github.get("/rate_limit")

    def close(self) -> None:
        self._github.close()
