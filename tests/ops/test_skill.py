import re

from superwitness.cli.app import all_commands
from superwitness.host import Host
from tests.support.commands import run_cli


def test_the_skill_is_printed_and_installed_and_names_only_what_exists(tmp_path):
    settings = {"SW_HOME": str(tmp_path / "home"), "HOME": str(tmp_path)}
    skill = run_cli(settings, "skill").stdout
    assert skill.startswith("---\nname: superwitness-ops\n")
    for words, folder in ([], ".claude/skills"), (["-dir", tmp_path / "mine"], "mine"):
        path = tmp_path / folder / "superwitness-ops" / "SKILL.md"
        assert run_cli(settings, "skill", "install", *words).stdout == f"{path}\n"
        assert (path.read_text(), list(path.parent.iterdir())) == (skill, [path])

    rows = re.findall(r"\| `(\w+)` \| `superwitness (\w+)", skill)
    with Host(settings) as host:
        tools = {name for name, operation in host.operations.items() if operation.mcp}
        commands = {command.words for command in all_commands(host)}
    assert len(rows) == 8
    assert [row for row in rows if row[0] not in tools or row[1] not in commands] == []
