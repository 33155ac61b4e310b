"""Runs and failures that are particular to one or two CLIs."""

import json
import time
from pathlib import Path

import pytest

from router.config.locations import user_file
from router.runs.prepare import prepare
from router.runs.request import Request
from router.scripted.provider import Step
from tests.runs import vendors

CLAUDE, CODEX, HERMES = "claude-opus-4-7", "gpt-5.5", "hermes/gpt-5.5"


@pytest.mark.real
def test_claude_with_full_access_writes_outside_its_directory(stage, dispatch):
    write = {"file_path": str(stage.root / "outside"), "content": "x"}
    stage.provider.play([Step(tool="Write", input=write)])
    assert dispatch(CLAUDE, access="full").receipt.outcome == "succeeded"
    assert (stage.root / "outside").exists()


@pytest.mark.real
def test_claude_is_given_time_for_its_background_task(stage, dispatch, monkeypatch):
    monkeypatch.setattr("router.runs.supervisor.LINGER_SECONDS", 0.5)
    task = {"command": "sleep 2", "run_in_background": True}
    stage.provider.play([Step(tool="Bash", input=task), Step("Waiting."), Step("It ended.")])
    assert dispatch(CLAUDE).answer == "It ended."


@pytest.mark.real
def test_hermes_uses_the_active_profile_and_keeps_the_users_hooks(stage, dispatch):
    root = Path(stage.environ["HERMES_HOME"])
    config = json.loads((root / "config.yaml").read_text())
    hook = f"touch {stage.root}/tmp/hooked"
    config["hooks"] = {"post_api_request": [{"command": hook}]}
    consent = json.dumps({"approvals": [{"event": "post_api_request", "command": hook}]})
    profile = root / "profiles/work"
    stage.write(profile / "config.yaml", json.dumps(config))
    stage.write(profile / "shell-hooks-allowlist.json", consent)
    stage.write(profile / "auth.json", "{}")
    (root / "config.yaml").unlink()
    (root / ".update_check").rename(profile / ".update_check")
    stage.write(root / "active_profile", "work\n")
    links = "readlink $TMPDIR/modelbind-*/hermes/profiles/work/auth.* > links"
    stage.provider.play([Step(shell=links)])
    stage.write(user_file(stage.environ), '[guards]\ndisabled = ["all"]')

    assert dispatch(HERMES).receipt.outcome == "succeeded"

    assert (stage.root / "tmp/hooked").exists()
    assert (profile / "shell-hooks-allowlist.json").read_text() == consent
    assert (stage.project / "links").read_text().split() == [
        str(profile / "auth.json"),
        str(profile / "auth.lock"),
    ]


@pytest.mark.real
def test_a_server_left_in_claudes_background_is_ended_and_noted(stage, dispatch, monkeypatch):
    monkeypatch.setattr("router.runs.supervisor.BACKGROUND_SECONDS", 0.5)
    task = {"command": "sleep 300", "run_in_background": True}
    stage.provider.play([Step(tool="Bash", input=task), Step("It is up.")])
    run = dispatch(CLAUDE)
    assert (run.receipt.outcome, run.answer) == ("succeeded", "It is up.")
    assert "background" in run.receipt.notes[0]


@pytest.mark.real
def test_an_answer_that_claude_continued_is_whole(stage, dispatch):
    stage.provider.play(
        [Step("one ", stop="max_tokens"), Step("two ", stop="max_tokens"), Step("end")]
    )
    assert dispatch(CLAUDE).answer == "one two end"


@pytest.mark.real
def test_claude_may_use_a_skill_that_names_its_tools(stage, dispatch):
    skill = "---\nname: tidy\ndescription: Tidy up\nallowed-tools: Bash\n---\nTidy up.\n"
    stage.write(".claude/skills/tidy/SKILL.md", skill)
    stage.provider.play([Step(tool="Skill", input={"skill": "tidy"})])
    assert dispatch(CLAUDE).receipt.outcome == "succeeded"


@pytest.mark.real
def test_codex_tools_know_their_parent_under_a_narrow_environment_policy(stage, dispatch):
    with (stage.home / ".codex/config.toml").open("a") as config:
        config.write('shell_environment_policy.inherit = "core"\n')
    stage.provider.play([Step(shell="echo $MODELBIND_PARENT_MODEL > parent")])
    dispatch(CODEX)
    assert (stage.project / "parent").read_text() == "gpt-5.5\n"


@pytest.mark.real
def test_codex_reads_its_toml_flags_as_they_were_meant(stage, dispatch):
    # The hook's path is in a flag, and codex skips a hook whose hash differs by one character.
    folder = stage.root / 'a "b" \\ é \x1b \x7f'
    folder.mkdir()
    stage.environ["TMPDIR"] = str(folder)
    stage.provider.play([Step(shell="cat .env"), Step(shell="true")])
    assert dispatch(CODEX).receipt.guards.denials == {"block-read-secrets": 1}


@pytest.mark.real
def test_a_subscription_limit_says_when_it_resets(stage, dispatch):
    resets = int(time.time()) + 7200
    stage.environ.update(ANTHROPIC_API_KEY="", CLAUDE_CODE_OAUTH_TOKEN="sk-ant-oat01-invented")
    window = {"status": "rejected", "reset": resets, "5h-utilization": 1, "5h-reset": resets}
    window["representative-claim"] = "five_hour"
    headers = {f"anthropic-ratelimit-unified-{key}": str(value) for key, value in window.items()}
    stage.provider.play([Step(status=429, headers=headers, repeat=True)])
    stage.write("modelbind.toml", "rate_limit_wait = 1")
    receipt = dispatch(CLAUDE).receipt
    assert receipt.failure.retry_at.timestamp() == resets
    assert receipt.cli.usage_windows == {"five_hour": 1}


@pytest.mark.real
@pytest.mark.parametrize("recovers", [False, True])
@pytest.mark.parametrize("model", [CLAUDE, CODEX])
def test_a_denial_fails_the_run_unless_the_agent_recovers(stage, dispatch, model, recovers):
    stage.write(".claude/settings.json", json.dumps({"permissions": {"deny": ["Write"]}}))
    denied = {
        CLAUDE: Step(tool="Write", input={"file_path": str(stage.project / "a"), "content": ""}),
        CODEX: Step(
            tool="apply_patch",
            input=f"*** Begin Patch\n*** Add File: {stage.project}/.codex/a\n+a\n*** End Patch\n",
        ),
    }
    stage.provider.play([Step(shell="ls"), denied[model], *[Step(shell="touch b")] * recovers])
    failure = dispatch(model).receipt.failure
    assert (failure and failure.kind) == (None if recovers else "denied-tools")


@pytest.mark.real
def test_a_write_that_codexs_sandbox_stops_is_a_denial(stage, dispatch):
    stage.provider.play([Step(shell="touch made")])
    assert dispatch(CODEX, access="read-only").receipt.failure.kind == "denied-tools"


@pytest.mark.real
def test_hermes_leaving_a_delegated_agent_behind_is_no_success(stage, dispatch):
    stage.write("modelbind.toml", '[workflow]\nagent_execution_driver = "hermes-chat"')
    child = Step(delay=60, when=lambda request: "delegate_task" not in request.tools)
    stage.provider.play([Step(tool="delegate_task", input={"goal": "help"}), child])
    assert "delegated" in dispatch(HERMES).receipt.failure.message


def reader_of(stage, model):
    """For events that the real CLIs cannot be made to send on demand."""
    prepared = prepare(stage.config(), Request(agent="executor", prompt="task", model=model))
    return prepared.route.adapter.reader(prepared.launch)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Your access token could not be refreshed because your refresh token was used", "auth"),
        ("You\u2019ve hit your usage limit. Upgrade to Plus to continue", "rate-limit"),
        ("Quota exceeded. Check your plan and billing details.", "billing"),
        ("Codex ran out of room in the model's context window.", "limit-reached"),
        ("unexpected status 502 Bad Gateway", "provider-error"),
    ],
)
def test_codex_errors_are_classed(stage, message, kind):
    reader = reader_of(stage, CODEX)
    reader.feed("stdout", json.dumps({"type": "turn.failed", "error": {"message": message}}))
    assert reader.conclude(1).kind == kind


@pytest.mark.parametrize("exit_code", [0, 1])
def test_hermes_error_text_alone_is_no_success(stage, exit_code):
    reader = reader_of(stage, HERMES)
    reader.feed("stdout", "API call failed after 3 retries: HTTP 502")
    assert reader.conclude(exit_code).kind == "cli-error"


@pytest.mark.parametrize(("started", "answer"), [(True, "All done."), (False, "")])
def test_a_codex_command_that_ends_after_the_answer_leaves_it(stage, started, answer):
    prepared = prepare(stage.config(), Request(agent="executor", prompt="Go.", model=CODEX))
    reader = prepared.route.adapter.reader(prepared.launch)
    command = {"id": "1", "type": "command_execution"}
    said = {"id": "2", "type": "agent_message", "text": "All done."}
    items = [("started", command)] * started + [("completed", said), ("completed", command)]
    for step, item in items:
        reader.feed("stdout", json.dumps({"type": f"item.{step}", "item": item}))
    assert reader.state.answer == answer


@pytest.mark.real
def test_hermess_wrapped_refusal_is_kept_whole(stage, dispatch):
    model = {"provider": "custom", "base_url": f"{stage.provider.url}/v1", "context_length": 8192}
    vendors.hermes(stage, model=model)
    message = dispatch(HERMES).receipt.failure.message
    assert "a context window of 8,192 tokens, which is below the minimum" in message
    assert message.endswith("(this must be at least 64K).")
    assert "tirith" not in message
