"""Results of tau-bench: a task is a case, `trial` a facet, and the reward a verdict."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from superwitness.plugin.importing import Imported, ImportedVerdict, Importer, ImportFile
from superwitness.plugin.steps import parsed_object
from superwitness.plugin.text import as_text, clip
from superwitness_chatlog.conversations import Names, doubts, read_entry, transcribe

# tau-bench's own test of success.
_TOLERANCE = Decimal("1e-6")


def _is_result(value: Any) -> bool:
    return isinstance(value, dict) and "task_id" in value and isinstance(value.get("traj"), list)


def _label(value: Any) -> str:
    """A data frame writes task 7 back as 7.0, and it must still pair with task 7."""
    return as_text(value).removesuffix(".0") if isinstance(value, Decimal) else as_text(value)


def _number(value: Any) -> Decimal | None:
    try:
        return number if (number := Decimal(value)).is_finite() else None
    except (TypeError, ValueError, ArithmeticError):
        return None


class TauBench(Importer):
    name = "tau-bench"

    def recognises(self, file: ImportFile) -> bool:
        return any(map(_is_result, file.sample))

    def read(self, file: ImportFile) -> Iterator[Imported]:
        names = Names(file.config)
        for record in file.records():
            if not _is_result(result := record.value):
                file.report(record.line, "not a tau-bench result: it needs `task_id` and a list `traj`")
                continue
            task, trial = _label(result["task_id"]), _label(result.get("trial"))
            run = names.name([task, trial, result["traj"], result.get("info")], f"tau-{task}-{trial}")
            entries = [read_entry(item) for item in result["traj"]]
            for doubt in doubts(entry.fields for entry in entries):
                file.report(record.line, doubt)
            transcript = transcribe(run, entries, result)
            transcript.attributes |= {"case.id": task, "project.name": "tau-bench"}
            transcript.facets["trial"] = trial
            if error := parsed_object(result.get("info")).get("error"):
                transcript.root.error = clip(as_text(error), 500)
            imported = Imported(transcript.telemetry())
            if (reward := _number(result.get("reward"))) is not None:
                passed = 1 - _TOLERANCE <= reward <= 1 + _TOLERANCE
                imported.verdicts.append(
                    ImportedVerdict(
                        key="reward",
                        subject_ref=run,
                        value={"decision": "pass" if passed else "fail"},
                        judge_kind="rule",
                        reason=f"The environment's reward was {reward}.",
                    )
                )
            else:
                file.report(record.line, f"task {clip(task, 40)} has no verdict: `reward` is not a number")
            yield imported
