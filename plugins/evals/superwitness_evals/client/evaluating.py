"""The client: runs an experiment's cells here, and has the server score them."""

import asyncio
import base64
import secrets
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import msgspec
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import TracerProvider
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from superwitness.plugin.store import batched
from superwitness.plugin.text import clip, write_json
from superwitness_evals.client.agents import Agent, Answer, Function, storable
from superwitness_evals.client.connection import Connection
from superwitness_evals.client.reports import Report
from superwitness_evals.client.spans import as_otlp, catcher_of
from superwitness_evals.datasets.cases import Case
from superwitness_evals.datasets.versions import Saved
from superwitness_evals.experiments.model import CellKey, trace_id_of
from superwitness_evals.scorers.catalogue import Scorer

_SEND_EVERY_S = 0.2
_BATCH_BYTES = 4 * 2**20


class Options(TypedDict, total=False):
    name: str
    """By default, the dataset's."""
    version: int
    """The dataset's. By default, the latest."""
    repetitions: int
    concurrency: int
    timeout_s: float
    """For one case, all its turns. The default is ten minutes."""
    labels: Mapping[str, str]
    resume: str
    """An experiment's id, or a key of your own, such as a CI run's. Answered cells are not run again."""
    progress: bool
    tracer_provider: TracerProvider


class _Evaluation:
    def __init__(
        self, server: Connection, experiment: dict[str, Any], agents: dict[str, Agent], options: Options
    ) -> None:
        self._server, self._agents, self._options = server, agents, options
        self._id, self._path = experiment["id"], f"/v1/experiments/{experiment['id']}"
        self._concurrency = options.get("concurrency", 8)
        self._catcher = catcher_of(options.get("tracer_provider"))
        # A function that overruns cannot be stopped, so its thread must not be needed for the next case.
        self._pool = ThreadPoolExecutor(1024, "agent")
        self._unsent: list[tuple[dict[str, Any], list[ReadableSpan]]] = []
        console = Console(stderr=True)
        shown = options.get("progress", console.is_terminal or console.is_jupyter)
        self._bar = Progress(
            *Progress.get_default_columns(), MofNCompleteColumn(), console=console, disable=not shown
        )
        self._task = self._bar.add_task("Running", total=experiment["cells"])
        self._cells = experiment["cells"]

    def _pending(self) -> list[tuple[Case, CellKey]]:
        found, cursor = [], None
        while True:
            page = self._server.get(f"{self._path}/pending", cursor=cursor)
            for item in page["cases"]:
                case = Case.model_validate(item["case"])
                found += [
                    (case, CellKey(variant, case.id, repetition)) for variant, repetition in item["cells"]
                ]
            if not (cursor := page["next_cursor"]):
                return found

    async def _answer(self, case: Case, key: CellKey) -> None:
        attempt, error, limit_s = secrets.token_hex(8), None, self._options.get("timeout_s", 600)
        trace_id, started_ns = trace_id_of(self._id, key, attempt), time.time_ns()
        answers: list[Answer] = []
        with self._catcher.under(trace_id) as spans:
            try:
                async with asyncio.timeout(limit_s) as limit:
                    await self._agents[key.variant].converse(
                        case.worded(key.repetition), trace_id, self._pool, answers
                    )
            except Exception as raised:
                error = (
                    f"no answer within {limit_s:g} s"
                    if limit.expired()
                    else f"{type(raised).__name__}: {raised}"
                )
        result = key._asdict() | {
            "outputs": [answer.output for answer in answers],
            "error": error and clip(storable(error), 2000),
            "tool_calls": [storable(call) for answer in answers for call in answer.tool_calls],
            "model": next((answer.model for answer in answers if answer.model), None),
            "started_ns": started_ns,
            "duration_ms": (time.time_ns() - started_ns) / 1e6,
            "attempt": attempt,
            "attached_spans": len(spans),
        }
        for name in ("input_tokens", "output_tokens"):
            counts = [getattr(answer, name) for answer in answers]
            result[name] = sum(counts) if counts and None not in counts else None
        self._unsent.append((result, spans))
        self._bar.advance(self._task)

    def _send(self) -> None:
        """Spans go first, so that they are there when their cell is scored."""
        while self._unsent:
            batch: list[tuple[dict[str, Any], list[ReadableSpan]]] = []
            size = 0
            while self._unsent and len(batch) < 500 and size < _BATCH_BYTES:
                batch.append(self._unsent.pop(0))
                size += len(write_json(batch[-1][0]))
            for spans in batched((span for _, caught in batch for span in caught), 200):
                protobuf = {"Content-Type": "application/x-protobuf"}
                self._server.send("POST", "/v1/traces", content=as_otlp(spans), headers=protobuf)
            self._server.post(f"{self._path}/answers", results=[result for result, _ in batch])

    async def _work(self, todo: Iterator[tuple[Case, CellKey]]) -> None:
        for case, key in todo:
            await self._answer(case, key)

    async def run(self) -> None:
        pending = await asyncio.to_thread(self._pending)
        self._bar.update(self._task, completed=self._cells - len(pending))
        todo = iter(pending)
        workers = asyncio.gather(*(self._work(todo) for _ in range(self._concurrency)))
        with self._bar:
            try:
                while not workers.done():
                    await asyncio.wait([workers], timeout=_SEND_EVERY_S)
                    await asyncio.to_thread(self._send)
                await workers
                self._send()
            except (asyncio.CancelledError, KeyboardInterrupt):
                self._send()
                print(f'Interrupted. To go on, pass resume="{self._id}".', file=sys.stderr)
                raise
            except Exception as error:
                error.add_note(f'To go on from here, pass resume="{self._id}".')
                raise
            finally:
                workers.cancel()
                workers.add_done_callback(lambda done: done.cancelled() or done.exception())
                self._pool.shutdown(wait=False, cancel_futures=True)
            state = await asyncio.to_thread(self._server.post, f"{self._path}/close")
            while state["status"] == "running":
                self._bar.update(self._task, description="Scoring", completed=state["done_cells"])
                state = await asyncio.to_thread(self._server.get, self._path, wait_s=1)
            self._bar.update(self._task, description="Done", completed=state["done_cells"])


class Client:
    """Talks to the server at `SW_URL` with `SW_API_KEY`, unless it is given others."""

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self._server = Connection(url, key)

    def save_dataset(
        self, name: str, cases: Sequence[Case | Mapping[str, Any]], *, replace: bool = False
    ) -> Saved:
        """Add or change cases. If nothing changes, no version is made."""
        given = [case.as_json() if isinstance(case, Case) else dict(case) for case in cases]
        return msgspec.convert(self._server.post(f"/v1/datasets/{name}", cases=given, replace=replace), Saved)

    def import_dataset(self, name: str, path: str | Path, *, replace: bool = False) -> Saved:
        content = base64.b64encode(Path(path).read_bytes()).decode()
        saved = self._server.post(f"/v1/datasets/{name}/import", base64=content, replace=replace)
        return msgspec.convert(saved, Saved)

    def save_scorer(self, name: str, kind: str, **config: Any) -> Scorer:
        """If nothing changes, no version is made. It needs an `admin` key."""
        return msgspec.convert(self._server.post(f"/v1/scorers/{name}", kind=kind, config=config), Scorer)

    def report(self, experiment: str) -> Report:
        """The results of an experiment, by id or by name."""
        return Report(self._server, experiment)

    async def evaluate_async(
        self,
        dataset: str,
        agent: Function | Mapping[str, Function],
        scorers: Sequence[str],
        **options: Unpack[Options],
    ) -> Report:
        """As `evaluate`, with asynchronous agents run on the caller's event loop."""
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(
                f"evaluate takes no {min(unknown)}; it takes {', '.join(Options.__annotations__)}"
            )
        named = (
            agent if isinstance(agent, Mapping) else {getattr(agent, "__name__", "agent").strip("<>"): agent}
        )
        agents, resume = (
            {name: Agent(function) for name, function in named.items()},
            options.get("resume", ""),
        )
        start = {
            "dataset": dataset,
            "dataset_version": options.get("version"),
            "scorers": [scorers] if isinstance(scorers, str) else list(scorers),
            "variants": [{"name": name, "kind": "client"} for name in agents],
            "key": resume or secrets.token_hex(16),
            **{name: options.get(name) for name in ("name", "repetitions", "concurrency", "labels")},
        }
        experiment = await asyncio.to_thread(self._server.post, "/v1/experiments", **start)
        if experiment["status"] == "running":
            await _Evaluation(self._server, experiment, agents, options).run()
        return await asyncio.to_thread(self.report, experiment["id"])

    def evaluate(
        self,
        dataset: str,
        agent: Function | Mapping[str, Function],
        scorers: Sequence[str],
        **options: Unpack[Options],
    ) -> Report:
        """Run a function, plain or async, on each turn of each case, and wait for the scores.

        Several functions by name are compared with the first. One that raises scores 0 on that case.
        """
        work = self.evaluate_async(dataset, agent, scorers, **options)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            with ThreadPoolExecutor(1) as thread:  # A notebook's loop is running already.
                return thread.submit(asyncio.run, work).result()
        return asyncio.run(work)

    def close(self) -> None:
        self._server.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()
