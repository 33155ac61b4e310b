import subprocess

import pytest

from tests.conftest import MODELBIND


@pytest.mark.real
def test_the_demo_commits_on_three_lanes_and_catches_a_swap(stage):
    done = subprocess.run([MODELBIND, "demo"], env=stage.environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for model in ("gpt-5.5", "openai/gpt-5.4", "claude-sonnet-4-6"):
        assert f"gsd-executor on {model}: succeeded" in done.stdout
    for commit in ("01-01: add hello.sh", "01-02: add world.sh", "01-03: add greet.sh"):
        assert commit in done.stdout
    assert "turn 1 was answered by gpt-5.4-mini" in done.stdout


def test_the_demo_never_falls_back_to_an_installed_cli(stage, modelbind):
    done = modelbind("demo", "--clis", stage.root)
    assert done.returncode == 69
    assert "make demo" in done.stderr
