"""The CI examples. Their own scripts run here, each job in its own clone, on real git."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from router.lanes.base import Host
from router.lanes.registry import CLIS
from tests.receipts.tools import ROOT, checker

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples" / "ci"
POLICY = (EXAMPLES / "modelbind.toml").read_text()
PHASE = ".planning/phases/03-shop"
NEEDS_GITHUB = ("Install", "Let the sandbox start", "Push the result")
REVIEWER = "turn(); finish(modelUsage={model: {'inputTokens': 900, 'outputTokens': 90}})"
EXECUTOR = f"""
import pathlib, re
phase = pathlib.Path({PHASE!r})
if model == "claude-sonnet-4-6":
    (phase / "03-VERIFICATION.md").write_text("---\\nstatus: passed\\n---\\n")
else:
    plan = re.search(r"(03-0\\d)-PLAN", prompt)[1]
    pathlib.Path(plan + ".txt").write_text(plan)
    (phase / (plan + "-SUMMARY.md")).write_text("Done.")
{REVIEWER}
"""


class Runner:
    """A fresh clone, with the variables that GitHub gives a job."""

    def __init__(self, stage, name, **variables):
        self.folder, self.temp = stage.root / name, stage.root / f"{name}-temp"
        self.temp.mkdir()
        stage.git("clone", "--quiet", str(stage.project), str(self.folder))
        self.environ = stage.environ | {
            "PATH": stage.environ["PATH"] + os.pathsep + str(Path(sys.executable).parent),
            "CI": "true",
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_SHA": stage.git("rev-parse", "HEAD").strip(),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
            **variables,
        }
        self.log = ""

    def shell(self, script):
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.environ,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += done.stdout
        return done.returncode

    def job(self, workflow, name):
        """The exit code of each step that failed."""
        failed = {}
        for step in yaml.safe_load((EXAMPLES / workflow).read_text())["jobs"][name]["steps"]:
            runs = (
                "run" in step and step["name"] not in NEEDS_GITHUB and ("if" in step or not failed)
            )
            if runs and (code := self.shell(step["run"])):
                failed[step["name"]] = code
        return failed


def pull_request(stage, policy):
    """A branch that swaps the reviewer's model, drops the policy, and adds a hook."""
    stage.write("modelbind.toml", policy)
    stage.commit("Policy")
    stage.git("switch", "--quiet", "--create", "change")
    stage.write("modelbind.toml", '[agents.reviewer]\nmodel = "claude-haiku-4-5"\n')
    hook = {"hooks": [{"type": "command", "command": "touch hook-ran"}]}
    stage.write(".claude/settings.json", json.dumps({"hooks": {"SessionStart": [hook]}}))
    stage.commit("Loosen")


@pytest.mark.parametrize("workflow", sorted(EXAMPLES.glob("github-*.yml")), ids=lambda p: p.name)
def test_actionlint_accepts_the_workflow(workflow):
    done = subprocess.run([checker("actionlint"), workflow], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.real
def test_the_review_obeys_the_base_branch_and_its_log_can_be_verified(stage):
    pull_request(stage, POLICY)
    runner = Runner(stage, "review", GITHUB_BASE_REF="main")
    assert runner.job("github-review.yml", "review") == {}, runner.log
    assert {request.model for request in stage.provider.requests} == {"claude-opus-4-7"}
    assert not (runner.folder / "hook-ran").exists()
    assert "claude-opus-4-7" in (runner.temp / "summary").read_text()
    (runner.temp / "job.log").write_text(runner.log)
    assert runner.shell('cd "$RUNNER_TEMP" && modelbind receipts verify job.log') == 0


@pytest.mark.parametrize(("served", "code"), [("claude-opus-4-7", 0), ("claude-haiku-4-5", 76)])
def test_the_gitlab_job_fails_on_another_model_and_still_reports(stage, stand_in, served, code):
    stand_in(f"model = {served!r}\n{REVIEWER}")
    pull_request(stage, POLICY)
    runner = Runner(stage, "review", CI_MERGE_REQUEST_TARGET_BRANCH_NAME="main")
    script = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())["review"]["script"]
    assert runner.shell("\n".join(script)) == code, runner.log
    assert f'failures="{bool(code):d}"' in (runner.folder / "modelbind.xml").read_text()


def test_a_phase_runs_on_separate_runners(stage, stand_in):
    stand_in(EXECUTOR)
    stage.write("modelbind.toml", POLICY)
    models = {"gsd-executor": "claude-opus-4-7", "gsd-verifier": "claude-sonnet-4-6"}
    stage.write(".planning/config.json", json.dumps({"model_overrides": models}))
    for plan, waits in {"03-01": [], "03-02": [], "03-03": ["03-01", "03-02"]}.items():
        front = f"depends_on: {json.dumps(waits)}\nfiles_modified: [{plan}.txt]"
        stage.write(f"{PHASE}/{plan}-PLAN.md", f"---\n{front}\n---\nWrite it.\n")
    stage.write("Makefile", "test:\n\t@true\n")
    stage.commit("Plan")

    planner = Runner(stage, "plan", PHASE="3")
    assert planner.job("github-phase.yml", "plan") == {}, planner.log
    ready = json.loads((planner.temp / "output").read_text().removeprefix("ready="))
    assert ready == ["03-01", "03-02"]

    last = Runner(stage, "finish", PHASE="3", BASE="main")
    for plan in ready:
        worker = Runner(stage, plan, PHASE="3", PLAN=plan)
        assert worker.job("github-phase.yml", "work") == {}, worker.log
        shutil.copytree(worker.temp / "out", last.temp / "in", dirs_exist_ok=True)
    assert last.job("github-phase.yml", "finish") == {}, last.log
    assert "PASSED: 4 of 4" in last.log
    assert sorted(path.stem for path in last.folder.glob("*.txt")) == [*ready, "03-03"]

    lost = next((last.temp / "in" / "receipts").iterdir())
    (last.folder / ".modelbind" / "receipts" / lost.name).unlink()
    assert last.shell("modelbind receipts verify --phase 3") == 76


@pytest.mark.parametrize(
    ("example", "lane"),
    [
        ("examples/ci/github-review.yml", "claude"),
        ("examples/ci/gitlab-ci.yml", "claude"),
        ("examples/ci/github-phase.yml", "claude"),
        ("examples/ci/github-phase.yml", "codex"),
        ("docs/ci.md", "claude"),
        ("docs/ci.md", "codex"),
    ],
)
def test_the_key_is_named_as_the_cli_reads_it(tmp_path, example, lane):
    names = re.findall(r"(?<![\w.])\w+_API_KEY", (ROOT / example).read_text())
    host = Host(cwd=tmp_path, environ={"HOME": str(tmp_path), **dict.fromkeys(names, "key")})
    assert CLIS[lane].adapter.login(host, prefer_stored=False).mode == "api-key"
