"""Scores, comparisons and calibrations as a person reads them in a terminal."""

from collections.abc import Sequence
from typing import Any

from superwitness.cli.render import plain, table
from superwitness.text import plural

Answer = dict[str, Any]
_MEASURES = {
    "quality": ("Quality", ".3f"),
    "failure_rate": ("Failure rate", ".1%"),
    "cost_usd": ("Cost ($)", ".3g"),
    "duration_ms": ("Duration (ms)", ",.0f"),
}


def _figure(value: float | None, interval: Sequence[float] | None = None, form: str = ".3f") -> str:
    if value is None:
        return "unknown"
    return f"{value:{form}}" + (f" ({interval[0]:{form}} to {interval[1]:{form}})" if interval else "")


def _counts(score: Answer) -> str:
    return (
        f"{score['runs']:,} scored in {plural(score['cases'], 'case')}, "
        + f"{score['unjudged']:,} unjudged, {plural(score['errors'], 'scorer error')}"
    )


def _judges(answer: Answer) -> str:
    return (
        ", ".join(f"{j['judge']} ({plural(j['used'], 'run')})" for j in answer["judges"] if j["used"])
        or "none"
    )


def _page(answer: Answer, *parts: Any) -> Any:
    from rich.console import Group
    from rich.text import Text

    notes = [f"Note: {caveat['message']}" for caveat in answer["caveats"]]
    shown = (*parts, *([""] if notes else []), *notes)
    return Group(*(Text(plain(part)) if isinstance(part, str) else part for part in shown))


def show_scores(answer: Answer) -> Any:
    rows = [
        ("Standard", answer["standard"]),
        ("Mean", _figure(answer["mean"], answer["interval"])),
        ("Runs", _counts(answer)),
        ("Judges", _judges(answer)),
    ]
    if corrected := answer["corrected"]:
        figure = _figure(corrected["mean"], corrected["interval"])
        rows.insert(2, ("Corrected", f"{figure}, from {corrected['audited']} random reviews"))
    if answer["pass_hat_k"][1:]:
        for name, key in (("pass^k", "pass_hat_k"), ("pass@k", "pass_at_k")):
            rows.append((name, "  ".join(f"{k}: {value:.3f}" for k, value in enumerate(answer[key], 1))))
    return _page(answer, table(("", ""), rows))


def show_comparison(answer: Answer) -> Any:
    measures = [(*_MEASURES[key], answer[key]) for key in _MEASURES]
    measures += [(f"Finding {each['kind']}", ".1%", each) for each in answer["findings"]]
    rows = [
        (
            name,
            *(_figure(each[side], form=form) for side in ("baseline", "candidate")),
            _figure(each["difference"], each["interval"], f"+{form}"),
        )
        for name, form, each in measures
    ]
    facts = [
        ("Baseline", _counts(answer["baseline"])),
        ("Candidate", _counts(answer["candidate"])),
        ("Method", f"{answer['mode']}, {'paired by case' if answer['paired'] else 'unpaired'}"),
        ("Judges", _judges(answer)),
    ]
    for change in ("fixed", "broken"):
        if count := answer[f"{change}_count"]:
            named = [case["case_id"] for case in answer[change][:10]]
            facts.append((change.capitalize(), f"{count}: {', '.join(named)}" + ", …" * (count > len(named))))
    headers = "", "Baseline", "Candidate", "Difference (95% interval)"
    return _page(answer, answer["sentence"], "", table(headers, rows), "", table(("", ""), facts))


def show_calibration(answer: Answer) -> Any:
    figures = "agreement", "kappa", "sensitivity", "specificity"
    parts: list[Any] = [f"Judge {plain(answer['judge'])} on {answer['standard']}"]
    for name, each in (("people", answer), ("outcomes", answer["outcomes"]), ("votes", answer["votes"])):
        parts += ["", f"Against {name}: {plural(each['pairs'], 'pair')}"]
        if not each["pairs"]:
            continue
        rows = [(key.capitalize(), _figure(each[key], each[f"{key}_interval"])) for key in figures]
        for label, counts in zip(each["labels"], each["confusion"], strict=True):
            said = ", ".join(f"{word} {count}" for word, count in zip(each["labels"], counts, strict=True))
            rows.append((f"Where {name} say {label}", f"the judge says {said}"))
        rows += [
            ("Read", "{ref}: judge {judge}, not {reference}".format(**d)) for d in each["disagreements"][:5]
        ]
        parts.append(table(("", ""), rows))
    return _page(answer, *parts)


def show_queue(answer: Answer) -> Any:
    done = [(f"Reviewed for {chosen}", count) for chosen, count in answer["reviewed"].items()]
    return table(("", ""), [("Waiting", answer["waiting"]), *done, ("Skipped", answer["skipped"])])


def show_review(answer: Answer) -> Any:
    if (run := answer["run"]) is None:
        return "Other reviewers hold every waiting run." if answer["waiting"] else "Nothing waits for review."
    rows = [
        ("Run", run["ref"]),
        ("Chosen", f"{answer['chosen']}, of {answer['waiting']} waiting"),
        *((name.capitalize(), run[name]) for name in ("input", "output", "error") if run[name]),
        ("Next", f"superwitness judge REF VALUE --standard {answer['standard']}"),
    ]
    return table(("", ""), rows)


def show_standards(answer: Answer) -> Any:
    rows = [(each["standard"], *judge.values()) for each in answer["standards"] for judge in each["judges"]]
    return table(("Standard", "Judge", "Kind", "Verdicts"), rows) if rows else "Nothing has been judged yet."


def show_skipped(answer: Answer) -> str:
    return f"{answer['skipped']} skipped"
