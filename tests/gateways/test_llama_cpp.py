"""config/lanes-local.toml, with replies that name the loaded file, as llama.cpp b9222's do."""

import re
from pathlib import Path

import pytest

from router.scripted.provider import Step
from tests.runs.vendors import assert_proven, calls

EXAMPLE = Path(__file__).parents[2] / "config/lanes-local.toml"


@pytest.mark.real
def test_the_example_is_proven_by_the_file_that_its_command_loads(stage, dispatch):
    example = EXAMPLE.read_text()
    file, port = re.search(r"llama-server -m (\S+) .* --port (\d+)", example).groups()
    assert f"http://127.0.0.1:{port}/v1" in example
    config = Path(stage.environ["XDG_CONFIG_HOME"], "modelbind/config.toml")
    stage.write(config, example.replace(f"http://127.0.0.1:{port}", stage.provider.url))
    Path(stage.environ["HERMES_HOME"], "config.yaml").unlink()
    listed = {"id": file, "owned_by": "llamacpp", "meta": {"n_ctx": 65536, "n_ctx_train": 262144}}
    stage.provider.endpoint.documents["/v1/models"] = {"data": [listed]}
    stage.provider.play([Step(served=file)])
    run = dispatch(agent="codebase-mapper")
    assert_proven(run)
    assert [(it.served_model, it.named_by) for it in calls(run.receipt)] == [(file, "body")]
    assert {it.model for it in stage.provider.requests} == {"Qwen3-Coder-30B-A3B-Instruct"}
