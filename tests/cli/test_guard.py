import json

import pytest


def verdict(modelbind, lane, command, *options):
    tool = "terminal" if lane == "hermes" else "Bash"
    payload = json.dumps({"tool_name": tool, "tool_input": {"command": command}})
    done = modelbind(*options, "guard", "--lane", lane, stdin=payload)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("lane", ["claude", "Codex"])
def test_a_denial_is_a_permission_decision(modelbind, lane):
    status, answer = verdict(modelbind, lane, "git push")
    assert (status, answer["hookSpecificOutput"]["permissionDecision"]) == (0, "deny")


def test_outside_a_dispatch_main_is_guarded_until_the_user_opts_out(stage, modelbind):
    status, answer = verdict(modelbind, "hermes", "touch a")
    assert (status, answer["decision"]) == (0, "block")
    stage.write(".single-writer", "")
    assert verdict(modelbind, "hermes", "touch a") == (0, {})


def test_one_guard_can_be_switched_off_for_a_lane_of_the_users_own(stage, modelbind):
    stage.write(
        "modelbind.toml", 'guards.disabled = ["external-write-fence"]\nlanes.glm.adapter = "claude"'
    )
    assert verdict(modelbind, "glm", "git push") == (0, {})
    assert "block-read-secrets" in str(verdict(modelbind, "glm", "cat .env"))


def test_a_broken_config_denies_and_says_where(stage, modelbind):
    stage.write("modelbind.toml", "[guards\n")
    status, answer = verdict(modelbind, "hermes", "ls")
    assert (status, answer["decision"]) == (0, "block")
    assert "modelbind.toml" in answer["reason"]


def test_an_unknown_lane_denies_in_every_format(modelbind):
    status, answer = verdict(modelbind, "claud", "ls")
    assert (status, answer["decision"]) == (2, "block")
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
