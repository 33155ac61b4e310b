import pytest

from router.lanes.prompt import INLINE_BYTES, missed_rules
from router.lanes.registry import CLIS


def missed(stage, lane, folder="."):
    (stage.project / folder).mkdir(exist_ok=True)
    return missed_rules(CLIS[lane].hooks, stage.project / folder)


@pytest.mark.parametrize(
    ("name", "folder", "lanes_that_miss_it"),
    [
        ("CLAUDE.md", ".", ["codex"]),
        ("CLAUDE.md", "web", ["codex", "hermes"]),
        (".claude/CLAUDE.md", ".", ["codex", "hermes"]),
        ("AGENTS.md", ".", ["claude"]),
        ("AGENTS.md", "web", ["claude", "hermes"]),
    ],
)
def test_a_rule_file_is_passed_to_the_lanes_that_miss_it(stage, name, folder, lanes_that_miss_it):
    stage.write(name, "\ufeffUse tabs.\r\nBe brief.\r\n")
    passed = [
        lane for lane in CLIS if missed(stage, lane, folder).endswith("\nUse tabs.\nBe brief.")
    ]
    assert passed == lanes_that_miss_it


def test_long_rules_are_named_and_not_cut(stage):
    path = stage.write("CLAUDE.md", "x" * (INLINE_BYTES + 1))
    assert missed(stage, "codex") == f"Read the project's rules in {path} first, and follow them."


@pytest.mark.parametrize("target", ["../private.txt", ".env"])
def test_a_link_to_a_secret_or_out_of_the_checkout_is_not_followed(stage, target):
    (stage.project / "CLAUDE.md").symlink_to(stage.write(target, "private"))
    assert missed(stage, "codex") == ""


def test_the_agent_is_sent_to_what_a_passed_file_imports(stage):
    stage.write("CLAUDE.md", "See @docs/style.md.")
    assert missed(stage, "codex").endswith("part of those rules: read it first.")
