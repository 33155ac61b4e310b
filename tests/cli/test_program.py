"""What any installed program owes: help, a version, completion, and honest exits."""

import os
import pty
import re
import shlex
import subprocess
from contextlib import suppress
from importlib.metadata import version
from importlib.resources import files

import pytest
import typer

from router.cli.main import COMMANDS, app
from tests.conftest import MODELBIND

COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:3|4|9|10)[0-8](?:;\d+)*m")


def every_command(command=None, words=()):
    command = command or typer.main.get_command(app)
    yield " ".join(("modelbind", *words)), command
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from every_command(command.get_command(None, name), (*words, name))


@pytest.mark.parametrize("name", dict(every_command()))
def test_every_help_has_an_example_whose_flags_exist(name):
    commands = dict(every_command())
    example = commands[name].epilog.removeprefix("Example: ")
    assert name.split()[-1] in example
    words = shlex.split(re.split(r" (?:--|>|<) ", example[example.index("modelbind") :])[0])
    shown = max((known for known in commands if shlex.join(words).startswith(known)), key=len)
    flags = {flag for parameter in commands[shown].params for flag in parameter.opts}
    assert {word for word in words if word.startswith("--")} <= flags


def test_the_version_is_the_installed_one(modelbind):
    assert modelbind("--version").stdout == f"modelbind {version('modelbind')}\n"


@pytest.mark.parametrize("package", ["router", "receipts"])
def test_both_packages_declare_their_types(package):
    assert files(package).joinpath("py.typed").is_file()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("modelbind ", list(COMMANDS)),
        ("modelbind receipts ve", ["verify"]),
        ("modelbind run executor --dry", ["--dry-run"]),
    ],
)
def test_the_shell_can_complete_commands_and_flags(modelbind, line, offered):
    asking = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    done = modelbind(env={"_MODELBIND_COMPLETE": "complete_bash", **asking})
    assert done.stdout.split() == offered


@pytest.mark.parametrize("no_color", ["", "1"])
@pytest.mark.slow
def test_a_terminal_gets_colour_unless_no_color_is_set(stage, stand_in, no_color):
    stand_in("import time; turn(); time.sleep(0.3); finish()")
    screen, terminal = pty.openpty()
    environ = stage.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    argv, shown = [MODELBIND, "run", "executor", "task"], b""
    with subprocess.Popen(argv, cwd=stage.project, env=environ, stdout=terminal, stderr=terminal):
        os.close(terminal)
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as output:  # EIO is its end
            while chunk := output.read(4096):
                shown += chunk
    assert b"succeeded" in shown
    assert bool(COLOUR.search(shown.decode())) != bool(no_color)


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="there is no /dev/full")
@pytest.mark.parametrize("line", ["resolve executor", "resolve --json", "--help"])
def test_output_that_cannot_be_written_is_no_success(stage, line):
    argv = [MODELBIND, *line.split()]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(
            argv, cwd=stage.project, env=stage.environ, stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    assert done.stderr.decode() == "error: [Errno 28] No space left on device\n"


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize(
    "line",
    [
        "lanes",
        "doctor",
        "resolve",
        "resolve --explain",
        "run executor --dry-run",
        "receipts report",
    ],
)
@pytest.mark.parametrize(
    "config",
    ['[lanes.claude]\ndormant = "{}"', 'model_overrides.executor = "{}"', 'proof = "{}"'],
    ids=["a reason", "a model", "a wrong value"],
)
@pytest.mark.slow
def test_a_key_pasted_into_the_config_is_never_printed(stage, modelbind, config, line, form):
    stage.write("modelbind.toml", config.format("sk-ant-" + "planted0123456789"))
    done = modelbind(*line.split(), *form)
    assert "planted" not in done.stdout + done.stderr


def test_a_global_flag_after_the_command_is_sent_to_its_place(modelbind):
    done = modelbind("receipts", "verify", "--config", "policy.toml")
    assert done.returncode == 2 and "put it before the command" in done.stderr
