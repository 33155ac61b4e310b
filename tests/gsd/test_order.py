"""Who waits for whom."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from receipts.front_matter import parse
from router.engine.graph import critical_path, ordered_with_waits
from router.engine.task import Task, TaskState
from router.errors import BadDataError
from router.gsd.order import order_plans
from router.gsd.phases import Phase
from router.gsd.plans import Plan

PHASE = Phase(Path("/nowhere/phases/03-auth"), "03", "auth")


def plan(name, wave=None, after=(), files=(), weight=1, **fields):
    front = parse("---\ndepends_on: []\n---", f"{name}-PLAN.md")
    task = Task(id=name, agent="gsd-executor", files=files, weight=weight)
    return Plan(task=task, front=front, wave=wave, depends_on=after, **fields)


def ordered(plans, phase=PHASE, barrier=False):
    tasks = order_plans(phase, list(plans), barrier).tasks
    return ordered_with_waits([TaskState(task) for task in tasks], "plan")


def waits(*plans, phase=PHASE, barrier=False):
    states = ordered(plans, phase, barrier)
    return {state.id: sorted(state.waits_for) for state in states if state.waits_for}


@pytest.mark.parametrize(
    "spelling",
    [
        *("03-01", "3-1", "01", "1", "03-01-schema", "03-01-SCHEMA-PLAN.md", "03-01-PLAN.md"),
        *("01-PLAN", "03-auth/03-01", "03-01 (followup)", "CK-03-01", "Plan 01", "3.1"),
        ".planning/phases/03-auth/03-01-schema-PLAN.md",
    ],
)
def test_every_spelling_of_a_dependency_is_placed(spelling):
    plans = plan("03-01-schema", "1"), plan("03-02", "1"), plan("03-03", "2", [spelling])
    assert waits(*plans) == {"03-03": ["03-01-schema"]}


@pytest.mark.parametrize(
    "spelling", ["E90", "03-09", "03-01", "09-name/03-01-a", "03-01-a 03-01-b"]
)
def test_a_dependency_that_cannot_be_placed_makes_the_order_stricter(spelling):
    plans = [plan("03-01-a", "1"), plan("03-01-b", "1"), plan("03-02", "2", ["03-01-a", spelling])]
    order = order_plans(PHASE, plans)
    assert list(ordered(plans)[-1].waits_for) == ["03-01-a", "03-01-b"]
    assert "03-02-PLAN.md:2" in order.notices[0] and spelling in order.notices[0]


def test_a_full_stem_beats_a_short_id():
    plans = plan("03-01"), plan("03-01-b"), plan("03-02", None, ["03-01"])
    assert waits(*plans) == {"03-02": ["03-01"]}


@pytest.fixture
def blocked(tmp_path):
    """Writes the files of phase 2, and returns why plans of phase 3 cannot start."""

    def run(files, *plans):
        (other := tmp_path / "phases/02-base").mkdir(parents=True)
        for name, text in files.items():
            (other / f"{name}.md").write_text(text)
        order = order_plans(Phase(tmp_path / "phases/03-auth", "03", "auth"), list(plans))
        assert order.notices == []
        return {name: failure.message for name, failure in order.blocked.items()}

    return run


@pytest.mark.parametrize("spelling", ["02-01", "02", "02-base", "02-base/02-01", "Phase 2"])
@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"02-01-SUMMARY": "Done."}, None),
        ({"02-01-PLAN": "---\nstatus: superseded\n---"}, None),
        ({}, "no summary yet"),
        ({"02-01-SUMMARY": "## Self-Check: FAILED"}, "its summary reports"),
        ({"02-01-SUMMARY": "\0"}, "its summary"),
    ],
)
def test_another_phases_plan_blocks_until_it_is_finished(blocked, spelling, files, why):
    found = blocked({"02-01-PLAN": "Do it."} | files, plan("03-02", "1", [spelling]))
    assert f"waits for 02-01 ({why}" in found["03-02"] if why else found == {}


def test_only_the_named_plan_of_another_phase_is_awaited(blocked):
    files = {"02-01-PLAN": "a", "02-01-SUMMARY": "Done.", "02-02-PLAN": "b"}
    plans = [
        plan("03-01", None, ["02-01"]),
        plan("03-02", None, ["02"], superseded=True),
        plan("03-03", None, ["03-02"]),
    ]
    waiting = "waits for 02-02 (no summary yet) of phase 02"
    assert blocked(files, *plans) == {"03-02": waiting, "03-03": waiting}


def test_a_phase_that_is_not_planned_yet_blocks(blocked):
    assert blocked({}, plan("03-01", None, ["02"])) == {"03-01": "waits for phase 02 (no plans)"}


def test_a_wave_that_dependencies_do_not_explain_waits_for_all_earlier_ones():
    plans = plan("a", "A"), plan("b", "A"), plan("c", "B", ["a"]), plan("d", "C", ["a"])
    assert waits(*plans) == {"c": ["a"], "d": ["a", "b", "c"]}
    assert waits(*plans, barrier=True)["c"] == ["a", "b"]


@pytest.mark.parametrize(
    ("first", "second"),
    [("a/b", "a/b"), ("a", "a/b"), ("a/b", "a"), ("a/*", "a/b"), ("a/b", "*/b"), ("a/*", "a")],
)
def test_plans_that_share_a_file_take_turns(first, second):
    plans = plan("1", files=(first,)), plan("2", files=(second,)), plan("3", files=("ab",))
    assert waits(*plans) == {"2": ["1"]}


def test_a_superseded_plan_passes_its_dependencies_on():
    plans = plan("a"), plan("b", None, ["a"], superseded=True), plan("c", None, ["b"])
    assert waits(*plans)["c"] == ["a"]


def test_a_cycle_is_refused_with_file_and_line():
    with pytest.raises(BadDataError, match=r"a-PLAN.md:2 .* a -> b -> c -> a"):
        waits(plan("a", None, ["b"]), plan("b", None, ["c"]), plan("c", None, ["a"]))


def test_the_critical_path_is_the_chain_with_most_tasks():
    states = ordered([plan("a"), plan("b", None, ["a"]), plan("c", weight=3)])
    assert critical_path(states) == ("c",)
    assert critical_path([state for state in states if state.id != "c"]) == ("a", "b")


@given(st.data(), st.permutations("abcdef"), st.booleans())
def test_implied_edges_never_contradict_depends_on(data, order, barrier):
    plans = [
        plan(
            name,
            data.draw(st.sampled_from([None, "0", "1", "2", "A"])),
            data.draw(st.lists(st.sampled_from([*order[:at], "lost"]), max_size=2)),
            files=(data.draw(st.sampled_from("xyz")),),
        )
        for at, name in enumerate(order)
    ]
    named = {one.id: {*one.depends_on} - {"lost"} for one in plans}
    states = ordered(sorted(plans, key=lambda one: one.id), barrier=barrier)
    for at, one in enumerate(states):
        earlier = {other.id for other in states[:at]}
        sharing = {other.id for other in states[:at] if other.task.files == one.task.files}
        assert named[one.id] | sharing <= one.waits_for.keys() <= earlier
