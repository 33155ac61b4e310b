import os
import pty
import re
import shlex
import subprocess

import pytest

import router
from tests.conftest import MODELBIND

UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def steady(stage, text):
    text = re.sub(r"sha256:[0-9a-f]{64}", "HASH", text.replace(str(stage.root), "ROOT"))
    text = re.sub(r'"(?!ROOT|:root)[^"]*" = "(read|write)",? ?', "", text)  # the machine's own /tmp
    return re.sub(UUID, "SESSION", re.sub(r"modelbind-[0-9a-f]{12}", "SCRATCH", text))


@pytest.mark.parametrize("access", ["read-only", "workspace", "full"])
@pytest.mark.parametrize("model", ["opus", "openai/gpt-5.5", "hermes/openai/gpt-5.5", "inherit"])
def test_each_rendered_command(stage, snapshot, model, access):
    options = {"model": model, "access": access, "effort": "high"}
    shown = router.preview(stage.config(), "executor", "Fix it", **options)
    assert steady(stage, shown.display) == snapshot


def test_the_command_of_the_hermes_chat_driver(stage, snapshot):
    stage.write("modelbind.toml", '[workflow]\nagent_execution_driver = "hermes-chat"')
    assert steady(stage, router.preview(stage.config(), "executor", "Fix it").display) == snapshot


def test_a_dry_run_is_one_quoted_command_and_leaves_nothing(stage, modelbind):
    prompt = 'it\'s $(id) `id` "x"\nmore'
    before = sorted(stage.root.rglob("*"))
    done = modelbind("run", "executor", prompt, "--model", "hermes/x", "--dry-run")
    assert done.returncode == 0
    assert shlex.split(done.stdout, comments=True)[-1].startswith("--query=Your task is in the")
    assert "$(id)" not in done.stdout
    assert f"# directory: {stage.project}\n" in done.stdout
    assert sorted(stage.root.rglob("*")) == before


def test_a_dry_run_shows_no_secret(stage, modelbind):
    lane = 'adapter = "claude"\nprefixes = ["glm-"]\nbase_url = "http://127.0.0.1:9"\nkey_env = "Z"'
    file = stage.write("lanes.toml", f"[lanes.glm]\n{lane}")
    args = ("--config", file, "run", "executor", "task", "--model", "glm-5", "--dry-run")
    done = modelbind(*args, env={"Z": "planted"})
    assert "# set: ANTHROPIC_AUTH_TOKEN=" in done.stdout
    assert "# unset: ANTHROPIC_API_KEY" in done.stdout
    assert "planted" not in done.stdout


def test_a_previewed_receipt_claims_no_command_and_holds_no_prompt(modelbind):
    done = modelbind("run", "executor", "my task", "--model", "hermes/x", "--dry-run", "--json")
    assert done.json["outcome"] == "previewed"
    assert done.json["layers"]["command"]["status"] == "unknown"
    assert "my task" not in done.stdout


def test_check_adds_preflight(modelbind):
    done = modelbind("run", "executor", "task", "--dry-run", "--check", "--json")
    assert (done.returncode, done.json["failure"]["kind"]) == (69, "broken-cli")


def test_the_answer_is_alone_on_stdout(stand_in, modelbind):
    stand_in("finish(prompt)")
    done = modelbind("run", "executor", "--prompt-file", "-", stdin="\ufeffécho")
    assert (done.returncode, done.stdout) == (0, "écho\n")
    assert "succeeded: gsd-executor on claude, sonnet; proof: command" in done.stderr


def test_in_ci_an_answer_cannot_command_the_runner(stand_in, modelbind):
    stand_in("finish('::add-mask::x ##[error]y')")
    done = modelbind("run", "executor", "task", env={"CI": "true"})
    assert "add-mask" in done.stdout
    assert not re.search(r"^\s*::|##\[", done.stdout + done.stderr, re.MULTILINE)


@pytest.mark.parametrize("args", [(), ("a", "--prompt-file", "README.md"), ("a", "--check")])
def test_misuse_exits_2(modelbind, args):
    assert modelbind("run", "executor", *args).returncode == 2


def test_a_terminal_is_asked_for_a_lane_once(stage, stand_in, modelbind):
    stand_in("finish(str(model))")
    stage.write("modelbind.toml", '# mine\nresolve_model_ids = "omit"\n[agents.a]\nmodel = "o3"\n')
    assert modelbind("run", "executor", "task").returncode == 78
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"claude\n")
    subprocess.run(
        [MODELBIND, "run", "executor", "task"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        cwd=stage.project,
        env=stage.environ,
        check=True,
    )
    os.close(terminal), os.close(keyboard)
    assert (stage.project / "modelbind.toml").read_text().startswith("# mine\n")
    assert modelbind("run", "executor", "task").stdout == "None\n"


@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&-", "2>&1 >/dev/null | true"])
@pytest.mark.slow
def test_a_closed_stream_does_not_fail_the_work(stage, stand_in, redirection):
    stand_in("emit(type='assistant', message={'content': [{'name': 'Bash'}]}); finish()")
    line = f'set -o pipefail; "$0" run executor task {redirection}'
    subprocess.run(
        ["bash", "-c", line, MODELBIND], cwd=stage.project, env=stage.environ, check=True
    )


def test_a_bad_flag_is_one_json_document_too(modelbind):
    done = modelbind("run", "executor", "task", "--timeout", "0", "--json")
    assert (done.returncode, done.json["refusal"]["kind"]) == (2, "usage")


def test_odd_values_in_events_lose_neither_answer_nor_receipt(stand_in, modelbind):
    stand_in(
        "windows = {'a': {'utilization': float('inf')}}\n"
        "emit(type='rate_limit_event', rate_limit_info={'unifiedWindows': windows})\n"
        "usage = {model: {'inputTokens': -1, 'outputTokens': 10**400}}\n"
        "finish('half \\ud83d', modelUsage=usage, session_id='\\ud83d')"
    )
    done = modelbind("run", "executor", "task", "--transcript", "log")
    assert (done.returncode, done.stdout) == (0, "half ?\n")


def test_a_bad_config_leaves_a_receipt_so_that_an_earlier_pass_is_not_the_latest(
    stage, stand_in, modelbind
):
    stand_in("finish()")
    modelbind("run", "executor", "task")
    stage.write("modelbind.toml", "model_profil = 1")
    assert modelbind("run", "executor", "task", "--json").json["outcome"] == "refused"
    stage.write("modelbind.toml", "")
    assert modelbind("receipts", "verify").returncode == 76


def test_relative_paths_start_in_the_directory_given_with_c(stage, stand_in, modelbind):
    stand_in("finish(prompt)")
    stage.write("sub/task", "inner")
    assert modelbind("-C", "sub", "run", "executor", "--prompt-file", "task").stdout == "inner\n"


@pytest.mark.parametrize("piped", ["", "a diff"])
def test_input_that_the_agent_will_not_get_is_pointed_out(modelbind, piped):
    done = modelbind("run", "executor", "Review this", "--dry-run", stdin=piped)
    assert ("--prompt-file -" in done.stderr) == bool(piped)
