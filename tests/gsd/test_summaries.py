"""What a summary says of its plan: whether it is done, and which promises it explains."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.engine.source import AgentWork
from router.engine.task import Check
from router.errors import ModelbindError
from router.gsd.plans import read_plan
from router.gsd.review import review_plan
from router.gsd.summaries import Deviations, objection_in

DONE = [
    *("complete", "Completed", '"done"', "PASSED", "\u2705 Complete", "complete (3/3 tasks)"),
    *("complete \u2014 12 tests, 0 failed", "completed_with_deviations", "complete # or halted"),
]
NOT_DONE = [
    *("blocked", "PAUSED", "failed", "aborted", "partial", "halted", "in_progress", "banana"),
    *("complete except task 3", "complete-with-gaps", "not complete", "NOT PASSED", "\u274c"),
    *("done (2/3 tasks)", "complete, but the login fails", "passed; UAT pending", "[blocked]"),
]
FORMS = [
    "---\nstatus: {}\n---\n# Summary\n## Self-Check: PASSED",
    "---\r\n  Status : {}  \r\n---\r\n",
    "---\nstatus:\n  {}\n---",
    "---\nphase: 3\nstatus: {}\n\n# Front matter that never ends",
    "# Summary\n\n**Status:** {}\n\n## Work",
    "# Summary\n## Work\n## Status: {}",
    "---\nstatus: complete\n---\n## Self-Check: {}",
    "---\nself_check: {}\n---",
    "## Work\n**Self-check**: {}",
]


@pytest.mark.parametrize("form", FORMS)
def test_only_a_verdict_that_means_done_is_done(form):
    assert [said for said in DONE if objection_in(form.format(said))] == []
    assert [said for said in NOT_DONE if not objection_in(form.format(said))] == []


@given(st.from_regex(r"[b-z]{3}q[a-z]{0,5}", fullmatch=True), st.sampled_from(["", "complete "]))
def test_a_status_that_is_not_known_is_not_done(word, before):
    assert objection_in(f"---\nstatus: {before}{word}\n---") == f"status: {before}{word}"


@pytest.mark.parametrize(
    ("text", "objects"),
    [
        ("# Summary\nAdded login.", False),
        ("---\nstatus:\ncoverage:\n  - id: 1\n    status: unknown\n---", False),
        ("## API\nstatus: 404\n### Status Display\n- **Status:** not installed", False),
        ("## Self-Check\n- FOUND: a.py\n- Missing: none", False),
        ("- Self-check: runs at start-up\n- `--selfcheck` exits 1", False),
        ("## Self-Check\n- FOUND: a.py\n- MISSING: b.py", True),
        ("## Self-Check\n\n**Result:** not passed", True),
        ("## Self-Check FAILED", True),
        ("- Self-Check: NOT PASSED", True),
        ("## Status\n\nBlocked - no key", True),
    ],
)
def test_a_verdict_is_told_from_other_text(text, objects):
    assert bool(objection_in(text)) == objects


FILES = ["src/a.py", "src/index.ts", "web/index.ts", "docs"]
LOGIN = Check(command="make login", step="Task 1: Add the login route")


def explains(summary, promise):
    return Deviations(summary, FILES, Path("/w")).explains(promise)


@pytest.mark.parametrize(
    ("said", "promise", "expected"),
    [
        *((said, "src/a.py", True) for said in ("No `src/a.py`.", "./src/a.py", "a.py: gone")),
        *((said, "src/a.py", True) for said in ("/w/src/a.py", "src\\a.py", "None but a.py")),
        *((said, "src/a.py", False) for said in ("data.py", "lib/a.py", "src/a.pyi", "a.py.bak")),
        ("None. Wrote src/a.py as planned.", "src/a.py", False),
        ("Task 1", "src/a.py", False),
        ("index.ts", "src/index.ts", False),
        ("docs/ was not needed", "docs", True),
        ("docs/a.md", "docs", False),
        *((said, LOGIN, True) for said in ("**Task 1**: no", "task #1.", "Tasks 3 and 1")),
        *((said, LOGIN, True) for said in ("Tasks 0-2", "add the login route", "`make login`")),
        *((said, LOGIN, False) for said in ("Task 12", "Task 1.2", "subtask 1", "Tasks 2-11")),
        ("None - as written,\nwith Task 1 first.", LOGIN, False),
        ("Anything", Check(command="make"), False),
    ],
)
def test_deviations_explain_only_what_they_name(said, promise, expected):
    assert explains(f"## Deviations from Plan\n\n{said}\n", promise) == expected


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("---\ndeviations:\n  - src/a.py\n---", True),
        ("## Decisions & Deviations\r\n### Auto-fixed\r\n**Issue:** src/a.py", True),
        ("## Deviations\n```sh\n# why\n```\nsrc/a.py", True),
        ("**Deviations:** src/a.py", True),
        ("Deviations:\n- src/a.py", True),
        ("### Deviation 1: src/a.py", True),
        ("## Deviations\nNone\n## Files\nsrc/a.py", False),
        ("**Deviations:** none\n\n**Files:** src/a.py", False),
        ("# Standard deviation\nsrc/a.py", False),
        ("---\ndeviations: []\nkey-files: [src/a.py]\n---\nNo deviations in src/a.py", False),
    ],
)
def test_only_the_deviations_count(summary, expected):
    assert explains(summary, "src/a.py") == expected


@given(st.integers(1, 120), st.integers(1, 120))
def test_a_task_is_explained_by_its_own_number(named, asked):
    check = Check(command="make", step=f"Task {asked}: Go")
    assert explains(f"## Deviations\n- Task {named}: no", check) == (named == asked)


PLAN = "---\nfiles_modified: [a.py]\n---\n- [ ] go\n<task><automated>make</automated></task>"


def review(folder, summary, edited=PLAN):
    (folder / "p").mkdir()
    (folder / "p/PLAN.md").write_text(PLAN)
    plan = read_plan(folder, "p", "PLAN", "PLAN.md")
    (folder / "p/PLAN.md").write_text(edited)
    (folder / "p/SUMMARY.md").write_text(summary)
    paths = ["p/PLAN.md", "p/SUMMARY.md"]
    work = AgentWork(project=folder, started=0, committed=paths, touched=paths, is_new=bool)
    return review_plan(plan, work, {"PLAN": "p/SUMMARY.md"})


def test_the_review_says_what_the_summary_explains(tmp_path):
    passed = review(tmp_path, "## Deviations\nTask 1 needs a GPU.", PLAN.replace("[ ]", "[x]"))
    assert passed.explains(passed.task.checks[0]) and not passed.explains("a.py")
    assert not passed.notes


def test_the_review_refuses_a_summary_that_is_not_done(tmp_path):
    with pytest.raises(ModelbindError, match="it reports status: paused"):
        review(tmp_path, "---\nstatus: PAUSED\n---")


@pytest.mark.parametrize("edited", [PLAN.replace("make", "true"), PLAN.replace("a.py", ""), ""])
def test_an_agent_is_held_to_the_plan_that_it_was_given(tmp_path, edited):
    passed = review(tmp_path, "Done.", edited)
    assert (passed.task.files, passed.task.checks[0].command) == (("a.py",), "make")
    assert "edited its plan" in passed.notes[0]
