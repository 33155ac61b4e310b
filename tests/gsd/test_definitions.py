"""An agent gets the definition that GSD installed for it."""

import pytest

from router.gsd.definitions import definition

FILE = "agents/gsd-planner.md"


@pytest.mark.parametrize(
    ("path", "variable"),
    [
        (f".claude/{FILE}", None),
        (f".codex/{FILE}", None),
        (f".config/opencode/{FILE}", None),
        (".copilot/agents/gsd-planner.agent.md", None),
        (f"moved/{FILE}", "HERMES_HOME"),
        (f"moved/opencode/{FILE}", "XDG_CONFIG_HOME"),
    ],
)
def test_a_global_definition_is_used_unless_the_project_has_one(load, tmp_path, path, variable):
    env = {variable: str(tmp_path / "home/moved")} if variable else {}
    config = load(files={f"../home/{path}": "\ufeff---\r\nmodel: x\r\n---\r\nGlobal."}, env=env)
    assert definition(config, "Planner").endswith("wins.\n\nGlobal.")
    assert definition(load(files={f".hermes/{FILE}": "Own."}, env=env), "planner").endswith("Own.")


@pytest.mark.parametrize("agent", ["reviewer", "gsd-*", "gsd-verifier"])
def test_no_other_agent_gets_one(load, agent):
    files = {f".claude/{FILE}": "Plan.", ".claude/agents/reviewer.md": "Review."}
    assert definition(load(files=files), agent) == ""


@pytest.mark.parametrize(
    ("flags", "env", "role"),
    [((), {}, "Own."), (("--access", "read-only"), {"CI": "true"}, "Global.")],
)
def test_run_sends_it_after_the_task(project, modelbind, flags, env, role):
    project.write(project.stage.home / ".claude" / FILE, "Global.")
    project.write(f".claude/{FILE}", "Own.")
    task = project.write("task.md", "<do></do>").name
    script = project.program.read_text().replace('log("start")', "").replace('log("end")', "")
    project.program.write_text(script.replace("finish(modelUsage", "finish(prompt, modelUsage"))
    done = modelbind("run", "planner", task, "--model", "sonnet", *flags, env=env)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(task) and done.stdout.endswith(f"\n\n{role}\n")
