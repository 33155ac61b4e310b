"""`--dry-run`, and the flags that choose plans."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest

from router.errors import ModelbindError
from tests.conftest import MODELBIND
from tests.gsd.project import PHASE, states


@pytest.fixture
def planned(project):
    project.user_config("")
    project.plan("03-01", wave=1)
    project.write(f"{PHASE}/03-01-SUMMARY.md", "")
    project.plan("03-02", wave=2, depends_on=["01"], files_modified=["a.py"], model="gpt-5.5")
    project.plan("03-03", wave=2, depends_on=["01"], files_modified=["a.py"], gap_closure=True)
    project.plan("03-04", wave=3, autonomous=False, model="hermes/glm-5")
    project.write("Makefile", "test:\n")
    return project


def test_the_preview_shows_order_commands_and_gates(planned, modelbind, snapshot):
    before = set(planned.stage.root.rglob("*"))
    shown = modelbind("execute-phase", "3", "--dry-run", env={"PATH": ""}).stdout
    assert set(planned.stage.root.rglob("*")) == before
    assert "$ codex exec --model gpt-5.5 " in shown
    assert re.sub(r"(?m)^  \$ .*\n", "", shown) == snapshot


def test_the_preview_as_mermaid_keeps_names_as_text(planned, modelbind, snapshot):
    planned.plan('03-05-"]; click', wave=1)
    assert modelbind("execute-phase", "3", "--mermaid").stdout == snapshot


def test_the_preview_as_json_loads_nothing_that_only_a_run_needs(planned):
    command = [sys.executable, "-X", "importtime", MODELBIND, "execute-phase", "3", "--dry-run"]
    done = subprocess.run(
        [*command, "--json"], cwd=planned.path, env=planned.stage.environ, capture_output=True
    )
    second = json.loads(done.stdout)["plans"][1]
    assert (second["status"], second["waits_for"]) == ("ready", ["03-01"])
    assert second["receipt"]["outcome"] == "previewed"
    loaded = set(re.findall(r"\| +([\w.]+)\n", done.stderr.decode()))
    assert "yaml" in loaded and not loaded & {"asyncio", "rich", "psutil", "router.runs.runner"}


def test_check_adds_preflight_and_names_dirty_files(planned):
    assert planned.preview().exit_code == 0
    report = planned.preview(check=True)
    assert (report.exit_code, states(report)["03-02"]) == (69, "refused")
    assert "Makefile" in report.notices[0]


def test_a_project_with_no_lane_still_previews(planned):
    planned.configure(resolve_model_ids="omit")
    report = planned.preview()
    assert (report.exit_code, report.plans[2].failure.kind) == (0, "no-lane")
    assert planned.preview(lane="codex").plans[2].command.startswith("codex exec")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"wave": 2}, "done ready waiting skipped"),
        ({"plans": ("2",)}, "done ready skipped skipped"),
        ({"gaps_only": True}, "done skipped blocked skipped"),
    ],
)
def test_flags_choose_plans(planned, options, expected):
    report = planned.preview(**options)
    assert list(states(report).values()) == expected.split() and report.verifier is None


@pytest.mark.parametrize(
    ("options", "code"), [({"wave": 3}, 75), ({"wave": 9}, 2), ({"plans": ("9",)}, 2)]
)
def test_flags_that_cannot_be_honoured_are_refused(planned, options, code):
    with pytest.raises(ModelbindError) as refusal:
        planned.preview(**options)
    assert refusal.value.exit_code == code


@pytest.mark.parametrize(
    ("keys", "jobs"),
    [
        ({}, 4),
        ({"parallelization": False}, 1),
        ({"parallelization": {"max_concurrent_agents": 7}}, 7),
        ({"workflow": {"use_worktrees": False}}, 1),
    ],
)
def test_jobs_come_from_the_config(planned, keys, jobs):
    planned.configure(**keys)
    assert planned.preview().jobs == jobs


@pytest.mark.slow
def test_a_terminal_gets_a_live_table(project):
    project.plan("03-01", "time.sleep(0.6); work(); summarize()")
    project.commit()
    reader, terminal = pty.openpty()
    environ = project.stage.environ | {"TERM": "xterm"}
    command = [MODELBIND, "execute-phase", "3", "--no-verify"]
    with subprocess.Popen(command, cwd=project.path, env=environ, stderr=terminal) as process:
        os.close(terminal)
        seen = b""
        with pytest.raises((OSError, EOFError)):
            while chunk := os.read(reader, 4096):
                seen += chunk
            raise EOFError
    assert process.returncode == 0 and re.search(rb"03-01.*running.*claude.*sonnet", seen)


@pytest.mark.parametrize("name", ["PLAN-05-login.md", "3-PLAN-05.md", "03-05-PLAN.md"])
def test_plans_in_a_nested_folder_are_not_passed_over(planned, name):
    planned.write(f"{PHASE}/plans/PLAN-01-OUTLINE.md", "")
    assert planned.preview().exit_code == 0
    planned.write(f"{PHASE}/plans/{name}", "")
    with pytest.raises(ModelbindError) as refusal:
        planned.preview()
    assert (refusal.value.exit_code, refusal.value.failure.where.file[-len(name) :]) == (65, name)


def test_the_preview_does_not_name_a_repository_above_the_worktrees(planned):
    planned.git("init", "-q", str(planned.stage.root))
    command = planned.preview().plans[1].command
    assert f'"{planned.path}/.git" = "write"' in command
    assert f"{planned.stage.root}/.git" not in command


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@pytest.mark.parametrize(
    ("front", "code"),
    [
        (lambda: "\n" * 4_000_000, 65),
        (lambda: "a:\n" * 1_300_000, 65),
        (lambda: "depends_on: " + "[" * 1_000_000, 65),
        (lambda: "".join(f"key{n:032}: x\n" for n in range(99_000)), 0),
    ],
    ids=["blank lines", "keys", "nesting", "just within the limits"],
)
@pytest.mark.slow
def test_a_huge_plan_is_read_or_refused_within_400_mb(project, front, code):
    project.write(f"{PHASE}/03-01-PLAN.md", f"---\n{front()}\n---\n")
    command = ["sh", "-c", 'ulimit -v 400000 && exec "$0" execute-phase 3 --dry-run', MODELBIND]
    done = subprocess.run(command, cwd=project.path, env=project.stage.environ, capture_output=True)
    assert done.returncode == code, done.stderr
