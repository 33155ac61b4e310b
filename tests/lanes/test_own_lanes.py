"""Lanes that the user defines on a built-in adapter."""

from pathlib import Path

import pytest

from router.config.loader import load_config
from router.lanes.snapshot import resolution

EXAMPLES = Path(__file__).parents[2] / "config"


def define(stage, adapter, url, key_env):
    stage.write(
        Path(stage.environ["XDG_CONFIG_HOME"], "modelbind/config.toml"),
        f'[lanes.glm]\nadapter = "{adapter}"\nprefixes = ["glm-"]\nbase_url = "{url}/v1"\n'
        + f'key_env = "{key_env}"\n' * bool(key_env),
    )


def test_a_lane_whose_key_is_missing_is_refused_and_not_replaced(stage, dispatch, stand_in):
    stand_in("finish()")
    define(stage, "claude", stage.provider.url, "GLM_KEY")
    run = dispatch("glm-4.7")
    assert (run.exit_code, run.receipt.failure.fix) == (77, "export GLM_KEY")
    assert not run.receipt.layers.command.evidence.started


@pytest.mark.parametrize(
    ("example", "agent", "lane", "model"),
    [
        ("glm", "executor", "glm", "glm-4.7"),
        ("local", "codebase-mapper", "local", "Qwen3-Coder-30B-A3B-Instruct"),
    ],
)
def test_the_examples_route_as_their_comments_say(stage, example, agent, lane, model):
    config = load_config(
        stage.project, file=EXAMPLES / f"lanes-{example}.toml", environ=stage.environ
    )
    route = resolution(config, agent).route
    assert (route.lane, route.cli_model) == (lane, model)
