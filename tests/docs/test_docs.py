"""The docs name nothing that does not exist, and the references miss nothing that does."""

import re
import runpy
from importlib import import_module
from pathlib import Path

import pytest

from superwitness.settings import Settings
from tests.docs.names import Product

ROOT = Path(__file__).parents[2]
PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("deploy/**/*.md"),
    *ROOT.glob("examples/*/*.md"),
]
SOURCES = [*ROOT.glob("superwitness/**/*.py"), *ROOT.glob("plugins/**/*.py")]
each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(ROOT / "docs/reference/generate.py"))


@pytest.fixture(scope="module")
def product(reference):
    with reference["whole_host"]() as host:
        return Product(
            settings={name for _, group in reference["setting_groups"](host) for name in group.variables()},
            routes=[route[1:3] for route in reference["routes"](host)],
            tools={name for name, operation in host.operations.items() if operation.mcp},
            hooks=set(reference["hooks"](host)),
            program=reference["program"](host),
            other_words={
                word
                for file in SOURCES
                for word in re.findall(
                    r"\w+", re.sub(r"@operation\(.*?def \w+", "", file.read_text(), flags=re.S)
                )
            }
            - set(host.operations),
        )


def test_the_references_are_what_the_code_gives(reference):
    stale = [path.name for path, text in reference["generate"]().items() if path.read_text() != text]
    assert not stale, "run `make docs`"


def test_every_setting_is_in_a_manifest_and_described(product):
    def groups(group):
        return [group, *(found for child in group.__subclasses__() for found in groups(child))]

    for file in SOURCES:
        if re.search(r"^class \w+\(\w*Settings\)", file.read_text(), re.M):
            module = re.sub(r"^plugins/\w+/", "", file.relative_to(ROOT).with_suffix("").as_posix())
            import_module(module.removesuffix("/__init__").replace("/", "."))
    ours = [
        group
        for group in groups(Settings)
        if group.__module__.startswith("superwitness") and group.prefix == "SW_"
    ]
    fields = [field for group in ours for field in group.variables().items()]
    assert [name for name, field in fields if name not in product.settings or not field.description] == []


@each_page
def test_a_page_names_only_what_exists(page, product):
    assert product.unknown_in(page.read_text()) == []


@each_page
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("Set `SW_LISTN`.", "Set `SW_LISTEN`, or any `SW_SINK_*`."),
        ("`GET /v1/runz`", "`GET /v1/runs?limit=5`"),
        ("`DELETE /v1/verdicts`", "`POST /v1/verdicts`"),
        ("```\ncurl $SW_URL/v1/runs/otlp/1/spanz\n```", "```\ncurl $SW_URL/v1/runs/otlp/1/spans\n```"),
        ("`list_runz`", "`list_runs`"),
        ("`register_run_sauce`", "`register_run_source`"),
        ("`superwitness docter`", "`superwitness doctor`"),
        ("`superwitness key make ci`", "`superwitness key create ci`"),
        ("`superwitness doctor --jsn`", "`superwitness doctor --json | jq --raw-output .ok`"),
        ("`GET /v1/boards/1`", "<!-- elsewhere: /v1/boards/ --> `GET /v1/boards/1`"),
    ],
)
def test_a_wrong_name_is_caught(product, wrong, right):
    assert len(product.unknown_in(wrong)) == 1
    assert product.unknown_in(right) == []
