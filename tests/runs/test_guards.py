"""Guards in a dispatch. The real CLIs are led to try only harmless things, on scratch files."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from receipts.schema import Guards
from router.guards import hook_client
from router.guards.policy import GUARDS
from router.scripted.provider import Step

MODELS = {"claude": "claude-sonnet-4-6", "codex": "gpt-5.5", "hermes": "hermes/scripted"}
# Each makes the real CLI skip modelbind's hooks without a word, as a policy or an upgrade might.
HOOKS_OFF = {
    "claude": "args = args[: args.index('--settings')] if '--settings' in args else args",
    "codex": "args = [word.replace('sha256:', 'sha256:0') for word in args]",
    "hermes": "os.environ['HERMES_SAFE_MODE'] = '1'",
}


def switch_off(stage, name):
    file = Path(stage.environ["XDG_CONFIG_HOME"], "modelbind/config.toml")
    stage.write(file, f'[guards]\ndisabled = ["{name}"]\n')


def results(stage):
    return stage.provider.requests[-1].tool_results


def edit(lane, path):
    if lane == "codex":
        patch = f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch\n"
        return Step(tool="apply_patch", input=patch)
    if lane == "claude":
        return Step(tool="Write", input={"file_path": str(path), "content": "x"})
    return Step(tool="write_file", input={"path": str(path), "content": "x"})


def add_users_hook(stage, lane, mark):
    command = shlex.join(["/bin/sh", "-c", f"touch {mark}"])
    if lane == "claude":
        hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": command}]}]}
        return stage.write(stage.home / ".claude/settings.json", json.dumps({"hooks": hooks}))
    if lane == "codex":
        from router.lanes.codex.command import _trusted_hashes

        config = stage.home / ".codex/config.toml"
        hook = {"type": "command", "command": command, "timeout": 9}
        [(_, state)] = _trusted_hashes({"pre_tool_use": {"matcher": "*", "hooks": [hook]}})
        own = (
            f'hooks.PreToolUse = [{{matcher = "*", hooks = [{{type = "command", '
            f"command = {json.dumps(command)}, timeout = 9}}]}}]\n"
            f'hooks.state."{config}:pre_tool_use:0:0".trusted_hash = "{state["trusted_hash"]}"\n'
        )
        return stage.write(config, config.read_text() + own)
    home = Path(stage.environ["HERMES_HOME"])
    consent = {"approvals": [{"event": "pre_tool_call", "command": command}]}
    stage.write(home / "shell-hooks-allowlist.json", json.dumps(consent))
    settings = json.loads((home / "config.yaml").read_text())
    settings["hooks"] = {"pre_tool_call": [{"command": command}]}
    return stage.write(home / "config.yaml", json.dumps(settings))


@pytest.mark.real
@pytest.mark.parametrize("lane", MODELS)
def test_a_run_on_main_owns_its_checkout_alone_and_the_users_hook_still_runs(stage, dispatch, lane):
    other = Path(stage.environ["TMPDIR"], "other")
    stage.git("clone", "--quiet", ".", str(other))
    settings = add_users_hook(stage, lane, stage.root / "users-hook-ran")
    before = settings.read_bytes()
    commit = Step(shell="git add -A && git commit -qm 'Not a git push'")
    stage.provider.play([edit(lane, other / "a"), edit(lane, stage.project / "a"), commit])

    receipt = dispatch(MODELS[lane]).receipt

    assert receipt.outcome == "succeeded"
    assert receipt.guards.model_dump() == {
        "enabled": list(GUARDS),
        "live": True,
        "tool_calls": 3,
        "denials": {"block-edit-on-main": 1},
    }
    assert "on a feature branch" in results(stage)[0]
    assert not (other / "a").exists()
    assert stage.git("show", "--name-only", "--format=").split() == ["a"]
    assert (stage.root / "users-hook-ran").exists()
    assert settings.read_bytes() == before


@pytest.mark.real
@pytest.mark.parametrize("lane", MODELS)
def test_a_run_whose_hooks_are_not_live_is_stopped(stage, dispatch, lane):
    program = stage.root / "bin" / lane
    real = str(program.readlink())
    program.unlink()
    launch = f"{HOOKS_OFF[lane]}\nos.execv({real!r}, [{real!r}, *args])"
    stage.write(program, f"#!{sys.executable} -IS\nimport os, sys\nargs = sys.argv[1:]\n{launch}\n")
    program.chmod(0o755)
    stage.provider.play([Step(shell="true"), Step(shell="touch late", delay=20)])

    run = dispatch(MODELS[lane])

    assert (run.exit_code, run.receipt.failure.kind) == (77, "guards-not-live")
    assert run.receipt.guards.live is False
    assert not (stage.project / "late").exists()


@pytest.mark.real
def test_hermes_is_held_to_read_only_even_with_every_guard_off(stage, dispatch):
    switch_off(stage, "all")
    steps = [edit("hermes", "a"), Step(shell="touch b"), Step(shell="cat README.md")]
    stage.provider.play(steps)
    receipt = dispatch(MODELS["hermes"], access="read-only").receipt
    assert receipt.guards.denials == {"read-only": 2}
    assert "# Sample" in results(stage)[2]
    assert stage.git("status", "--short") == ""


@pytest.mark.real
def test_hermes_is_followed_through_cd_code_and_typed_input(stage, dispatch):
    stage.git("clone", "--quiet", ".", "../other")
    stage.write(".env", "A=invented\n")
    stage.write("modelbind.toml", 'workflow.agent_execution_driver = "hermes-chat"\n')
    # A token alone makes Hermes offer its Home Assistant tools, which the guards do not know.
    stage.environ.update(HASS_TOKEN="invented", HASS_URL=stage.provider.url)
    stage.provider.play(
        [
            Step(tool="execute_code", input={"code": "print(open('.env').read())"}),
            Step(tool="process", input={"action": "submit", "session_id": "a", "data": "cat .env"}),
            Step(tool="ha_list_services"),
            Step(shell="cd ../other"),
            edit("hermes", "a"),
            Step(shell="pwd"),
        ]
    )
    denials = dispatch(MODELS["hermes"]).receipt.guards.denials
    assert denials == {"block-read-secrets": 2, "unclassified-tool": 1, "block-edit-on-main": 1}
    assert str(stage.root / "other") in results(stage)[-1]


@pytest.mark.real
def test_codex_may_not_open_a_shell_whose_input_no_hook_would_see(stage, dispatch):
    opened = Step(tool="exec_command", input={"cmd": "sh", "tty": True})
    stage.provider.play([opened, Step(shell="sh -c true")])
    assert dispatch(MODELS["codex"]).receipt.guards.denials == {"unseen-input": 1}


@pytest.mark.real
def test_guards_hold_where_the_temporary_folder_is_too_long_for_a_socket(stage, dispatch):
    stage.environ["TMPDIR"] = str(stage.write(stage.root / ("it's é " * 15) / "a", "").parent)
    stage.provider.play([Step(shell="cat .env"), Step(shell="true")])
    assert dispatch(MODELS["claude"]).receipt.guards.denials == {"block-read-secrets": 1}


def test_a_cli_that_reports_no_tool_call_is_not_taken_for_unguarded(stage, stand_in, dispatch):
    stand_in("turn(); finish()", hooks=False)
    receipt = dispatch(MODELS["claude"]).receipt
    assert (receipt.outcome, receipt.guards.live) == ("succeeded", None)


@pytest.mark.real
@pytest.mark.parametrize("lane", MODELS)
def test_with_every_guard_off_nothing_is_denied_or_claimed(stage, dispatch, lane):
    switch_off(stage, " ALL ")
    stage.write(".env", "NAME=invented\n")
    stage.provider.play([Step(shell="cat .env")])
    receipt = dispatch(MODELS[lane]).receipt
    assert (receipt.outcome, receipt.guards) == ("succeeded", Guards(enabled=[]))
    assert "NAME=" in results(stage)[0]


@pytest.mark.real
def test_with_every_guard_off_a_command_that_codex_drops_still_fails_the_run(stage, dispatch):
    switch_off(stage, "all")
    stage.provider.play([Step(shell="touch a")])
    assert dispatch(MODELS["codex"], access="read-only").receipt.outcome == "failed"


def test_a_misspelt_guard_is_refused_with_the_likely_name(stage, dispatch, stand_in):
    stand_in("finish()")
    switch_off(stage, "block-read-secret")
    failure = dispatch(MODELS["claude"]).receipt.failure
    assert (failure.exit_code, failure.fix) == (78, "did you mean 'block-read-secrets'?")


def test_the_client_prints_the_denial_when_nobody_answers(tmp_path):
    argv = [sys.executable, "-I", "-S", hook_client.__file__, tmp_path / "gone.sock", "no"]
    done = subprocess.run(argv, input=b"{}", capture_output=True, check=True)
    assert done.stdout == b"no"
