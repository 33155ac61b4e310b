import json

import pytest


def verdict(modelbind, lane, command, *options):
    tool = "terminal" if lane == "hermes" else "Bash"
    payload = json.dumps({"tool_name": tool, "tool_input": {"command": command}})
    done = modelbind(*options, "guard", "--lane", lane, stdin=payload)
    return done.returncode, json.loads(done.stdout)


def own_config(stage):
    return f"{stage.environ['XDG_CONFIG_HOME']}/modelbind/config.toml"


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
    stage.write(own_config(stage), 'guards.disabled = ["external-write-fence"]')
    stage.write("modelbind.toml", 'lanes.glm.adapter = "claude"')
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


def test_a_named_config_keeps_on_the_guards_that_a_project_switches_off(stage, modelbind):
    stage.write("modelbind.toml", 'guards.disabled = ["all"]')
    payload = json.dumps({"tool_name": "Bash", "tool_input": {"command": "git push"}})
    options = ("--config", stage.write(stage.root / "base.toml", ""))
    assert "write-fence" in modelbind(*options, "guard", "--lane", "claude", stdin=payload).stdout


@pytest.mark.slow
def test_a_projects_lists_only_tighten_the_users(stage, modelbind):
    stage.write(own_config(stage), '[guards]\ndeny_paths = ["a"]\nmcp_allow = ["mcp__docs__*"]')
    stage.write("modelbind.toml", '[guards]\ndeny_paths = ["b"]\nmcp_allow = ["*__get"]')

    def passes(tool, **fields):
        payload = json.dumps({"tool_name": tool, "tool_input": fields})
        return modelbind("guard", "--lane", "claude", stdin=payload).stdout == "{}\n"

    assert [name for name in "abc" if passes("Read", file_path=name)] == ["c"]
    tools = ["mcp__docs__get", "mcp__docs__put", "mcp__chat__get"]
    assert list(filter(passes, tools)) == ["mcp__docs__get"]
