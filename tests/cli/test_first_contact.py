import json
import re

import pytest

import router


def test_the_starter_changes_nothing_until_edited_and_every_line_of_it_works(stage, modelbind):
    before = modelbind("resolve", "--json").json
    assert modelbind("init").returncode == 0
    assert modelbind("resolve", "--json").json == before
    starter = stage.project / "modelbind.toml"
    starter.write_text(edited := re.sub(r"(?m)^#(?! )", "", starter.read_text()))
    for agent, lane in {"executor": "codex", "debugger": "hermes", "reviewer": "claude"}.items():
        assert router.preview(stage.config(), agent, "task").receipt.route.lane == lane
    assert modelbind("init").returncode == 2
    assert starter.read_text() == edited


@pytest.mark.real
def test_doctor_names_each_hazard_and_changes_nothing(stage, modelbind):
    settings = stage.write(".claude/settings.json", json.dumps({"modelOverrides": {"a": "b"}}))
    before = {path: path.stat().st_mtime_ns for path in stage.root.rglob("*") if path.is_file()}
    done = modelbind("doctor", "--json")
    lanes = {lane["lane"]: lane for lane in done.json["lanes"]}
    assert done.returncode == 0
    assert [lane["version"] for lane in lanes.values()] == ["2.1.358", "0.177.4", "0.19.0"]
    assert [lane["login"] for lane in lanes.values()] == ["api-key", "api-key", "custom"]
    places = {(it["where"]["file"], it["where"]["key"]) for it in lanes["claude"]["hazards"]}
    assert {(str(settings), "modelOverrides"), (None, "$ANTHROPIC_API_KEY")} <= places
    assert "invented" not in done.stdout
    assert {
        path: path.stat().st_mtime_ns for path in stage.root.rglob("*") if path.is_file()
    } == before


def test_doctor_fails_only_for_a_cli_that_an_agent_needs(stage, stand_in, modelbind):
    stand_in("finish()")
    assert modelbind("doctor").returncode == 0
    stage.write("modelbind.toml", '[model_overrides]\nexecutor = "gpt-5.5"')
    done = modelbind("doctor")
    assert done.returncode == 69
    assert "codex: gpt-5.5\n  agents   executor\n" in done.stdout


def test_doctor_says_which_proof_each_agent_would_get(stage, stand_in, modelbind):
    def proofs(**env):
        bindings = modelbind("doctor", "--json", env=env).json["bindings"]
        return {it["agent"]: tuple(it["proof"].values()) for it in bindings}

    stand_in("finish()")
    stage.write("modelbind.toml", 'model_overrides.planner = "inherit"')
    assert "  proof    wire: the tap can read the requests to 127" in modelbind("doctor").stdout
    assert proofs()["gsd-planner"][0] == "none"
    level, why = proofs(HTTPS_PROXY="socks5://127.0.0.1:1080")["gsd-executor"]
    assert (level, "HTTPS_PROXY" in why) == ("command", True)
    level, why = proofs(ANTHROPIC_BASE_URL="", CLAUDE_CODE_OAUTH_TOKEN="invented")["gsd-executor"]
    assert (level, "subscription" in why) == ("command", True)
