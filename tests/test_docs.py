"""The manual's examples, run."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import router
from router.cli.main import app
from router.lanes.routing import lanes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(*languages):
    fence = re.compile(rf"^ *```(?:{'|'.join(languages)})\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        for number, block in enumerate(fence.findall(page.read_text()))
    ]


def every_command(command=None, path=()):
    command = command or typer.main.get_command(app)
    yield path, command
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from every_command(command.get_command(None, name), (*path, name))


COMMANDS = dict(every_command())


def assert_parses(line):
    """Its command exists, and has each of its flags."""
    words, path = shlex.split(line, comments=True)[1:], ()
    while words and (word := words.pop(0)) not in ("--", "|", ">", "<", "&&"):
        flags = {
            flag: param
            for param in COMMANDS[path].params
            for flag in param.opts + param.secondary_opts
        }
        if re.match(r"--?[a-zA-Z]", word):
            assert word.partition("=")[0] in flags, line
            if not flags[word.partition("=")[0]].is_flag and "=" not in word:
                words.pop(0)
        elif hasattr(COMMANDS[path], "list_commands"):
            path += (word,)
            assert path in COMMANDS, line


@pytest.mark.parametrize("block", blocks("sh", "console"))
def test_each_command_line_parses(block):
    for line in re.findall(r"(?m)(?:^|\$ |\| )(modelbind [a-z-].*)", block.replace("\\\n", "")):
        assert_parses(line)


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_each_help_has_an_example_that_parses(path):
    epilog = COMMANDS[path].epilog
    assert epilog.startswith("Example")
    for line in re.findall(r"modelbind .*", epilog):
        assert_parses(line)


@pytest.mark.parametrize("block", blocks("toml"))
def test_each_config_loads(stage, block):
    config = router.load_config(
        stage.project, file=stage.write("a.toml", block), environ=stage.environ
    )
    assert "claude" in lanes(config)


@pytest.mark.parametrize("block", [it for it in blocks("python") if "import" in it.values[0]])
def test_each_program_runs(stage, stand_in, dispatch, block):
    stand_in("finish()")
    dispatch()
    subprocess.run([sys.executable, "-c", block], cwd=stage.project, env=stage.environ, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]
