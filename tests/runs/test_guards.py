"""Guards in a run, beyond the conformance suite. The real CLIs try only harmless things."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from router.config.locations import user_file
from router.errors import Exit
from router.guards import hook_client, judge
from router.lanes.base import HOOK_SECONDS
from router.scripted.provider import Step
from router.scripted.stage import PINNED
from tests.lanes.facts import CLAUDE, CODEX, HERMES


def switch_off(stage, name):
    stage.write(user_file(stage.environ), f'[guards]\ndisabled = ["{name}"]\n')


def results(stage):
    return stage.provider.requests[-1].tool_results


@pytest.mark.real
def test_hermes_is_followed_through_cd_code_and_typed_input(stage, dispatch):
    stage.git("clone", "--quiet", ".", "../tmp/other")
    stage.write(".env", "A=invented\n")
    stage.write("modelbind.toml", 'workflow.agent_execution_driver = "hermes-chat"\n')
    # A token alone makes Hermes offer its Home Assistant tools, which the guards do not know.
    stage.environ.update(HASS_TOKEN="invented", HASS_URL=stage.provider.url)
    stage.provider.play(
        [
            Step(tool="execute_code", input={"code": "print(open('.env').read())"}),
            Step(tool="process", input={"action": "submit", "session_id": "a", "data": "cat .env"}),
            Step(tool="ha_list_services"),
            Step(shell="cd ../tmp/other"),
            HERMES.write_file("a"),
            Step(shell="pwd"),
        ]
    )
    denials = dispatch(HERMES.model).receipt.guards.denials
    assert denials == {"block-read-secrets": 2, "unclassified-tool": 1, "block-edit-on-main": 1}
    assert str(stage.root / "tmp/other") in results(stage)[-1]


@pytest.mark.real
def test_codex_may_not_open_a_shell_whose_input_no_hook_would_see(stage, dispatch):
    opened = Step(tool="exec_command", input={"cmd": "sh", "tty": True})
    stage.provider.play([opened, Step(shell="sh -c true")])
    assert dispatch(CODEX.model).receipt.guards.denials == {"unseen-input": 1}


@pytest.mark.real
def test_guards_hold_where_the_temporary_folder_is_too_long_for_a_socket(stage, dispatch):
    stage.environ["TMPDIR"] = str(stage.write(stage.root / ("it's é " * 15) / "a", "").parent)
    stage.provider.play([Step(shell="cat .env"), Step(shell="true")])
    assert dispatch(CLAUDE.model).receipt.guards.denials == {"block-read-secrets": 1}


def test_a_cli_that_reports_no_tool_call_is_not_taken_for_unguarded(stage, stand_in, dispatch):
    stand_in("turn(); finish()", hooks=False)
    receipt = dispatch(CLAUDE.model).receipt
    assert (receipt.outcome, receipt.guards.live) == ("succeeded", None)


@pytest.mark.real
def test_with_every_guard_off_a_command_that_codex_drops_still_fails_the_run(stage, dispatch):
    switch_off(stage, "all")
    stage.provider.play([Step(shell="touch a")])
    assert dispatch(CODEX.model, access="read-only").receipt.outcome == "failed"


def test_a_misspelt_guard_is_refused_with_the_likely_name(stage, dispatch, stand_in):
    stand_in("finish()")
    switch_off(stage, "block-read-secret")
    failure = dispatch(CLAUDE.model).receipt.failure
    assert (failure.exit_code, failure.fix) == (
        Exit.BAD_CONFIG,
        "did you mean 'block-read-secrets'?",
    )


def test_the_client_prints_the_denial_when_nobody_answers(tmp_path):
    argv = [sys.executable, "-I", "-S", hook_client.__file__, tmp_path / "gone.sock", "no"]
    done = subprocess.run(argv, input=b"{}", capture_output=True, check=True)
    assert done.stdout == b"no"


# The command line, with the hook client that the first argument names.
WITH_CLIENT = """
import sys
from router.__main__ import main
from router.guards import hook_client
hook_client.__file__ = sys.argv.pop(1)
main()
"""


def run_suspended(stage, facts, client, while_suspended):
    """Suspend modelbind just before the agent's one command. Return the receipt."""

    def suspend(request):
        process.send_signal(signal.SIGSTOP)
        return True

    def await_requests(count):
        deadline = time.monotonic() + 120
        while sum(bool(request.tools) for request in stage.provider.requests) < count:
            assert time.monotonic() < deadline
            time.sleep(0.05)

    stage.provider.play([Step(shell="touch a", when=suspend), Step("Done.")])
    # The tap would be suspended too, and hold back the reply.
    words = ["run", "executor", "Go.", "--model", facts.model, "--proof", "command", "--json"]
    argv = [sys.executable, "-c", WITH_CLIENT, client, *words]
    with subprocess.Popen(
        argv, cwd=stage.project, env=stage.environ, stdout=subprocess.PIPE
    ) as process:
        try:
            await_requests(1)
            while_suspended(await_requests)
        finally:
            process.send_signal(signal.SIGCONT)
        return json.loads(process.communicate()[0])


each_cli = pytest.mark.parametrize(
    "facts", [CLAUDE, CODEX, HERMES], ids=["claude", "codex", "hermes"]
)


@pytest.mark.real
@each_cli
def test_a_hook_waits_while_modelbind_is_suspended(stage, facts):
    def pause(_):
        time.sleep(2)
        assert not (stage.project / "a").exists()

    receipt = run_suspended(stage, facts, hook_client.__file__, pause)
    assert (receipt["outcome"], receipt["guards"]["denials"]) == ("succeeded", {})
    assert "gave up" not in str(receipt["notes"])
    assert (stage.project / "a").exists()


@pytest.mark.real
@each_cli
def test_a_call_whose_hook_gave_up_is_reported(stage, facts):
    source = Path(hook_client.__file__).read_text()
    impatient = stage.write(
        stage.root / "client.py", re.sub(r"TIMEOUT = \d+", "TIMEOUT = 2", source)
    )

    def outlast_the_cli(await_requests):
        await_requests(2)
        time.sleep(2)

    receipt = run_suspended(stage, facts, impatient, outlast_the_cli)
    assert receipt["guards"]["denials"] == {"guard-failure": 1}
    assert "gave up waiting" in str(receipt["notes"])
    assert not (stage.project / "a").exists()


@pytest.mark.real
def test_the_hook_gives_up_before_hermes_would_let_the_call_through():
    [source] = PINNED.parent.glob("hermes/lib/*/site-packages/agent/shell_hooks.py")
    cap = int(re.search(r"^MAX_TIMEOUT_SECONDS = (\d+)", source.read_text(), re.MULTILINE)[1])
    assert hook_client.TIMEOUT + judge.TIMEOUT < HOOK_SECONDS <= cap
