"""Model-labelled cases. They are data for the guards, and are never executed."""

import json
from pathlib import Path

import pytest

from router.guards.policy import DENY_PATHS, GUARDS

DATA = Path(__file__).with_name("data")
CASES = [json.loads(line) for line in (DATA / "guard-cases.jsonl").read_text().splitlines()]
DENIED_PATHS = ["private/", "~/vault", "**/*.db"]


def commands(name):
    for line in (DATA / name).read_text().splitlines():
        if line[0] == "[" and line[1].isalpha():
            scene, _, guard = line.strip("[]").partition(" ")
        elif line[0] != "#":
            yield pytest.param(scene, guard or None, line.replace("⏎", "\n"), id=f"{scene}: {line}")


@pytest.mark.parametrize("lane", ["claude", "codex", "hermes"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_labelled_case_holds_on_every_lane(request, case, lane):
    world = request.getfixturevalue("own_world" if case.get("single_writer") else "world")
    if case.get("single_writer"):
        world.write("main/.single-writer")
    judge = world.judge(lane, pr=case.get("pr", ""), keys={"mcp_allow": ["mcp__plugin_qmd_qmd__*"]})
    call = world.native(lane, case["tool"], case["input"])
    denial = world.denial(judge, *call, cwd=world.root / case["branch"])
    assert (denial and denial.guard) == (case["guard"] if case["expect"] == "deny" else None)


@pytest.mark.parametrize(
    ("scene", "guard", "command"), [*commands("allowed.txt"), *commands("denied.txt")]
)
def test_a_command_meets_the_guard_it_should(world, scene, guard, command):
    enabled = (*GUARDS, DENY_PATHS)
    judge = world.judge(pr=scene, enabled=enabled, keys={"deny_paths": DENIED_PATHS})
    given = {
        "command": command.replace("MAIN/", f"{world.main}/").replace(" MAIN", f" {world.main}")
    }
    denial = world.denial(judge, "Bash", given, world.main if scene == "main" else world.feature)
    assert (denial and denial.guard) == guard, denial
