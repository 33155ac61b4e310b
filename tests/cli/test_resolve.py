import json
import subprocess
import sys
from pathlib import Path

import pytest

GSD = """{
  "model_profile": "budget",
  "runtime": "codex",
  "model_overrides": {"gsd-executor": "opus", "gsd-planner": "gemini-3-pro"}
}"""
TOML = 'model_profile = "quality"\n\n[agents.executor]\nmodel = "hermes/gpt-5.5"\n'


@pytest.fixture
def project(stage):
    stage.write(".planning/config.json", GSD)
    stage.write("modelbind.toml", TOML)
    return stage


def test_json_has_every_agent_and_a_refusal_for_the_unroutable(project, modelbind, snapshot):
    done = modelbind("resolve", "--json")
    assert (done.returncode, len(done.json["bindings"])) == (0, 35)
    planner, _, executor, *_ = done.json["bindings"]
    assert (planner["route"], planner["refusal"]["kind"]) == (None, "unknown-family")
    assert executor == snapshot


def test_the_table_says_why_an_agent_has_no_route(project, modelbind, snapshot):
    done = modelbind("resolve", "executor", "verifier", "planner")
    assert done.stdout == snapshot
    assert "hermes/gemini-3-pro" in done.stderr


def test_explain_shows_each_rule_its_source_and_what_it_shadowed(project, modelbind, snapshot):
    assert modelbind("resolve", "executor", "--explain").stdout == snapshot
    rules = modelbind("resolve", "executor", "--explain", "--json").json["bindings"][0]["explain"]
    (won,) = [rule for rule in rules["rules"] if rule["outcome"] == "wins"]
    assert (won["where"]["line"], won["over"][0]["value"]) == (4, "opus")


def test_an_unknown_agent_is_a_refusal(modelbind):
    done = modelbind("resolve", "nobody", "--json")
    assert (done.returncode, done.json["refusal"]["kind"]) == (78, "unknown-agent")


def test_a_config_value_stays_text(stage, modelbind):
    model = "x\x1b[2J\n::error::boo"
    stage.write(".planning/config.json", json.dumps({"model_overrides": {"executor": model}}))
    done = modelbind("resolve", "executor", "--explain")
    assert "\x1b" not in done.stdout + done.stderr
    assert "\n::" not in done.stdout + done.stderr


def test_check_passes_until_a_binding_moves(project, modelbind, snapshot):
    assert modelbind("resolve", "--write", "bindings.json").returncode == 0
    saved = project.project / "bindings.json"
    saved.write_text("\ufeff" + saved.read_text(), newline="\r\n")
    project.write("modelbind.toml", f"# Moved down a line.\n{TOML}")
    assert modelbind("resolve", "--check", "bindings.json").returncode == 0

    project.write("modelbind.toml", TOML.replace("hermes/", "") + '[agents.mine]\nmodel = "opus"')
    done = modelbind("resolve", "--check", "bindings.json")
    assert done.returncode == 76
    assert done.stdout == snapshot


def test_check_sees_the_catalog_and_later_attempts_and_not_the_caller(stage, modelbind):
    toml = """model_profile = "inherit"
        models.research = "haiku"
        resolve_model_ids = true
        dynamic_routing = { enabled = true, provider_escalation = ["%s"] }
        catalog.aliases.haiku = "%s"
    """
    stage.write("modelbind.toml", toml % ("gpt-5.5", "claude-haiku-4-5"))
    modelbind("resolve", "--write", "bindings.json", env={"MODELBIND_PARENT_MODEL": "opus"})
    stage.write("modelbind.toml", toml % ("o3", "claude-haiku-5"))
    changes = modelbind("resolve", "--check", "bindings.json", "--json").json["changes"]
    assert {(change["saved"], change["current"]) for change in changes} == {
        ("gpt-5.5", "o3"),
        ("claude-haiku-4-5", "claude-haiku-5"),
    }


@pytest.mark.parametrize("text", [None, "<<<<<<< HEAD", '{"format": 1, "agents": []}'])
def test_check_fails_without_saved_bindings(stage, modelbind, text):
    if text:
        stage.write("bindings.json", text)
    done = modelbind("resolve", "--check", "bindings.json")
    assert done.returncode == 78
    assert "--write" in done.stderr


@pytest.mark.parametrize("name", ["modelbind.toml", "README.md"])
def test_write_will_not_replace_another_file(project, modelbind, name):
    before = (project.project / name).read_text()
    assert modelbind("resolve", "--write", name).returncode == 2
    assert (project.project / name).read_text() == before


def test_write_replaces_bindings_that_a_merge_damaged(project, modelbind):
    saved = project.write("bindings.json", '<<<<<<< HEAD\n"binding.kind": "profile",\n')
    assert modelbind("resolve", "--write", saved).returncode == 0
    assert "<<<" not in saved.read_text()


def test_json_loads_nothing_that_it_does_not_need(project):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "router", "resolve", "--json"],
        cwd=project.project,
        env=project.environ,
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    assert "router.lanes.routing" in loaded
    heavy = ("rich", "asyncio", "yaml", "router.runs", "router.wire", "router.guards")
    assert [name for name in loaded if name.startswith(heavy)] == []


def test_the_docs_show_real_output(stage, modelbind):
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    stage.write("modelbind.toml", page.split("```toml\n")[1].partition("```")[0])
    assert modelbind("resolve", "executor", "--explain").stdout in page


def test_a_binding_that_the_policy_would_refuse_is_shown(stage, modelbind):
    bindings = '[model_overrides]\nexecutor = "gpt-5.5"\nplanner = "opus"\n'
    stage.write("modelbind.toml", bindings)
    modelbind("resolve", "--write", "saved.json")
    stage.write("modelbind.toml", f'{bindings}[policy]\nallowed_models = ["claude-*"]')

    done = modelbind("resolve", "executor", "planner")
    assert (done.returncode, done.stdout.count("(refused)")) == (0, 1)
    assert "modelbind.toml:2" in done.stderr and "may not run on gpt-5.5" in done.stderr
    executor, planner = modelbind("resolve", "executor", "planner", "--json").json["bindings"]
    assert (executor["refusal"]["kind"], executor["route"]["lane"]) == ("policy", "codex")
    assert "refusal" not in planner
    assert modelbind("resolve", "--check", "saved.json").returncode == 0
