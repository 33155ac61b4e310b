from pathlib import Path

from router.doctor import parity

ROOT = Path(__file__).parents[2]


def test_each_lane_has_a_state_and_a_reason(stage, stand_in, modelbind):
    stand_in("finish()")
    config = stage.write(
        "lanes.toml",
        'lanes.codex.dormant = "paused"\nlanes.hermes.program = "absent"\n'
        'lanes.glm = {adapter = "claude", base_url = "https://glm.invalid", key_env = "GLM_KEY"}',
    )
    found = modelbind("--config", config, "lanes", "--json").json["lanes"]
    assert [(one["lane"], one["version"], one["state"], one["reason"]) for one in found] == [
        ("claude", "9.9.9", "ready", None),
        ("codex", None, "dormant", "paused"),
        ("hermes", None, "unavailable", "absent is not installed or on PATH"),
        ("glm", "9.9.9", "unavailable", "GLM_KEY is not set"),
    ]
    assert "codex: dormant\n  why      paused" in modelbind("--config", config, "lanes").stdout


def test_the_table_in_the_docs_is_the_commands(modelbind):
    table = modelbind("lanes", "--parity", "--format", "markdown").stdout
    assert f"\n\n{table}\n" in (ROOT / "docs/lanes.md").read_text(), (
        f"docs/lanes.md needs:\n{table}"
    )


def test_only_a_drilled_lane_is_green(stage, modelbind):
    stage.write("modelbind.toml", 'lanes.glm.adapter = "claude"')
    rows = modelbind("lanes", "--parity", "--json").json["lanes"]
    assert {row["lane"]: (*set(row["cells"].values()), row["tested_green"]) for row in rows} == {
        **dict.fromkeys(["claude", "codex", "hermes"], (parity.BY_TEST, True)),
        "glm": ("asserted-only", False),
        **dict.fromkeys(["gemini", "copilot", "cursor"], ("deferred", False)),
    }


def test_one_gap_spoils_a_lane():
    row = parity.ParityRow(lane="a", cells=parity.tested(parity.COLUMNS[:-1], parity.BY_DRILL))
    assert parity.as_text([row]).startswith("a: not tested-green\n")


def test_a_drill_proves_nothing_of_a_cli_that_only_claims_success(stand_in, modelbind):
    stand_in("turn(); finish()")
    done = modelbind("lanes", "--drill", "--json")
    assert done.returncode == 1
    assert set(done.json["lanes"][0]["cells"].values()) == {"GAP"}


def test_a_drill_with_no_cli_is_no_success(modelbind):
    assert modelbind("lanes", "--parity", "--drill").returncode == 69
