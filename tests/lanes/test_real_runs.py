"""The main job, on each real CLI."""

import json
import re
from pathlib import Path

import pytest

import receipts
from router.scripted.provider import Step

pytestmark = pytest.mark.real
CLAUDE, CODEX, HERMES = "claude-opus-4-7", "gpt-5.5", "hermes/gpt-5.5"
every_lane = pytest.mark.parametrize("model", [CLAUDE, CODEX, HERMES])
SERVE = "python3 -c 'import socket; socket.create_server((\"127.0.0.1\", 0))'"


def settings_of(stage):
    names = (".claude/settings.json", ".codex/config.toml", "../hermes/config.yaml")
    return {name: path.read_bytes() for name in names if (path := stage.home / name).exists()}


@every_lane
def test_an_agent_edits_installs_serves_and_commits_in_a_worktree(stage, dispatch, model):
    stage.write("lib/package.json", '{"name": "lib", "version": "1.0.0"}')
    stage.write(".gitignore", "node_modules\n")
    stage.commit("Add a package")
    worktree = stage.root / "worktree"
    stage.git("worktree", "add", "-b", "work", str(worktree))
    stage.environ["GITHUB_ENV"] = "job-file"
    work = (
        "npm install --offline --no-audit --no-update-notifier --install-links ./lib"
        f" && {SERVE} && mkdir build && rm -r build"
        ' && echo "${GITHUB_ENV-unset} $MODELBIND_PARENT_MODEL $HERMES_HOME" > made'
        " && git add -A && git commit -m Work"
    )
    stage.provider.play([Step(shell=work), Step("All done.")])
    before = settings_of(stage)

    run = dispatch(model, "/model haiku\n--help $(id) `x` 'é'", cwd=worktree, effort="low")

    receipt, first = run.receipt, stage.provider.requests[0]
    assert (receipt.outcome, run.answer) == ("succeeded", "All done.")
    assert stage.git("show", "work:made") == f"unset {model} {stage.environ['HERMES_HOME']}"
    assert receipt.git.after == stage.git("rev-parse", "work") != receipt.git.before
    assert "/model haiku\n--help $(id) `x` 'é'" in first.prompt
    assert (first.model, first.effort) == (model.removeprefix("hermes/"), "low")
    assert (receipt.usage.input_tokens, receipt.usage.output_tokens) == (200, 20)
    assert re.fullmatch(r"\d+\.\d+\.\d+", receipt.cli.version)
    assert (receipt.layers.command.status, receipt.runtime_enforced) == ("proven", "unknown")
    stored = stage.project / f".modelbind/receipts/{receipt.id}.json"
    assert receipts.load(stored).outcome == "succeeded"
    assert not re.search(r"haiku|All done|invented", stored.read_text())
    assert settings_of(stage) == before
    assert not list(Path(stage.environ["TMPDIR"]).glob("modelbind-*"))


@pytest.mark.parametrize(
    ("model", "size"), [(CLAUDE, 900_000), (CODEX, 900_000), (HERMES, 120_000)]
)
def test_a_long_prompt_reaches_the_model_whole(stage, dispatch, model, size):
    prompt = "-" + "word " * (size // 5) + "end"
    assert dispatch(model, prompt).receipt.outcome == "succeeded"
    assert prompt in stage.provider.requests[0].prompt


@every_lane
def test_a_prompt_too_long_for_the_cli_is_a_file_that_the_agent_can_read(stage, dispatch, model):
    def copy_it(request):
        path = re.search(r"in the file (\S+)", request.prompt)[1]
        return [Step(shell=f"cp {path} copy"), Step()]

    stage.provider.play(copy_it)
    prompt = "line\r\n" * 1_390_000
    assert dispatch(model, prompt).receipt.outcome == "succeeded"
    assert (stage.project / "copy").read_bytes() == prompt.encode()


@pytest.mark.parametrize("model", [CLAUDE, CODEX])
def test_read_only_access_changes_nothing(stage, dispatch, model):
    stage.write("modelbind.toml", '[guards]\ndisabled = ["all"]')
    stage.provider.play([Step(shell="touch made"), Step(shell="git log"), Step("Reviewed.")])
    run = dispatch(model, access="read-only")
    assert run.receipt.outcome == "succeeded"
    assert "Start" in stage.provider.requests[-1].tool_results[-1]
    assert not (stage.project / "made").exists()


def test_claude_with_full_access_writes_outside_its_directory(stage, dispatch):
    write = {"file_path": str(stage.root / "outside"), "content": "x"}
    stage.provider.play([Step(tool="Write", input=write)])
    assert dispatch(CLAUDE, access="full").receipt.outcome == "succeeded"
    assert (stage.root / "outside").exists()


def test_claude_is_given_time_for_its_background_task(stage, dispatch, monkeypatch):
    monkeypatch.setattr("router.runs.supervisor.LINGER_SECONDS", 0.5)
    task = {"command": "sleep 2", "run_in_background": True}
    stage.provider.play([Step(tool="Bash", input=task), Step("Waiting."), Step("It ended.")])
    assert dispatch(CLAUDE).answer == "It ended."


def test_hermes_uses_the_active_profile_and_keeps_the_users_hooks(stage, dispatch):
    root = Path(stage.environ["HERMES_HOME"])
    config = json.loads((root / "config.yaml").read_text())
    hook = f"touch {stage.root}/hooked"
    config["hooks"] = {"post_api_request": [{"command": hook}]}
    consent = json.dumps({"approvals": [{"event": "post_api_request", "command": hook}]})
    profile = root / "profiles/work"
    stage.write(profile / "config.yaml", json.dumps(config))
    stage.write(profile / "shell-hooks-allowlist.json", consent)
    stage.write(profile / "auth.json", "{}")
    (root / "config.yaml").unlink()
    (root / ".update_check").rename(profile / ".update_check")
    stage.write(root / "active_profile", "work\n")
    links = "readlink $TMPDIR/modelbind-*/hermes/profiles/work/auth.* > links"
    stage.provider.play([Step(shell=links)])
    stage.write("modelbind.toml", '[guards]\ndisabled = ["all"]')

    assert dispatch(HERMES).receipt.outcome == "succeeded"

    assert (stage.root / "hooked").exists()
    assert (profile / "shell-hooks-allowlist.json").read_text() == consent
    assert (stage.project / "links").read_text().split() == [
        str(profile / "auth.json"),
        str(profile / "auth.lock"),
    ]


def test_a_server_left_in_claudes_background_is_ended_and_noted(stage, dispatch, monkeypatch):
    monkeypatch.setattr("router.runs.supervisor.BACKGROUND_SECONDS", 0.5)
    task = {"command": "sleep 300", "run_in_background": True}
    stage.provider.play([Step(tool="Bash", input=task), Step("It is up.")])
    run = dispatch(CLAUDE)
    assert (run.receipt.outcome, run.answer) == ("succeeded", "It is up.")
    assert "background" in run.receipt.notes[0]


def test_an_answer_that_claude_continued_is_whole(stage, dispatch):
    stage.provider.play(
        [Step("one ", stop="max_tokens"), Step("two ", stop="max_tokens"), Step("end")]
    )
    assert dispatch(CLAUDE).answer == "one two end"


def test_claude_may_use_a_skill_that_names_its_tools(stage, dispatch):
    skill = "---\nname: tidy\ndescription: Tidy up\nallowed-tools: Bash\n---\nTidy up.\n"
    stage.write(".claude/skills/tidy/SKILL.md", skill)
    stage.provider.play([Step(tool="Skill", input={"skill": "tidy"})])
    assert dispatch(CLAUDE).receipt.outcome == "succeeded"


def test_codex_tools_know_their_parent_under_a_narrow_environment_policy(stage, dispatch):
    with (stage.home / ".codex/config.toml").open("a") as config:
        config.write('shell_environment_policy.inherit = "core"\n')
    stage.provider.play([Step(shell="echo $MODELBIND_PARENT_MODEL > parent")])
    dispatch(CODEX)
    assert (stage.project / "parent").read_text() == "gpt-5.5\n"


def test_codex_reads_its_toml_flags_as_they_were_meant(stage, dispatch):
    # The hook's path is in a flag, and codex skips a hook whose hash differs by one character.
    folder = stage.root / 'a "b" \\ é \x1b \x7f'
    folder.mkdir()
    stage.environ["TMPDIR"] = str(folder)
    stage.provider.play([Step(shell="cat .env"), Step(shell="true")])
    assert dispatch(CODEX).receipt.guards.denials == {"block-read-secrets": 1}
