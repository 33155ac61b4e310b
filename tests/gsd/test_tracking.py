"""STATE.md, ROADMAP.md and REQUIREMENTS.md. The expected lines are GSD Core 1.14.0's."""

from pathlib import Path

import pytest

from router.gsd.phases import Phase
from router.gsd.tracking import Progress, updated

FILES = {
    "STATE.md": """---
status: planning
progress:
  completed_phases: 0
  completed_plans: 0
  percent: 0
---
**Current focus:** Base

## Current Position

Phase: 1 of 2 (Base)
Plan: 0 of 2 in current phase
Status: Ready to execute
Last activity: 2026-01-01 — Planned
Mood: hopeful

Progress: [░░░░░░░░░░] 0%

## Log
Status: an old entry
""",
    "ROADMAP.md": """- [ ] **Phase 1: Base** - a
- [ ] **Phase 1.1: Auth** - b

### Phase 1: Base
**Requirements**: [REQ-01]
**Plans**: 2 plans
- [ ] 01-01: one
- [ ] 01-02-PLAN.md — two
- [ ] 1 more thing of mine

### Phase 1.1: Auth
**Plans**: TBD
- [ ] 01.1-01: other

| Phase | Plans Complete | Status | Completed |
|-------|----------------|--------|-----------|
| 1. Base | 0/2 | Not started | - |
| 1.1. Auth | 0/2 | Not started | - |
""",
    "REQUIREMENTS.md": """- [ ] **REQ-01**: a
- [ ] **REQ-011**: b

| Requirement | Phase | Status |
|---|---|---|
| REQ-01 | Phase 1 | Pending |
| REQ-011 | Phase 2 | Pending |
""",
}


def progress(done, verified=False, has_gaps=False):
    return Progress(
        phase=Phase(Path("01-base"), "01", "base"),
        plans=["01-01", "01-02"],
        done=done,
        verified=verified,
        has_gaps=has_gaps,
        today="2027-01-02",
        plans_done_overall=len(done),
    )


def changed_lines(new, old=FILES):
    pairs = (zip(old[name].split("\n"), new[name].split("\n"), strict=True) for name in old)
    return [after for lines in pairs for before, after in lines if before != after]


def test_a_merged_plan_is_ticked_and_counted():
    assert changed_lines(updated(FILES, progress({"01-01"}))) == [
        "status: executing",
        "  completed_plans: 1",
        "**Current focus:** Phase 01 — base",
        "Phase: 01 (base) — EXECUTING",
        "Plan: 2 of 2",
        "Status: Executing Phase 01",
        "Last activity: 2027-01-02 — Phase 01: 1/2 plans executed",
        "**Plans**: 1/2 plans executed",
        "- [x] 01-01: one",
        "| 1. Base | 1/2 | In Progress | - |",
    ]


def test_only_a_verified_phase_is_ticked_and_left_behind():
    executed = updated(FILES, progress({"01-01", "01-02"}))
    assert changed_lines(updated(executed, progress({"01-01", "01-02"}, True)), executed) == [
        "status: planning",
        "  completed_phases: 1",
        "  percent: 50",
        "**Current focus:** Phase 1.1 — Auth",
        "Phase: 1.1 — Auth",
        "Plan: Not started",
        "Status: Ready to plan",
        "Last activity: 2027-01-02 — Phase 01 complete",
        "Progress: [█████░░░░░] 50%",
        "- [x] **Phase 1: Base** - a (completed 2027-01-02)",
        "| 1. Base | 2/2 | Complete | 2027-01-02 |",
        "- [x] **REQ-01**: a",
        "| REQ-01 | Phase 1 | Complete |",
    ]


@pytest.mark.parametrize("verified", [True, False])
def test_updates_can_be_repeated_and_keep_line_ends(verified):
    def windows(files):
        return {name: text.replace("\n", "\r\n") for name, text in files.items()}

    state = progress({"01-01", "01-02"}, verified)
    once = updated(FILES, state)
    assert updated(once, state) == once
    assert updated(windows(FILES), state) == windows(once)


@pytest.mark.parametrize("later", ["7", "1.1"])
def test_a_project_that_has_moved_on_is_not_turned_back(later):
    files = {"STATE.md": f"Phase: {later} of 9\nStatus: Planning\n"}
    assert updated(files, progress({"01-01"})) == files


def test_prose_that_names_the_activity_does_not_hold_the_state_back():
    state = progress({"01-01", "01-02"}, verified=True)
    prose = f"\nDeploy on Phase {state.phase.number} complete.\n"
    files = FILES | {"STATE.md": FILES["STATE.md"] + prose}
    assert updated(files, state)["STATE.md"] == updated(FILES, state)["STATE.md"] + prose


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_gaps_take_back_the_roadmaps_tick(end):
    done, road = {"01-01", "01-02"}, {"ROADMAP.md": FILES["ROADMAP.md"].replace("\n", end)}
    complete = updated(road, progress(done, verified=True))
    assert updated(complete, progress(done)) == complete
    assert updated(complete, progress(done, has_gaps=True)) == updated(road, progress(done))
