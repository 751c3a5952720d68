import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import openpyxl
import pytest

from tests.support.api import refusal
from tests.support.commands import run_cli
from tests.support.evals import run_experiment, sums
from tests.support.models import judged

SAVED_BY_EXCEL = (
    '\ufeffid;input;expected\r\n007;"Two\r\nlines; one cell";007\r\n8;Ça va, oui?;Très\r\n'.encode()
)
CASES = [
    {"id": "007", "input": "Two\nlines; one cell", "expected": "007"},
    {"id": "8", "input": "Ça va, oui?", "expected": "Très"},
]
ROWS = [["id", "input", "expected"], *([*case.values()] for case in CASES)]


def send(server, name, data, **options):
    content = base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()
    return server.http.post(f"/v1/datasets/{name}/import", json={"base64": content, **options})


def imported(server, name, data, **options):
    response = send(server, name, data, **options)
    assert response.is_success, response.text
    return server.get(f"/v1/datasets/{name}", limit=1000)["cases"]


def workbook(rows, formats=(), **other_sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for sheet, its in [(book.active, rows), *((book.create_sheet(t), r) for t, r in other_sheets.items())]:
        for row in its:
            sheet.append(row)
    for cell, style in formats:
        book.active[cell].number_format = style
    book.save(out)
    return out.getvalue()


def test_same_cases_by_rest_page_and_command(lab, tmp_path):
    assert imported(lab, "by-rest", SAVED_BY_EXCEL) == CASES
    lab.http.post("/datasets", data={"name": "by-page"}, files={"file": ("cases.csv", SAVED_BY_EXCEL)})
    assert lab.get("/v1/datasets/by-page")["cases"] == CASES
    (tmp_path / "cases.csv").write_bytes(SAVED_BY_EXCEL)
    local = {"SW_HOME": str(lab.host.settings.home)}
    assert "2 added" in run_cli(local, "dataset", "import", "by-command", tmp_path / "cases.csv").stdout
    printed = run_cli({"SW_URL": lab.url, "SW_API_KEY": lab.key}, "dataset", "export", "by-command").stdout
    assert list(map(json.loads, printed.splitlines())) == CASES


TEXT = SAVED_BY_EXCEL.decode("utf-8-sig")
FORMS = {
    "title and blank rows": "Questions\r\n;;\r\n" + TEXT + ";;\r\n\r\n",
    "separator line": "sep=;\r\n" + TEXT,
    "other names": TEXT.replace("id;input;expected", " ID ;Question;Expected Answer"),
    "unicode text": TEXT.replace(";", "\t").replace("\t one", "; one").encode("utf-16"),
    "spaces after separators": "id, input, expected\n007, "
    '"Two\nlines; one cell", 007\n8, "Ça va, oui?", Très\n',
    "fenced": f"```csv\r\n{TEXT}```\r\n",
    "commented json": "// My cases\n" + json.dumps(CASES),
    "json lines": "\n".join(map(json.dumps, CASES)) + "\n\n",
    "json": json.dumps(CASES, indent=2),
    "wrapped json": json.dumps({"name": "x", "examples": CASES}),
    "workbook": workbook(
        [["My cases"], [], ROWS[0], [7, ROWS[1][1], 7], [8, *ROWS[2][1:]]],
        [("A4", "000"), ("C4", "000")],
        Notes=[["x"]],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_file_as_people_save_it(lab, name, form):
    assert imported(lab, name, FORMS[form]) == CASES


def test_cells_keep_their_meaning(lab, name):
    rows = [
        ["input", "expected", "expected tools", "topic"],
        ["When?", datetime(2027, 1, 2), "a, b", 0.1 + 0.2],
    ]
    [case] = imported(lab, name, workbook(rows))
    assert (case["expected"], case["metadata"]) == ("2027-01-02", {"topic": "0.3"})
    assert case["expected_tools"] == [{"name": "a"}, {"name": "b"}]
    assert (
        imported(lab, name, "input\nYes, or no; which?\n", replace=True)[0]["input"] == "Yes, or no; which?"
    )
    assert imported(lab, name, TEXT.encode("cp1252"), encoding="cp1252", replace=True) == CASES
    [case] = imported(lab, name, "ask,say\nA,B\n", input_column="ask", expected_column="say", replace=True)
    assert (case["input"], case["expected"]) == ("A", "B")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("ask,say\nA,B\n", "no `input` column; found `ask`, `say`"),
        (
            "text,label\nToo slow,complaint\nHow much?,question\nThanks,praise\n",
            "row 3 looks like the header",
        ),
        ("input,expected\nA,B\n,C\n", "row 3: input: is empty"),
        ("input,expected\nA, or not,B\n", "row 2 has more cells"),
        ('input,expected\n"A,B\nC,D\n', "row 2 has a quote"),
        ("id,input\n1,A\n1,B\n", "row 3 has the id '1', as row 2 does"),
        ('{"input": "A"}\n{"input": \n', "is not JSON"),
        ('{"input": "A"}\n\n{"text": "B"}\n', "line 3 has no `input`"),
        ('{"input": "\\ud800"}', "surrogate"),
        ('{"input": "A", "expected": NaN}', "line 1"),
        ("[" * 100_000, "nested too deeply"),
        (TEXT.encode("cp1252"), "line 4 is not UTF-8"),
        (workbook(ROWS, More=ROWS), "several sheets"),
        (workbook([["input", "expected"], ["A", "=1+1"]]), "cell B2 has a formula"),
        (b"PK\x03\x04 cut short", "not an xlsx"),
        ("", "no cases"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_bad_file_names_its_fault_and_adds_nothing(lab, name, data, words):
    response = send(lab, name, data)
    assert (response.status_code, words in response.json()["error"]["message"]) == (400, True), response.text
    assert lab.http.get(f"/v1/datasets/{name}").status_code == 404


@pytest.mark.parametrize("format", ["jsonl", "json", "csv"])
def test_export_imports_back_unchanged(lab, name, format):
    cases = [
        {"input": "=1+1", "expected": "'-2", "metadata": {"z": 2**64 + 1, "a": [None]}},
        {"input": {"b": 1, "a": "é"}, "expected": 42, "expected_tools": []},
        {
            "input": "a\r\nb\u2028c",
            "expected": "",
            "follow_ups": ["and?"],
            "paraphrases": ["x"],
            "context": "[1]",
            "guideline": "a\r\nb",
        },
    ]
    lab.post(f"/v1/datasets/{name}", cases=cases)
    text = lab.get(f"/v1/datasets/{name}/export", format=format)["text"]
    assert imported(lab, f"{name}-back", text) == lab.get(f"/v1/datasets/{name}")["cases"]
    assert format != "csv" or ',"\'=1+1",' in text


def test_every_result_is_exported_and_imports_back(lab, models, name):
    reason = 'First line,\n"second" line.'
    models.script = lambda asked: judged(True, reason)
    lab.post(
        f"/v1/scorers/{name}",
        kind="python",
        config={"code": f"def score(): return {{'score': 1, 'reason': {reason!r}}}"},
    )
    started = lab.post(
        "/v1/experiments", cases=sums(250), variants=[{"kind": "client"}], scorers=[name], key=name
    )
    answers = [
        {"case_id": f"c{n}", "outputs": [f"-{n}"], "started_ns": 10**18, "duration_ms": 1} for n in range(250)
    ]
    lab.post(f"/v1/experiments/{started['id']}/answers", results=answers)
    id = run_experiment(lab, cases=sums(250), variants=[{"kind": "client"}], scorers=[name], key=name)
    for format in ("csv", "jsonl"):
        back = imported(
            lab, f"{name}-{format}", lab.get(f"/v1/experiments/{id}/export", format=format)["text"]
        )
        read = [
            (case["input"], case["metadata"]["output"], case["metadata"][f"{name}@1 reason"]) for case in back
        ]
        assert read == [(str(n), f"-{n}", reason) for n in range(250)]


def test_versions_never_change_and_ids_are_stable(server):
    def ids(version):
        return [
            (case["id"], case["expected"]) for case in server.get("/v1/datasets/d", version=version)["cases"]
        ]

    one, two = server.post("/v1/datasets/d", cases=[{"input": "A", "expected": "1"}, {"input": "B"}])["ids"]
    saved = server.post("/v1/datasets/d", cases=[{"input": " b"}, {"input": "A", "expected": "2"}])
    assert (saved["added"], saved["changed"], saved["duplicates"][0]["of"]) == (1, 1, two)
    assert server.post("/v1/datasets/d", cases=[{"input": "B"}])["dataset"]["version"] == 2
    server.post("/v1/datasets/d", remove=[two])
    three = saved["ids"][0]
    assert [ids(1), ids(3)] == [[(one, "1"), (two, None)], [(one, "2"), (three, None)]]
    assert refusal(server.http.post("/v1/datasets/d", json={"remove": [one], "base_version": 2})) == (
        409,
        "stale_version",
    )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda case: server.post("/v1/datasets/d", cases=[case]), sums(6)))
    [listed] = server.get("/v1/datasets")["datasets"]
    assert (listed["version"], listed["cases"]) == (9, 8)
    assert server.http.delete("/v1/datasets/d").json() == {"datasets": []}


def test_secret_in_a_case_is_masked_and_said_to_be(lab, name):
    saved = lab.post(f"/v1/datasets/{name}", cases=[{"id": "a", "input": "Use ghp_" + "a1" * 18}])
    assert saved["notes"] == ["Secrets were masked in 1 of the cases: a."]
    assert lab.get(f"/v1/datasets/{name}")["cases"][0]["input"] == "Use [redacted:github-token]"


def test_key_of_one_project_cannot_change_anothers_dataset(lab, name):
    lab.post(f"/v1/datasets/{name}", cases=sums(1))
    bound = lab.caller(name, "service", "read", "verdicts:write", project="shop")
    assert refusal(bound.post(f"/v1/datasets/{name}", json={"replace": True})) == (403, "project_not_allowed")
