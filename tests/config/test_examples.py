import json
import re
from pathlib import Path

import jsonschema
import pytest
import tomli

from router.binding.resolver import resolve
from router.config.json_schema import config_schema

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "config/config.schema.json").read_text())


def test_the_published_schema_is_the_codes():
    # To refresh it: python -m router.config.json_schema > config/config.schema.json
    assert config_schema() == SCHEMA


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.toml")), ids=lambda path: path.name)
def test_each_example_loads_and_fits_the_schema(load, path):
    assert load(file=path).notices == ()
    jsonschema.validate(tomli.loads(path.read_text()), SCHEMA)


@pytest.mark.parametrize(
    ("example", "agent", "attempt", "model"),
    [
        ("mixed-vendors", "executor", 0, "openai/gpt-5.5"),
        ("mixed-vendors", "planner", 0, "opus"),
        ("own-agent", "reviewer", 0, "claude-opus-4-7"),
        ("escalation", "executor", 0, "gpt-5.3-codex"),
        ("escalation", "executor", 1, "gpt-5.4"),
        ("escalation", "executor", 2, "anthropic/claude-sonnet-4-6"),
        ("catalog", "executor", 0, "claude-sonnet-4-6"),
        ("catalog", "verifier", 0, "claude-opus-4-8"),
    ],
)
def test_the_examples_do_what_their_comments_say(load, example, agent, attempt, model):
    config = load(file=ROOT / "config" / f"{example}.toml")
    assert resolve(config, agent, attempt).resolved_model == model


@pytest.mark.parametrize(
    ("toml", "valid"),
    [
        ('catalog = "gsd-core"\nparallelization = false\nmode = "yolo"', True),
        ("[parallelization]\nplan_level = true", True),
        ('model_profile = "qualty"', False),
        ('modle_profile = "quality"', False),
    ],
)
def test_the_schema_takes_short_forms_and_not_typos(toml, valid):
    assert jsonschema.Draft202012Validator(SCHEMA).is_valid(tomli.loads(toml)) == valid


@pytest.mark.parametrize("page", ["configuration.md", "coming-from-gsd.md"])
def test_the_toml_in_the_docs_loads(load, page):
    blocks = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    assert [load(toml=block).notices for block in blocks] == [()] * len(blocks)
