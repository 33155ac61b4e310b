import os

import pytest

from router.engine.task import Task
from router.errors import ConfigError
from router.gsd.definitions import MAX_FILE_BYTES
from router.gsd.phases import Phase
from router.gsd.prompts import Prompts

DEFINITION = ".claude/agents/gsd-executor.md"
TEMPLATE = 'executor_prompt = "prompt.md"'


def prompt(config):
    folder = config.project / ".planning/phases/01-shop"
    folder.mkdir(parents=True, exist_ok=True)
    task = Task(id="01-01", agent="gsd-executor", file="PLAN.md", output="SUMMARY.md")
    return Prompts(config, Phase(folder, "01", "shop"), auto=False).render(task)


@pytest.mark.parametrize("name", ["prompt.md", DEFINITION])
def test_a_huge_file_is_refused(load, project_dir, name):
    config = load(toml=TEMPLATE, files={"prompt.md": "{{agent}}", DEFINITION: "Careful."})
    os.truncate(project_dir / name, MAX_FILE_BYTES)
    assert "Careful." in prompt(config)
    os.truncate(project_dir / name, 3 * 1024**3)
    with pytest.raises(ConfigError, match="larger than 1 MB"):
        prompt(config)


def test_the_users_template_and_skills_may_be_in_their_home(load, tmp_path):
    files = {"../home/prompt.md": "Mine. {{context}}", "../home/skill/SKILL.md": ""}
    user = 'executor_prompt = "~/prompt.md"\nagent_skills.executor = "~/skill"'
    assert prompt(load(user=user, files=files)).startswith(f"Mine. - {tmp_path}/home/skill/SKILL")


def test_a_template_that_became_a_link_after_loading_is_refused(load, project_dir):
    config = load(toml=TEMPLATE, files={"../home/notes.md": "Private."})
    (project_dir / "prompt.md").symlink_to("../home/notes.md")
    with pytest.raises(ConfigError, match="outside the project"):
        prompt(config)


def test_a_definition_may_link_outside_only_to_a_definition(load, project_dir, tmp_path):
    config = load(files={"../home/gsd-executor.md": "Shared.", "../home/notes.md": "Private."})
    link = project_dir / DEFINITION
    link.parent.mkdir(parents=True)
    link.symlink_to(tmp_path / "home/gsd-executor.md")
    assert "Shared." in prompt(config)
    link.unlink()
    link.symlink_to(tmp_path / "home/notes.md")
    with pytest.raises(ConfigError, match="cannot be a link"):
        prompt(config)
