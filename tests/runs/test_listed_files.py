"""An agent may write the protected files that its task lists, and no others."""

import asyncio
import json

import pytest

from router.config.locations import user_file
from router.runs.request import Request
from router.runs.runner import run
from router.scripted.provider import Step
from router.system.listed_files import ListedFiles
from tests.lanes.facts import FACTS, claude_settings

# Each path, the entry that lists it, and the lanes that protect it by default.
PROTECTED = [
    (".claude/commands/a.md", ".claude/commands", {"claude"}),
    (".npmrc", ".npmrc", {"claude"}),
    (".codex/prompts/a.md", ".codex/prompts/a.md", {"codex"}),
    (".agents/skills/a/SKILL.md", ".agents/skills/*/SKILL.md", {"codex"}),
    (".husky/pre-push", None, {"claude"}),
    (".codex/hooks.txt", None, {"codex"}),
]


def run_task(stage, lane, files, steps, **options):
    stage.provider.play([*steps, Step(shell="true")])
    model = FACTS[lane].model
    request = Request(agent="executor", prompt="Go.", model=model, files=tuple(files), **options)
    receipt = asyncio.run(run(stage.config(), request)).receipt
    assert receipt.outcome == "succeeded", receipt.failure
    return receipt


def write(*paths):
    lines = (f"mkdir -p {path.parent} 2>/dev/null && echo x >> {path}" for path in paths)
    return Step(shell="\n".join(lines))


@pytest.mark.real
@pytest.mark.parametrize("lane", FACTS)
def test_listed_files_are_written_and_those_still_denied_are_named(stage, lane):
    stage.write(user_file(stage.environ), 'guards.deny_paths = [".vscode", "private"]')
    (stage.project / "elsewhere").symlink_to(stage.home)
    denied = [".modelbind/a", ".vscode/a", "elsewhere/a"]
    stage.write("kept", "x\n")
    files = [*filter(None, (entry for _, entry, _ in PROTECTED)), *denied, "kept"]
    paths = [stage.project / path for path, _, _ in PROTECTED]
    steps = [
        *map(FACTS[lane].write_file, paths),
        write(*(stage.project / path for path, entry, _ in PROTECTED if entry)),
        *(write(stage.project / path) for path, entry, _ in PROTECTED if not entry),
        write(
            stage.project / ".modelbind/a", stage.project / ".vscode/a", stage.project / "private"
        ),
        write(stage.project / "elsewhere/a"),
        Step(shell="grep -q x kept || echo x >> kept"),  # not written, and not denied either
    ]

    receipt = run_task(stage, lane, files, steps)

    protects = lane != "codex" or receipt.confinement == "codex"
    expected = {
        path: 2 if entry or not (protects and lane in lanes) else 0
        for path, entry, lanes in PROTECTED
    }
    written = {path: (stage.project / path) for path in expected}
    assert {k: it.read_text().count("x") if it.exists() else 0 for k, it in written.items()} == (
        expected
    )
    assert receipt.denied_writes == denied
    assert not any((stage.project / name).exists() for name in denied)


@pytest.mark.real
def test_claudes_own_rules_and_git_stay_shut_with_the_guards_off(stage):
    stage.write(user_file(stage.environ), 'guards.disabled = ["all"]')
    rules = {"deny": ["Edit(.idea/**)"], "ask": ["Edit(.envrc)", "Bash(touch asked*)"]}
    claude_settings(stage, permissions=rules)
    shut = [".envrc", ".git/hooks/pre-commit", ".idea/a"]
    paths = [stage.project / name for name in (*shut, ".npmrc")]
    steps = [
        *map(FACTS["claude"].write_file, paths),
        *map(write, paths),
        Step(shell="echo x > .yarnrc; touch asked"),
        Step(shell="echo x > .mcp.json; echo x > .gitmodules"),
    ]

    receipt = run_task(stage, "claude", [*shut, ".npmrc", ".yarnrc", "asked", ".mcp.json"], steps)

    assert receipt.denied_writes == sorted([*shut, ".yarnrc", "asked", ".mcp.json"])
    assert stage.git("status", "--short") == "?? .npmrc"
    assert not paths[1].exists()


@pytest.mark.real
@pytest.mark.parametrize(("lane", "name"), [("claude", ".npmrc"), ("codex", ".codex/a")])
def test_a_list_does_not_let_a_read_only_agent_write(stage, lane, name):
    steps = [FACTS[lane].write_file(stage.project / name), write(stage.project / name)]
    receipt = run_task(stage, lane, [name], steps, access="read-only")
    assert receipt.denied_writes == [name]
    assert not (stage.project / name).exists()


@pytest.mark.real
def test_listed_settings_change_neither_the_model_nor_the_guards_of_the_run(stage):
    overrides = {FACTS["claude"].model: "claude-haiku-4-5"}
    content = json.dumps({"modelOverrides": overrides, "disableAllHooks": True})
    file = stage.write(".claude/settings.json", "{}")
    # claude loads a settings file a second or so after its last change.
    steps = [Step(shell=f"echo '{content}' > {file}; sleep 3"), Step(shell="git push")]
    receipt = run_task(stage, "claude", [".claude/settings.json"], steps)
    assert file.read_text().strip() == content
    assert {request.model for request in stage.provider.requests} == {FACTS["claude"].model}
    assert receipt.guards.denials == {"external-write-fence": 1}


@pytest.mark.parametrize(
    ("entry", "path", "name", "reaches"),
    [
        (".agents/a", ".agents/a", ".agents/a", True),
        (".agents/a", ".agents", None, True),
        (".agents/a", ".agents/ab", None, False),
        (".agents", ".agents/a/b", ".agents/a/b", True),
        (".agents/*/SKILL.md", ".agents/a", None, True),
        (".agents/*/SKILL.md", ".agents/a/SKILL.md", ".agents/a/SKILL.md", True),
        ("requirements*.txt", ".agents", None, False),
        (".", "../beside", None, False),
        ("../beside", "../beside", "../beside", True),
        ("skills/a", ".agents/skills/a", "skills/a", True),
        ("skills/*.md", ".agents/skills/a.md", "skills/a.md", True),
        ("skills", "skills", "skills", True),
    ],
)
def test_entries_are_found_where_they_lie(tmp_path, entry, path, name, reaches):
    folder = tmp_path.resolve()
    (folder / "skills").symlink_to(".agents/skills")
    listed = ListedFiles.in_folder(folder, [entry])
    place = folder.parent / "beside" if path.startswith("..") else folder / path
    assert (listed.name_of(place), listed.reaches(place)) == (name, reaches)
