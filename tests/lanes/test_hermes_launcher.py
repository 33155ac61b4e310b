"""Hermes gets its prompt verbatim, from no process's arguments, and works in the run's folder."""

import json
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from router.scripted.provider import Step
from router.scripted.stage import pinned_programs
from tests.conftest import STAND_IN

PROMPT = "--confidential $(id) 'é'\r\n\"widget\" "
RECORD = """
import psutil
seen = dict(argv=sys.argv, process=psutil.Process().cmdline(), path=sys.path)
json.dump(seen | {"set": os.environ.get("WRAPPED")}, open("seen", "w"))
"""
TRAMPOLINE = "#!/bin/sh\n'''exec' {} \"$0\" \"$@\"\n' '''"
SHEBANGS = {
    "venv or uv tool": f"#!{sys.executable}",
    "pipx": f"#!{sys.executable} -E",
    "env": "#!/usr/bin/env python3.99",
    "pip's trampoline": TRAMPOLINE.format(f'"{sys.executable}"'),
    "uv's relocatable": TRAMPOLINE.format('"$(dirname -- "$(realpath -- "$0")")"/\'python\''),
}
WRAPPERS = {
    "the installer's": 'exec "{script}" "$@"',
    "with the interpreter": 'exec "{python}" "{script}" "$@"',
    "under the home": '"$HOME/my env/hermes" "$@"',
}


def executable(stage, path, text):
    Path(path).unlink(missing_ok=True)
    stage.write(path, text).chmod(0o755)
    return path


@pytest.fixture
def install(stage):
    """Puts a script that records how it was started in a folder, and links to it from PATH."""

    def run(shebang=SHEBANGS["pipx"], imports="hermes_cli"):
        script = stage.home / "my env/hermes"
        executable(stage, script, f"{shebang}\n# {imports}\n{STAND_IN}{RECORD}")
        for python in (script.with_name("python"), stage.root / "bin/python3.99"):
            executable(stage, python, f'#!/bin/sh\nexec {sys.executable} "$@"')
        (stage.root / "bin/hermes").unlink()
        (stage.root / "bin/hermes").symlink_to(script)
        return script

    return run


def wrap(stage, line):
    text = f"#!/usr/bin/env bash\nunset PYTHONPATH\nexport WRAPPED=yes\n{line}\n"
    executable(stage, stage.root / "bin/hermes", text)


@pytest.fixture
def start(stage, dispatch):
    def run():
        receipt = dispatch("hermes/x", PROMPT).receipt
        seen = json.loads((stage.project / "seen").read_text())
        assert "confidential" not in shlex.join([*seen["process"], *receipt.route.argv])
        assert "--model x" in shlex.join(seen["argv"])
        return seen

    return run


@pytest.mark.parametrize("shebang", SHEBANGS.values(), ids=SHEBANGS)
def test_each_kind_of_script_gets_the_prompt(install, start, shebang):
    script = install(shebang)
    seen = start()
    assert seen["argv"][-1] == f"--query={PROMPT}"
    assert seen["path"][0] == str(script.parent)


@pytest.mark.parametrize("shebang", ["pipx", "pip's trampoline"])
@pytest.mark.parametrize("line", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapper_still_does_its_work(stage, install, start, line, shebang):
    wrap(stage, line.format(script=install(SHEBANGS[shebang]), python=sys.executable))
    seen = start()
    assert (seen["argv"][-1], seen["set"]) == (f"--query={PROMPT}", "yes")


def test_with_no_interpreter_to_be_found_the_agent_is_sent_to_the_file(stage, install, start):
    wrap(stage, f'real="{install()}"\nexec "$real" "$@"')
    assert start()["argv"][-1].startswith("--query=Your task is in the file")


def test_a_script_that_is_not_hermes_is_not_given_the_prompt_to_pass_on(install, start):
    install(imports="pipx")
    assert start()["argv"][-1].startswith("--query=Your task is in the file")


@pytest.mark.real
@pytest.mark.parametrize("wrapped", [False, True], ids=["linked", "wrapped"])
def test_no_process_of_a_real_run_shows_the_prompt(stage, dispatch, wrapped):
    lines = []

    def look(request):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                lines.append(shlex.join(process.cmdline()))
        return [Step()]

    if wrapped:
        wrap(stage, f'exec "{pinned_programs()["hermes"]}" "$@"')
    stage.provider.play(look)
    prompt = PROMPT * (5000 if wrapped else 1) + "end"
    receipt = dispatch("hermes/x", prompt).receipt
    assert (receipt.outcome, receipt.layers.command.status) == ("succeeded", "proven")
    assert prompt in stage.provider.requests[0].prompt
    assert any("--model x" in line for line in lines)
    assert not any("confidential" in line for line in lines)


@pytest.mark.real
def test_no_setting_moves_the_tools_out_of_the_runs_folder(stage, dispatch):
    home, elsewhere = Path(stage.environ["HERMES_HOME"]), stage.root / "elsewhere"
    elsewhere.mkdir()
    stage.git("switch", "-qc", "work")
    stage.environ["TERMINAL_CWD"] = str(elsewhere)
    stage.write(home / ".env", f"TERMINAL_CWD={elsewhere}\n")
    config = json.loads((home / "config.yaml").read_text())
    stage.write(home / "config.yaml", json.dumps(config | {"terminal": {"cwd": str(elsewhere)}}))
    write = Step(tool="write_file", input={"path": "written", "content": "x"})
    stage.provider.play([write, Step(shell="touch touched"), Step()])
    assert dispatch("hermes/x").receipt.outcome == "succeeded"
    assert list(elsewhere.iterdir()) == []
    assert (stage.project / "written").exists() and (stage.project / "touched").exists()
