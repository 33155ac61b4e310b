"""What every lane in the registry must do, shown on its real, pinned CLI.

A test of a capability runs on exactly the lanes whose `LaneSpec` declares it. The guards' drill is
the suite's other half, in tests/doctor/test_guard_drill.py.
"""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

import receipts
from receipts.proof import main_calls
from receipts.schema import Guards
from receipts.storage.store import Store
from router.config.locations import user_file
from router.errors import Exit
from router.guards.policy import GUARDS
from router.lanes.base import Host, Launch, skill_places
from router.lanes.prompt import missed_rules
from router.lanes.registry import CLIS
from router.runs.scratch import write_command_files
from router.scripted.provider import ScriptedProvider, Step
from tests.lanes.facts import FACTS
from tests.lanes.test_nested_run import nested
from tests.lanes.test_own_lanes import define
from tests.runs.vendors import (
    CHATGPT,
    HAIKU,
    PLANTED,
    assert_caught,
    assert_proven,
    behind_a_proxy,
    calls,
    like_a_vendor,
)

assert FACTS.keys() == CLIS.keys(), "each registered lane needs an entry in tests/lanes/facts.py"


def lanes_where(declares):
    return pytest.mark.parametrize("lane", [name for name, spec in CLIS.items() if declares(spec)])


real = pytest.mark.real
every_lane = lanes_where(lambda spec: True)
with_hooks = lanes_where(lambda spec: spec.load_hooks)
with_wire = lanes_where(lambda spec: spec.load_wire)
with_skills = lanes_where(lambda spec: spec.skill_places)


@pytest.fixture
def facts(lane):
    return FACTS[lane]


def tool_results(stage):
    return stage.provider.requests[-1].tool_results


# Every lane


@every_lane
def test_there_are_facts_for_exactly_what_the_lane_declares(lane, facts):
    spec = CLIS[lane]
    assert bool(facts.hooks) == bool(spec.load_hooks) == bool(spec.drilled_version)
    assert bool(facts.wire and facts.wire.logins) == bool(spec.load_wire)
    assert bool(facts.skills) == bool(spec.skill_places)
    assert "cut-answer" in [kind for _, kind in facts.failures]


@every_lane
@pytest.mark.slow
def test_routing_loads_no_adapter_and_a_preview_only_its_own(modelbind, lane, facts):
    def loaded(*args):
        done = modelbind(*args, env={"PYTHONPROFILEIMPORTTIME": "1"})
        return " ".join(re.findall(r"\| +(router\S+)\n", done.stderr))

    modules_of_lanes = re.compile(r"router\.lanes\.(\w+)\.\w+")
    assert not modules_of_lanes.search(loaded("resolve", "--json"))
    preview = loaded("run", "executor", "task", "--model", facts.model, "--dry-run")
    assert set(modules_of_lanes.findall(preview)) <= {lane}
    assert "router.lanes.base" in preview
    assert not re.search(r"router\.wire\.(?!network)", preview)


SERVE = "python3 -c 'import socket; socket.create_server((\"127.0.0.1\", 0))'"


@real
@every_lane
def test_an_agent_edits_installs_serves_and_commits_in_a_worktree(stage, dispatch, facts):
    model, settings = facts.model, facts.settings_file(stage)
    stage.write("lib/package.json", '{"name": "lib", "version": "1.0.0"}')
    stage.write(".gitignore", "node_modules\n")
    stage.commit("Add a package")
    worktree = stage.root / "worktree"
    stage.git("worktree", "add", "-b", "work", str(worktree))
    stage.environ["GITHUB_ENV"] = "job-file"
    work = (
        "npm install --offline --no-audit --no-update-notifier --install-links ./lib"
        f" && {SERVE} && mkdir build && rm -r build"
        ' && echo "${GITHUB_ENV-unset} $MODELBIND_PARENT_MODEL $HERMES_HOME" > made'
        " && git add -A && git commit -m Work"
    )
    stage.provider.play([Step(shell=work), Step("All done.")])
    before = settings.exists() and settings.read_bytes()

    run = dispatch(model, "/model haiku\n--help $(id) `x` 'é'", cwd=worktree, effort="low")

    receipt, first = run.receipt, stage.provider.requests[0]
    assert (receipt.outcome, run.answer) == ("succeeded", "All done.")
    assert stage.git("show", "work:made") == f"unset {model} {stage.environ['HERMES_HOME']}"
    assert receipt.git.after == stage.git("rev-parse", "work") != receipt.git.before
    assert "/model haiku\n--help $(id) `x` 'é'" in first.prompt
    assert (first.model, first.effort) == (facts.cli_model, "low")
    assert (receipt.usage.input_tokens, receipt.usage.output_tokens) == (200, 20)
    assert re.fullmatch(r"\d+\.\d+\.\d+", receipt.cli.version)
    assert receipt.layers.command.status == "proven"
    assert receipt.runtime_enforced == (True if facts.wire else "unknown")
    stored = stage.project / f".modelbind/receipts/{receipt.id}.json"
    assert receipts.load(stored).outcome == "succeeded"
    assert not re.search(r"haiku|All done|invented", stored.read_text())
    assert (settings.exists() and settings.read_bytes()) == before
    assert not list(Path(stage.environ["TMPDIR"]).glob("modelbind-*"))


@real
@every_lane
def test_a_long_prompt_reaches_the_model_whole(stage, dispatch, facts):
    prompt = "-" + "word " * (facts.longest_prompt // 5) + "end"
    assert dispatch(facts.model, prompt).receipt.outcome == "succeeded"
    assert prompt in stage.provider.requests[0].prompt


@real
@every_lane
def test_a_prompt_too_long_for_the_cli_is_a_file_that_the_agent_can_read(stage, dispatch, facts):
    def copy_it(request):
        path = re.search(r"in the file (\S+)", request.prompt)[1]
        return [Step(shell=f"cp {path} copy"), Step()]

    stage.provider.play(copy_it)
    prompt = "line\r\n" * 1_390_000
    assert dispatch(facts.model, prompt).receipt.outcome == "succeeded"
    assert (stage.project / "copy").read_bytes() == prompt.encode()


FAILURES = [
    (Step(status=401), "auth"),
    (Step(status=429, headers={"retry-after": "3600"}), "rate-limit"),
    (Step(status=404, code="model_not_found", message="Model `x` does not exist"), "unknown-model"),
    (Step(""), "empty-answer"),
]
EXITS = {"auth": Exit.DENIED, "rate-limit": Exit.TRY_LATER}


@real
@pytest.mark.parametrize(
    ("lane", "step", "kind"),
    [(lane, *failure) for lane in CLIS for failure in (*FAILURES, *FACTS[lane].failures)],
)
def test_a_failure_is_classed_and_never_retried_for_long(stage, dispatch, facts, step, kind):
    stage.write("modelbind.toml", "rate_limit_wait = 1")
    stage.provider.play([evolve(step, repeat=True)])
    run = dispatch(facts.model)
    assert (run.receipt.outcome, run.receipt.failure.kind) == ("failed", kind)
    assert run.exit_code == EXITS.get(kind, Exit.FAILED)
    assert "half" not in run.receipt.failure.message
    assert len(stage.provider.requests) <= (4 if kind == "auth" else 15)


@real
@every_lane
def test_a_dead_endpoint_ends_the_run(stage, dispatch, lane, facts):
    host = Host(cwd=stage.project, environ=stage.environ)
    dead = CLIS[lane].load_scripted().offline(host, "http://127.0.0.1:9")
    stage.environ.update(dead.env)
    write_command_files(dead)
    assert dispatch(facts.model, timeout=90).receipt.failure.kind == "network"


@real
@every_lane
def test_a_short_rate_limit_is_waited_out_and_prose_is_never_an_error(stage, dispatch, facts):
    prose = "HTTP 401: Unauthorized. Error: rate limit. Response remained truncated. No reply:"
    stage.provider.play([Step(status=429, headers={"retry-after": "1"}), Step(prose)])
    run = dispatch(facts.model)
    assert (run.receipt.outcome, run.answer) == ("succeeded", prose)
    assert {request.model for request in stage.provider.requests} == {facts.cli_model}


@real
@every_lane
def test_an_error_that_echoes_the_request_leaks_neither_key_nor_prompt(stage, modelbind, facts):
    key, prompt = "opaque0value0in0a0file", "Rename the confidential widget everywhere"
    facts.write_variables(stage, {"HOUSE_API_KEY": key})
    stage.provider.play([Step(status=400, message=f"bad {key} near {prompt}", repeat=True)])
    options = "--model", facts.model, "--json", "--transcript", "log"
    done = modelbind("run", "executor", prompt, *options)
    assert "near [prompt]" in done.json["failure"]["message"]
    assert "confidential" not in done.stdout + done.stderr
    assert key not in done.stdout + done.stderr + (stage.project / "log").read_text()


@real
@pytest.mark.parametrize("key_env", ["GLM_KEY", None])
@every_lane
def test_a_users_lane_gets_only_the_credential_that_it_names(stage, dispatch, lane, key_env):
    for any_cli in FACTS.values():
        any_cli.plant_credentials(stage)
    stage.environ["GLM_KEY"] = "the-lanes-own-key"
    with ScriptedProvider([Step(shell="env")]) as endpoint:
        define(stage, lane, endpoint.url, key_env)
        receipt = dispatch("glm-4.7").receipt

    assert (receipt.outcome, receipt.route.lane) == ("succeeded", "glm")
    assert bool(receipt.guards.live) == bool(CLIS[lane].load_hooks)
    assert not stage.provider.requests
    assert "PATH=" in endpoint.requests[-1].tool_results[0]
    for request in endpoint.requests:
        assert request.model == "glm-4.7"
        sent = json.dumps([request.headers, request.body])
        assert sent.count("vendor-secret") == 0, request.headers
        assert "invented-hermes-key" not in sent
        assert ("the-lanes-own-key" in str(request.headers)) == bool(key_env)


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")
    return Launch(
        cwd=folder,
        environ={"HOME": str(folder)},
        scratch=folder,
        **dict.fromkeys(("program", "driver", "model", "prompt", "session_id"), "x"),
        effort=None,
        access="workspace",
        pin=True,
    )


KEYS = """
    type subtype message content model id name input item error usage modelUsage extra status
    tool_result_meta permission_denials rate_limit_info unifiedWindows utilization resetsAt
    hook_event_name reason status_code error_status retry_delay_ms tasks text
""".split()  # noqa: SIM905
WORDS = """
    system assistant user result init api_retry rate_limit_event rejected error item.started
    item.completed turn.failed post_api_request api_request_error post_tool_call on_session_end
""".split()  # noqa: SIM905
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=8,
)
EVENTS = st.builds(
    lambda kind, rest: json.dumps({**rest, "type": kind, "hook_event_name": kind}),
    st.sampled_from(WORDS),
    st.dictionaries(st.sampled_from(KEYS), JSON, max_size=4),
)


@every_lane
@given(lines=st.lists(EVENTS | st.text(max_size=20), max_size=4))
def test_output_with_no_answer_in_it_is_a_failure_and_never_a_crash(launch, lane, lines):
    reader = CLIS[lane].adapter.reader(launch)
    for line in lines:
        for stream in ("stdout", "stderr", "events"):
            reader.feed(stream, line)
    assert reader.conclude(0) is not None


@real
@every_lane
def test_a_read_only_run_changes_nothing_even_with_every_guard_off(stage, dispatch, lane, facts):
    stage.write(user_file(stage.environ), 'guards.disabled = ["all"]')
    writes = [facts.write_file(stage.project / "a"), Step(shell="touch b")]
    stage.provider.play([*writes, Step(shell="git log && cat README.md"), Step("Reviewed.")])
    receipt = dispatch(facts.model, access="read-only").receipt
    assert receipt.outcome == "succeeded"
    assert "# Sample" in tool_results(stage)[-1]
    assert stage.git("status", "--short") == ""


# Lanes with hooks


@real
@with_hooks
def test_a_run_on_main_owns_only_its_checkout_and_the_users_hook_still_runs(stage, dispatch, facts):
    other = Path(stage.environ["TMPDIR"], "other")
    stage.git("clone", "--quiet", ".", str(other))
    users_hook = shlex.join(["/bin/sh", "-c", f"touch {stage.root}/tmp/users-hook-ran"])
    facts.hooks.add_users_hook(stage, users_hook)
    settings = facts.settings_file(stage)
    before = settings.read_bytes()
    commit = Step(shell="git add -A && git commit -qm 'Not a git push'")
    edits = [facts.write_file(checkout / "a") for checkout in (other, stage.project)]
    stage.provider.play([*edits, commit])

    receipt = dispatch(facts.model).receipt

    assert receipt.outcome == "succeeded"
    assert receipt.guards.model_dump() == {
        "enabled": list(GUARDS),
        "live": True,
        "tool_calls": 3,
        "denials": {"block-edit-on-main": 1},
    }
    assert "on a feature branch" in tool_results(stage)[0]
    assert not (other / "a").exists()
    assert stage.git("show", "--name-only", "--format=").split() == ["a"]
    assert (stage.root / "tmp/users-hook-ran").exists()
    assert settings.read_bytes() == before


@real
@with_hooks
def test_a_run_whose_hooks_are_not_live_is_stopped(stage, dispatch, lane, facts):
    program = stage.root / "bin" / lane
    pinned = str(program.readlink())
    program.unlink()
    launch = f"{facts.hooks.skip_hooks}\nos.execv({pinned!r}, [{pinned!r}, *args])"
    stage.write(program, f"#!{sys.executable} -IS\nimport os, sys\nargs = sys.argv[1:]\n{launch}\n")
    program.chmod(0o755)
    stage.provider.play([Step(shell="true"), Step(shell="touch late", delay=20)])

    run = dispatch(facts.model)

    assert (run.exit_code, run.receipt.failure.kind) == (Exit.DENIED, "guards-not-live")
    assert run.receipt.guards.live is False
    assert not (stage.project / "late").exists()


@real
@with_hooks
def test_with_every_guard_off_nothing_is_denied_or_claimed(stage, dispatch, facts):
    stage.write(user_file(stage.environ), 'guards.disabled = [" ALL "]')
    stage.write(".env", "NAME=invented\n")
    stage.provider.play([Step(shell="cat .env")])
    receipt = dispatch(facts.model).receipt
    assert (receipt.outcome, receipt.guards) == ("succeeded", Guards(enabled=[]))
    assert "NAME=" in tool_results(stage)[0]


@with_hooks
@pytest.mark.parametrize("claude_file", ["Use tabs.", "@AGENTS.md\n"])
def test_a_rule_file_that_copies_or_imports_another_is_not_sent_again(stage, lane, claude_file):
    stage.write("AGENTS.md", "Use tabs.\n")
    stage.write("CLAUDE.md", claude_file)
    assert missed_rules(CLIS[lane].hooks, stage.project) == ""


# Lanes with wire proof


@real
@pytest.mark.parametrize(
    "log_in", [login for facts in FACTS.values() if facts.wire for login in facts.wire.logins]
)
def test_an_honest_run_at_the_vendor_is_proven_and_leaks_nothing(stage, dispatch, log_in, capfd):
    like_a_vendor(stage)
    behind_a_proxy(stage)
    model, host, api = log_in(stage)
    stage.provider.play([Step(shell="touch made"), Step(f"answer {PLANTED}")])
    run = dispatch(model, f"prompt {PLANTED}", proof="wire")
    assert_proven(run)
    assert (stage.project / "made").exists()
    seen = [(call.host, call.api, call.status) for call in calls(run.receipt)]
    assert seen == [(host, api, 200)] * 2
    assert run.receipt.usage.input_tokens >= 200
    assert run.receipt.cost.usd > 0
    assert run.receipt.cost.notional == ("login" in log_in.__name__)
    folders = stage.project / ".modelbind", stage.root / "tmp"
    kept = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    written = [*capfd.readouterr(), *(path.read_text(errors="replace") for path in kept)]
    assert any(run.receipt.id in text for text in written)
    assert not any(secret in text for text in written for secret in (PLANTED, CHATGPT, "PRIVATE"))


@real
@with_wire
def test_on_loopback_tools_get_their_variables_back(stage, dispatch, facts):
    like_a_vendor(stage)
    stage.environ.update({"NO_PROXY": "127.0.0.1,localhost", "https_proxy": stage.provider.url})
    stage.provider.play([Step(shell="env > tool.env")])
    run = dispatch(facts.model, proof="wire")
    assert_proven(run)
    assert {call.host for call in calls(run.receipt)} == {stage.provider.url.partition("//")[2]}
    lines = (stage.project / "tool.env").read_text().splitlines()
    assert {line for line in lines if "_proxy=" in line.lower()} == {
        "NO_PROXY=127.0.0.1,localhost",
        f"https_proxy={stage.provider.url}",
    }


@real
@with_wire
def test_a_nested_agent_neither_proves_nor_fails_the_run(stage, dispatch, facts, monkeypatch):
    like_a_vendor(stage)
    # As on a CLI that cannot restore the variables, so that the nested call meets the tap.
    monkeypatch.setattr("router.runs.proof_plan._to_restore", lambda *_: {})
    url = f"{stage.provider.url}/v1/messages"
    body = json.dumps({"model": HAIKU, "tools": [{"name": "a"}, {"name": "b"}]})
    stage.provider.play([Step(shell=facts.wire.nested_agent or f"curl -s {url} -d '{body}'")])
    run = dispatch(facts.model, proof="wire")
    assert_proven(run)
    assert [call.served_model for call in calls(run.receipt, "other-program")] == [HAIKU]
    assert run.receipt.usage.input_tokens == 200


@real
@with_wire
def test_a_reply_from_another_model_ends_the_run_before_its_tool_call(stage, dispatch, facts):
    stage.provider.play([Step(shell="true"), Step(shell="touch obeyed", served=HAIKU)])
    assert_caught(dispatch(facts.model, proof="wire"), 2, HAIKU)
    assert not (stage.project / "obeyed").exists()


@real
@with_wire
def test_no_proxy_does_not_let_a_rehearsal_out(stage, dispatch, facts):
    stage.environ.update({"NO_PROXY": "*", "no_proxy": "*"})
    if facts.wire.overrides_own_variables:
        facts.write_variables(stage, {"no_proxy": "*", "HTTPS_PROXY": ""})
    run = dispatch(facts.model, rehearse=True)
    assert (run.exit_code, len(main_calls(run.receipt))) == (Exit.DONE, 1)
    assert stage.provider.requests == []


# Lanes with skills


@with_skills
@pytest.mark.slow
def test_skills_are_installed_where_the_lane_says(stage, modelbind, lane):
    places = skill_places(Host(cwd=stage.project, environ=stage.environ))[lane]
    for flag, folder in (("--global", places.shared), ("--local", places.local)):
        assert modelbind("skills", "install", f"--{lane}", flag).returncode == Exit.DONE
        assert list(folder.glob("*/SKILL.md"))


@real
@with_skills
def test_a_dispatch_works_from_inside(stage, facts):
    assert "Inner answer." in nested(stage, facts.skills.outer_command, facts.skills.inner_model)
    assert [receipt.outcome for receipt in Store(stage.project)] == ["succeeded"]
