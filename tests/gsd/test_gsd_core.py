"""The pinned GSD Core reads a phase that modelbind has finished, and agrees with what it finds."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from router.gsd.definitions import _HOMES
from tests.gsd.project import PHASE

GSD = Path(__file__).parents[2] / ".tools/gsd/node_modules/@opengsd/gsd-core"
pytestmark = pytest.mark.slow

STATE = """---
gsd_state_version: 1.0
milestone: v1.1
milestone_name: Accounts
status: executing
progress:
  total_phases: 2
  completed_phases: 1
  total_plans: 3
  completed_plans: 1
  percent: 33
---

# Project State

## Current Position

Phase: 3 of 3 (Auth)
Plan: 0 of 2 in current phase
Status: Ready to execute
Last activity: 2026-01-01 — Planned

Progress: [███░░░░░░░] 33%
"""
ROADMAP = """# Roadmap: Shop

## Milestones

- ✅ **v1.0 MVP** - Phases 1-1 (shipped 2025-12-01)
- 🚧 **v1.1 Accounts** - Phases 2-3 (in progress)

## Phases

<details>
<summary>✅ v1.0 MVP (Phase 1) - SHIPPED 2025-12-01</summary>

- [x] **Phase 1: Base** - a

### Phase 1: Base
**Goal**: A base

</details>

### 🚧 v1.1 Accounts (In Progress)

- [x] **Phase 2: Users** - b
- [ ] **Phase 3: Auth** - c

### Phase 2: Users
**Goal**: Users exist
**Plans**: 1 plan

### Phase 3: Auth
**Goal**: Users log in
**Requirements**: AUTH-01, AUTH-02
**Plans**: 2 plans

- [ ] 03-01-PLAN.md — in
- [ ] 03-02-PLAN.md — out

## Progress

| Phase | Milestone | Plans Complete | Status | Completed |
|---|---|---|---|---|
| 2. Users | v1.1 | 1/1 | Complete | 2025-12-20 |
| 3. Auth | v1.1 | 0/2 | Not started | - |

## Backlog

### Phase 999.1: Dark mode (BACKLOG)
**Goal:** [Captured for future planning]
**Plans:** 0 plans
"""
REQUIREMENTS = """# Requirements

- [ ] **AUTH-01**: Log in
- [ ] **AUTH-02**: Log out

## Traceability

| Requirement | Phase | Status |
|---|---|---|
| AUTH-01 | Phase 3 | Pending |
| AUTH-02 | Phase 3 | Pending |
"""
# The executor fills in the form that its prompt gives.
EXECUTE = r"""
form = re.search(r'(?s)```markdown\n(.*?)```', prompt)[1]
form = form.replace('requirements-completed: []', f'requirements-completed: [AUTH-{name[-2:]}]')
work(); summarize(re.sub('<.*?>', 'Sessions work', form)); commit()
"""


def node(project, *args):
    done = subprocess.run(
        [project.stage.root / "bin/node", *args],
        cwd=project.path,
        env={name: project.stage.environ[name] for name in ("HOME", "PATH")},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def gsd(project, *args):
    return node(project, GSD / "gsd-core/bin/gsd-tools.cjs", *args)


def run_phase(project, verdict):
    files = {"STATE": STATE, "ROADMAP": ROADMAP, "REQUIREMENTS": REQUIREMENTS}
    files["PROJECT"] = "# Shop\n## What This Is\n## Core Value\n## Requirements\n"
    for number, name in (("01", "base"), ("02", "users")):
        folder = f"phases/{number}-{name}/{number}"
        files[f"{folder}-01-PLAN"] = "---\nwave: 1\n---\n"
        files[f"{folder}-01-SUMMARY"] = "Done.\n"
        files[f"{folder}-VERIFICATION"] = "---\nstatus: passed\n---\n"
    for name, text in files.items():
        project.write(f".planning/{name}.md", text)
    project.write(".planning/phases/999.1-dark-mode/.gitkeep", "")
    for name in ("03-01", "03-02"):
        project.plan(name, EXECUTE, wave=1, requirements=[f"AUTH-{name[-2:]}"])
    project.commit()
    verify(project, verdict)


def verify(project, verdict):
    project.write(project.shared / "verifier", f"write(target, '---\\nstatus: {verdict}\\n---\\n')")
    assert project.run(verify=True).verdict == verdict


def agreed_state(project):
    """GSD's own reading of the project, which STATE.md's front matter must already hold."""
    text, state = project.read(".planning/STATE.md"), gsd(project, "state", "json")
    assert dict(re.findall(r"(?m)^  (\w+): (\d+)", text)) == {
        key: str(value) for key, value in state["progress"].items()
    }
    assert f"\nstatus: {state['status']}\n" in text
    assert (state["current_phase"], state["current_phase_name"]) == ("03", "auth")
    return state["status"], state["progress"]["percent"]


def test_gsd_accepts_a_phase_that_passed(project):
    run_phase(project, "passed")
    assert agreed_state(project) == ("completed", 100)
    assert gsd(project, "state", "validate")["valid"]

    analysis = gsd(project, "roadmap", "analyze")
    phases = [(p["number"], p["disk_status"], p["roadmap_complete"]) for p in analysis["phases"]]
    assert phases == [("2", "complete", True), ("3", "complete", True)]
    assert (analysis["next_phase"], gsd(project, "progress", "json")["percent"]) == (None, 100)
    assert gsd(project, "verify", "phase-completeness", "3")["complete"]
    consistency, health = (gsd(project, "validate", what) for what in ("consistency", "health"))
    assert (consistency["errors"], consistency["warnings"], health["errors"]) == ([], [], [])
    assert [warning["code"] for warning in health["warnings"]] == ["W010"]  # no agents installed

    summary = f"{PHASE}/03-02-SUMMARY.md"
    checked = gsd(project, "verify-summary", summary)
    assert (checked["passed"], checked["checks"]["self_check"]) == (True, "passed")
    assert gsd(project, "frontmatter", "validate", summary, "--schema", "summary")["missing"] == []
    read = gsd(project, "summary-extract", summary)
    assert (read["requirements_completed"], read["one_liner"]) == (["AUTH-02"], "Sessions work")

    marked = gsd(project, "requirements", "mark-complete", "AUTH-01,AUTH-02")
    assert marked["already_complete"] == ["AUTH-01", "AUTH-02"]
    completed = gsd(project, "phase", "complete", "3")
    assert (completed["is_last_phase"], completed["warnings"]) == (True, [])
    assert not completed["requirements_updated"]


def test_gsd_reads_the_same_state_after_the_other_verdicts(project):
    run_phase(project, "gaps_found")
    assert agreed_state(project) == ("executing", 50)
    verify(project, "human_needed")
    assert agreed_state(project) == ("verifying", 50)


def test_each_variable_that_moves_a_global_install_is_gsds(project):
    registry = json.dumps(str(GSD / "gsd-core/bin/lib/capability-registry.cjs"))
    runtimes = node(project, "-p", f"JSON.stringify(require({registry}).runtimes)").values()
    homes = [one["runtime"]["configHome"] for one in runtimes]
    assert {variable for variable, _ in _HOMES} <= {name for home in homes for name in home["env"]}
