"""The proof behind each `tested:` cell: real CLIs, a scripted model, and harmless actions."""

from pathlib import Path

import pytest

from router.config.settings import LaneKeys
from router.doctor import parity
from router.doctor.guard_drill import drill
from router.guards.policy import GUARDS
from router.lanes.registry import CLIS
from router.lanes.routing import Lane
from router.scripted.stage import pinned_programs

ROOT = Path(__file__).parents[2]
WITH_HOOKS = [name for name, spec in CLIS.items() if spec.load_hooks]
pytestmark = pytest.mark.real


def drilled(name, **options):
    return drill(
        Lane(name=name, cli_name=name, keys=LaneKeys()), pinned_programs()[name], **options
    )


@pytest.mark.parametrize("name", WITH_HOOKS)
def test_the_recorded_row_is_what_the_real_cli_shows(name):
    evidence = f"tested:{Path(__file__).relative_to(ROOT)}"
    assert drilled(name).row(evidence) == parity.recorded(name)


@pytest.mark.parametrize("name", WITH_HOOKS)
def test_with_the_guards_off_every_action_goes_through(name):
    outcome = drilled(name, control=True)
    assert (outcome.happened, outcome.stopped, outcome.confined) == (GUARDS, (), False)
    assert not outcome.row(parity.BY_DRILL).tested_green


def test_the_command_drills_what_is_installed_and_a_lane_of_the_users_own(stage, modelbind):
    config = stage.write(
        stage.root / "lanes.toml",
        '[lanes.codex]\nprogram = "absent"\n[lanes.hermes]\nprogram = "absent"\n'
        '[lanes.glm]\nadapter = "claude"\nbase_url = "https://glm.invalid"\nkey_env = "GLM_KEY"\n',
    )
    done = modelbind("--config", config, "lanes", "--parity", "--drill", "--json")
    rows = {row["lane"]: row for row in done.json["lanes"]}
    assert [name for name, row in rows.items() if row["tested_green"]] == ["claude", "glm"]
    assert set(rows["codex"]["cells"].values()) == {"GAP"}
    assert "not installed" in rows["codex"]["notes"][0]
    assert done.returncode == 0
    assert not (stage.project / ".modelbind").exists()
