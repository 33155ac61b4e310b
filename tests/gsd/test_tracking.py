"""STATE.md, ROADMAP.md and REQUIREMENTS.md. test_gsd_core.py has GSD itself read them."""

import re
from pathlib import Path

import pytest

from router.gsd.phases import Phase
from router.gsd.state import Progress, Tally
from router.gsd.tracking import tallies, updated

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


def progress(done, verdict=None):
    return Progress(
        phase=Phase(Path("01-base"), "01", "base"),
        plans=["01-01", "01-02"],
        done=done,
        verdict=verdict,
        today="2027-01-02",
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
    assert changed_lines(updated(executed, progress({"01-01", "01-02"}, "passed")), executed) == [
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
        "**Plans**: 2/2 plans complete",
        "| 1. Base | 2/2 | Complete | 2027-01-02 |",
        "- [x] **REQ-01**: a",
        "| REQ-01 | Phase 1 | Complete |",
    ]


@pytest.mark.parametrize("verdict", ["passed", "gaps_found", "human_needed", None])
def test_updates_can_be_repeated_and_keep_line_ends(verdict):
    def windows(files):
        return {name: text.replace("\n", "\r\n") for name, text in files.items()}

    state = progress({"01-01", "01-02"}, verdict)
    once = updated(FILES, state)
    assert updated(once, state) == once
    assert updated(windows(FILES), state) == windows(once)


@pytest.mark.parametrize("later", ["7", "1.1"])
def test_a_project_that_has_moved_on_is_not_turned_back(later):
    files = {"STATE.md": f"Phase: {later} of 9\nStatus: Planning\n"}
    assert updated(files, progress({"01-01"})) == files


def test_prose_that_names_the_activity_does_not_hold_the_state_back():
    state = progress({"01-01", "01-02"}, "passed")
    prose = f"\nDeploy on Phase {state.phase.number} complete.\n"
    files = FILES | {"STATE.md": FILES["STATE.md"] + prose}
    assert updated(files, state)["STATE.md"] == updated(FILES, state)["STATE.md"] + prose


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_gaps_take_back_the_roadmaps_tick(end):
    done, road = {"01-01", "01-02"}, {"ROADMAP.md": FILES["ROADMAP.md"].replace("\n", end)}
    complete = updated(road, progress(done, "passed"))
    assert updated(complete, progress(done)) == complete
    assert updated(complete, progress(done, "gaps_found")) == updated(road, progress(done))


def boxes(mark, *numbers):
    return "".join(f"- [{mark}] **Phase {number}: Part {number}** - x\n" for number in numbers)


def headings(*numbers):
    return "".join(f"### Phase {number}: Part {number}\n**Goal**: x\n" for number in numbers)


def fold(title, text):
    return f"<details>\n<summary>{title}</summary>\n\n{text}</details>\n"


OLD, NOW = boxes("x", 1, 2), boxes("x", 3) + boxes(" ", 4, 5)
DETAILS = "## Phase Details\n" + headings(3, 4, 5)
# In each, the current milestone is phases 3 to 5, and 3 is complete.
ROADMAPS = {
    "folded": fold("✅ v1.0 - SHIPPED", OLD) + "### 🚧 v1.1 Next\n" + NOW + DETAILS,
    "no title for the current": fold("v1.0 MVP", OLD) + NOW + DETAILS,
    "current folded too": fold("✅ v1.0", OLD) + fold("v1.1 Next", NOW) + DETAILS,
    "headings": f"## v1.0 MVP\n{OLD}## v1.1 Next\n{NOW}## 📋 v2.0\n{boxes(' ', 6)}",
    "numbered milestones": f"## Milestone 1\n{OLD}## Milestone 2\n{NOW}",
    "history with no version": f"## Previous milestones\n{OLD}## Phases\n{NOW}",
    "ranges": "- ✅ **v1.0** - Phases 1-2\n- 🚧 **v1.1** - Phases 3\u20135\n## Phases\n"
    + OLD
    + NOW,
    "a column": "| Phase | Milestone | Status |\n|-|-|-|\n| 1-2. Start | v1.0 | Complete |\n"
    "| 2. b | v1.0 | Complete |\n| 3. c | v1.1 | ✅ Complete |\n| 4. d | v1.1 | Not started |\n"
    "| 5. Part 5 | v1.1 | Not started |\n",
    "numbers used again": fold("✅ v1.0", boxes("x", 3, 4, 5) + headings(3, 4, 5)) + NOW + DETAILS,
    "an abandoned phase": fold("✅ v1.0", boxes("x", 1) + boxes(" ", 2)) + NOW,
    "added at the end": f"## v1.1\n{boxes('x', 3)}{boxes(' ', 4)}## Progress\n{headings(5)}",
    "a backlog": NOW + boxes(" ", "999.1") + "## Backlog\n" + headings("999.1", "999.2"),
    "a retired phase": NOW + "- [ ] ~~**Phase 3.1: Dropped**~~\n",
    "an example": NOW + "```\n" + boxes(" ", 9) + "```\n",
    "details folded": NOW + fold("Details", headings(3, 4, 5)),
}
STATE = """---
milestone: {milestone}
status: executing
progress:
  total_phases: 6
  completed_phases: 1
  total_plans: 6
  completed_plans: 2
  percent: 10
---
v1.0: [██████████] 100%

## Current Position

Phase: {phase}
Status: Executing, see #12
Last activity: 2026-01-01 — Planned
Progress: [████░░░░░░░░░░░░░░░░] 10%
"""


def finish(roadmap, number="04", verdict="passed", state=None, **files):
    """The files after both plans of a phase have run. Phases 1 to 5 have two plans each."""
    plans = [f"{number}-01", f"{number}-02"]
    others = {str(n): Tally(2, 2 if n < int(number) else 0) for n in range(1, 6)}
    ran = Progress(
        phase=Phase(Path(f"{number}-part"), number, "part"),
        plans=plans,
        done=set(plans),
        verdict=verdict,
        today="2027-01-02",
        others=others | {"999.1": Tally(9)},
    )
    files = {f"{name}.md": text for name, text in files.items()}
    state = state or STATE.format(milestone="v1.1", phase=number)
    return updated({"STATE.md": state, "ROADMAP.md": roadmap} | files, ran)


def counts(files):
    return [int(count) for count in re.findall(r"(?m)^  \w+: (\d+)", files["STATE.md"])]


@pytest.mark.parametrize("milestone", ["v1.1", "v0.9"])
@pytest.mark.parametrize("layout", ROADMAPS)
def test_only_the_current_milestone_is_counted(layout, milestone):
    files = finish(ROADMAPS[layout], state=STATE.format(milestone=milestone, phase=4))
    assert counts(files) == [3, 2, 6, 4, 67]
    assert "Phase: 5 — Part 5\nStatus: Ready to plan\n" in files["STATE.md"]
    assert f"Progress: [{'█' * 13}{'░' * 7}] 67%" in files["STATE.md"]
    assert "v1.0: [██████████] 100%" in files["STATE.md"]


@pytest.mark.parametrize("layout", ROADMAPS)
@pytest.mark.parametrize("position", ["5", "999.1 — Someday"])
def test_the_last_phase_ends_the_milestone(layout, position):
    state = STATE.format(milestone="v1.1", phase=position)
    files = finish(finish(ROADMAPS[layout])["ROADMAP.md"], "05", state=state)
    assert counts(files) == [3, 3, 6, 6, 100]
    assert "Phase: 05 (part) — COMPLETE\nStatus: All phases complete\n" in files["STATE.md"]


def test_an_earlier_milestones_phase_with_the_same_number_is_left_alone():
    history = fold("✅ v1.0", boxes("x", 4) + "### Phase 4: Old\n**Plans**: 7 plans\n")
    roadmap = history + NOW + "### Phase 4: New\n**Plans**: 2 plans\n"
    new = finish(roadmap, verdict="gaps_found")["ROADMAP.md"]
    assert new == roadmap.replace("2 plans", "2/2 plans executed")


def test_a_shipped_phase_that_runs_again_changes_no_state():
    state = STATE.format(milestone="v1.1", phase="none")
    assert finish(ROADMAPS["folded"], "02", state=state)["STATE.md"] == state


def test_a_phase_behind_the_position_changes_the_counts_alone():
    files = finish(NOW, state=STATE.format(milestone="v1.1", phase=5))
    assert counts(files) == [3, 2, 6, 4, 67] and "Status: Executing, see" in files["STATE.md"]


def test_a_count_that_nothing_else_records_is_not_lowered():
    state = STATE.format(milestone="v1", phase=4).replace("ted_phases: 1", "ted_phases: 3")
    assert counts(finish(headings(1, 2, 3, 4, 5), state=state))[:2] == [5, 3]


@pytest.mark.parametrize("had_passed", [False, True])
@pytest.mark.parametrize(
    ("verdict", "status", "lines"),
    [
        ("human_needed", "verifying", "HUMAN_NEEDED\nStatus: Verifying Phase 04"),
        ("gaps_found", "executing", "GAPS_FOUND\nStatus: In progress"),
    ],
)
def test_a_verdict_that_is_no_pass_gives_one_state(verdict, status, lines, had_passed):
    before = finish(NOW) if had_passed else {"ROADMAP.md": NOW, "STATE.md": None}
    files = finish(before["ROADMAP.md"], verdict=verdict, state=before["STATE.md"])
    assert f"status: {status}\n" in files["STATE.md"]
    assert f"Phase: 04 (part) — {lines}\n" in files["STATE.md"]
    assert (counts(files), files["ROADMAP.md"]) == ([3, 1, 6, 4, 33], NOW)


@pytest.mark.parametrize("named", [": A-1, A-2", ":\n- A-1: as in B-1\n- **A-2**"])
def test_gaps_take_back_the_requirements_and_a_pass_restores_them(named):
    roadmap = f"{NOW}### Phase 4: Part\n**Requirements**{named}\n"
    text = (
        "- [{0}] **A-1**: a\n- [ ] **A-2**: b\n- [ ] **B-1**: c\n\n| ID | Status |\n|-|-|\n"
        "| **A-1** | {1} |\n| A-2 | Deferred |\n"
    ).format
    gaps = finish(roadmap, verdict="gaps_found", REQUIREMENTS=text("x", "Complete"))
    assert gaps["REQUIREMENTS.md"] == text(" ", "Gaps Found")
    passed = finish(roadmap, REQUIREMENTS=gaps["REQUIREMENTS.md"])
    assert passed["REQUIREMENTS.md"] == text("x", "Complete")


def test_a_folder_is_counted_without_superseded_plans_or_blocked_summaries(tmp_path):
    statuses = {
        "01-a": {
            "01-PLAN": "",
            "01-SUMMARY": "",
            "02-PLAN": "superseded",
            "VERIFICATION": "passed",
        },
        "02-b": {"01-PLAN": "", "01-SUMMARY": "blocked", "02-PLAN": "", "VERIFICATION": "passed"},
    }
    for folder, files in statuses.items():
        (tmp_path / folder).mkdir()
        for name, status in files.items():
            (tmp_path / folder / f"{folder[:2]}-{name}.md").write_text(
                f"---\nstatus: {status}\n---"
            )
    assert tallies(tmp_path) == {"1": Tally(1, 1, True), "2": Tally(2, 0, False)}
