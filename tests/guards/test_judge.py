"""Hook payloads from each lane, and the failures that end in a denial."""

import json
import shlex
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.guards import policy
from router.guards.judge import MAX_PAYLOAD
from router.guards.policy import GUARDS, READ_ONLY
from router.guards.tool_call import FAILED, Denial, ToolCall
from router.system.confinement import Area

LANES = ["claude", "codex", "hermes"]
MOVE = "*** Begin Patch\n*** Update File: a\n*** Move to: ../main/b\n*** End Patch"
QUOTED = "*** Begin Patch\n*** Add File: a.md\n+*** Delete File: ../main/b\n*** End Patch"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize(
    ("lane", "tool", "fields", "guard"),
    [
        ("claude", "Edit", {"file_path": "../main/a", "new_string": ""}, "block-edit-on-main"),
        ("claude", "NotebookEdit", {"notebook_path": "../main/a.ipynb"}, "block-edit-on-main"),
        ("claude", "Edit", {"file_path": ".env", "new_string": "A=1"}, None),
        ("claude", "Edit", {"file_path": "modelbind.toml", "new_string": "timeout = 9"}, None),
        ("claude", "Write", {"file_path": "modelbind.toml", "content": "[guards]"}, "guard-config"),
        ("claude", "Grep", {"pattern": ".env"}, None),
        ("claude", "Grep", {"pattern": "a", "path": "~/.ssh"}, "block-read-secrets"),
        ("claude", "Grep", {"pattern": "a", "glob": "**/*.pem"}, "block-read-secrets"),
        ("claude", "Monitor", {"command": "git push"}, "external-write-fence"),
        ("claude", "WebFetch", {"url": "https://example.invalid"}, None),
        ("claude", "mcp__any__tool", {"command": "git push"}, None),
        ("codex", "apply_patch", {"command": MOVE}, "block-edit-on-main"),
        ("codex", "apply_patch", MOVE.replace("\n", "\r\n"), "block-edit-on-main"),
        ("codex", "apply_patch", {"command": QUOTED}, None),
        ("codex", "shell", {"command": ["bash", "-lc", "git push"]}, "external-write-fence"),
        ("codex", "view_image", {"path": "a.key"}, "block-read-secrets"),
        ("codex", "write_stdin", {"chars": "git push\n"}, "external-write-fence"),
        ("codex", "exec", "await tools.exec_command({cmd: 'git push'})", "external-write-fence"),
        ("codex", "Bash", {"command": "env A=1 python3 -i"}, "unseen-input"),
        ("codex", "Bash", {"command": "python3 -V; echo 1 | node; bash run.sh"}, None),
        ("codex", "update_plan", {"plan": []}, None),
        ("hermes", "terminal", {"command": "touch a", "workdir": "../main"}, "block-edit-on-main"),
        ("hermes", "patch", {"mode": "patch", "patch": MOVE}, "block-edit-on-main"),
        ("hermes", "patch", {"patch": "*** Move File: a -> ../main/b"}, "block-edit-on-main"),
        ("hermes", "patch", {"path": "../main/a", "new_string": "x"}, "block-edit-on-main"),
        ("hermes", "process", {"action": "write", "data": "git push\n"}, "external-write-fence"),
        ("hermes", "process", {"data": "import os; os.system('git push')"}, "external-write-fence"),
        ("hermes", "process", {"action": "submit", "data": "it's my-app (yes)"}, None),
        ("hermes", "process", {"action": "poll"}, None),
        (
            "hermes",
            "execute_code",
            {"code": "terminal(command='git push')"},
            "external-write-fence",
        ),
        ("hermes", "execute_code", {"code": "git push"}, "external-write-fence"),
        ("hermes", "execute_code", {"code": "write_file('../main/a', 'x')"}, "block-edit-on-main"),
        ("hermes", "execute_code", {"code": "print('git push', 1 > 0)"}, None),
        ("hermes", "search_files", {"pattern": "a", "file_glob": ".env*"}, "block-read-secrets"),
        ("hermes", "search_files", {"pattern": "*.pem", "target": "files"}, None),
        ("hermes", "cronjob", {"script": "claude -p go"}, "block-rogue-claude-schedule"),
        ("hermes", "computer_use", {}, "unclassified-tool"),
        ("hermes", "todo", None, None),
    ],
)
def test_each_kind_of_tool_is_understood(world, lane, tool, fields, guard):
    denial = world.denial(world.judge(lane), tool, fields)
    assert (denial and denial.guard) == guard


@pytest.mark.parametrize("lane", LANES)
@pytest.mark.parametrize(
    "payload",
    [b"", b"{", b"\xff", b"[]", b"null", b"{}", b'{"tool_name": 1}', b"[" * 100_000],
    ids=lambda payload: repr(payload[:20]),
)
def test_an_unreadable_payload_is_denied(world, lane, payload):
    assert world.judge(lane).decide(payload).guard == FAILED


@pytest.mark.parametrize("lane", LANES)
@pytest.mark.parametrize("fields", [None, {}, [], {"command": 1}, {"command": {"a": "b"}}])
def test_a_shell_call_with_no_command_is_denied(world, lane, fields):
    assert world.denial(world.judge(lane), *world.native(lane, "shell", fields)).guard == FAILED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_payload_saved_by_any_editor_is_read(world, encoding):
    payload = json.dumps(
        {"tool_name": "Bash", "tool_input": {"command": "ls\r\ngit push\r\n"}}, indent=1
    )
    decision = world.judge().decide(payload.replace("\n", "\r\n").encode(encoding))
    assert decision.guard == "external-write-fence"


@pytest.mark.parametrize("event", ["", "BeforeTool", "anything"])
def test_a_tool_call_is_judged_under_any_event_name(world, event):
    payload = {"hook_event_name": event, "tool_name": "Bash", "tool_input": {"command": "git push"}}
    assert world.judge().decide(json.dumps(payload).encode()).guard == "external-write-fence"


@pytest.mark.parametrize("event", ["SessionStart", "on_session_start", "PostToolUse"])
def test_other_events_get_no_verdict(world, event):
    assert world.judge().decide(json.dumps({"hook_event_name": event}).encode()) is None


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("x" * MAX_PAYLOAD, "16 MB"),
        ("echo " + "x" * 300_000, "256 KB"),
        ("$(" * 200 + "ls" + ")" * 200, "deep"),
        ("sudo " * 5000 + "ls", "deep"),
        ("a=xxxxxxxx;" + "a=$a$a;" * 40, "4 MB"),
        ("a|" * 2001, "2000 `|`"),
        ("cat <<A\nA\n" * 201, "200 here-documents"),
    ],
    ids=lambda value: value[:12],
)
def test_input_past_a_limit_is_refused_by_name(world, command, limit):
    denial = world.denial(world.judge(), "Bash", {"command": command})
    assert denial.guard == FAILED
    assert limit in denial.reason


def test_large_ordinary_input_passes(world):
    assert world.guard("cat > a.txt <<'EOF'\n" + "git push <<A 'é\n" * 100_000 + "EOF") is None
    assert world.guard("cat > a.md <<'EOF'\n" + "| a | b |\n" * 5000 + "EOF") is None
    assert world.guard("touch " + "a/" * 100_000 + "; cat /*/*/*/*/*/*/*/*/a") is None
    assert world.guard(" && ".join(["echo a"] * 2000)) is None
    assert world.guard("for a in {a,b,c} 1 2 3 4 5 6 7 8; do " * 6 + "ls" + "; done" * 6) is None


def test_a_crash_and_a_time_out_are_denials(world, monkeypatch):
    monkeypatch.setattr("router.guards.judge.interpret_call", lambda *_: 1 / 0)
    assert world.guard("ls") == FAILED
    released = threading.Event()
    monkeypatch.setattr("router.guards.judge.interpret_call", lambda *_: released.wait())
    monkeypatch.setattr("router.guards.judge.TIMEOUT", 0.01)
    assert world.guard("ls") == FAILED
    released.set()


@pytest.mark.parametrize("gh", ["exit 1", "echo many", "exec sleep 30", "echo 0"])
def test_the_merged_check_fails_open(own_world, monkeypatch, gh):
    monkeypatch.setattr(policy, "HELPER_TIMEOUT", 0.2)
    own_world.write("bin/gh", f"#!/bin/sh\n{gh}\n")
    assert own_world.guard("git commit -m a", pr="merged") is None


@pytest.mark.parametrize(
    ("command", "denied"), [("jira transition", True), ("jira close", False), ("absent get", False)]
)
def test_a_cli_comes_first_only_while_it_has_the_verb(world, command, denied):
    judge = world.judge(keys={"cli_first": {"mcp__jira__transition*": command}})
    denial = world.denial(judge, "mcp__jira__transitionIssue", {})
    assert bool(denial and f"`{command}`" in denial.reason) == denied
    assert world.denial(judge, "mcp__jira__search", {}) is None


def test_a_run_owns_its_checkout_and_those_that_it_makes(own_world):
    world, edit = own_world, "git commit -m a"
    run = {"run_directory": world.main / "src", "started": time.time()}
    assert world.guard(edit, world.main, **run) is None
    time.sleep(0.02)  # file times are coarser than the clock
    world.git("init", "-b", "main", "../fixture")
    assert world.guard(edit, world.root / "fixture", **run) is None
    later = run | {"started": time.time() + 1}
    assert world.guard(edit, world.root / "fixture", **later) == "block-edit-on-main"


@pytest.mark.parametrize(("head", "guard"), [("a" * 40, None), ("junk", "block-edit-on-main")])
def test_a_detached_head_passes_and_an_unreadable_one_does_not(own_world, head, guard):
    own_world.write("main/.git/HEAD", head)
    assert own_world.guard("touch a", own_world.main) == guard


@pytest.mark.parametrize("git", [None, "exit 1", "exec /bin/sleep 30"])
def test_no_file_counts_as_ignored_when_git_is_missing_fails_or_hangs(own_world, monkeypatch, git):
    assert own_world.guard("touch debug.log", own_world.main) is None
    monkeypatch.setattr(policy, "HELPER_TIMEOUT", 0.2)
    own_world.environ["PATH"] = str(own_world.root / "bin")
    if git:
        own_world.write("bin/git", f"#!/bin/sh\n{git}\n").chmod(0o755)
    assert own_world.guard("touch debug.log", own_world.main) == "block-edit-on-main"


def test_a_denied_path_holds_in_the_runs_own_worktree(world):
    options = {"enabled": ("deny-paths",), "keys": {"deny_paths": ["private"]}}
    assert world.guard("cat private/a", project=world.main, run_directory=world.feature, **options)
    assert not world.guard("grep private a; git commit -m private; cat privateer", **options)


@given(
    text=st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("'\"`$();&|<>\\\n#"))
)
def test_quoted_text_is_never_an_action_and_hides_none(world, text):
    commit = f"git commit -m {shlex.quote(text + '; git push')}"
    assert world.guard(commit, enabled=("external-write-fence",)) is None
    assert world.guard(f"{commit} && git push") == "external-write-fence"


@given(
    lane=st.sampled_from(LANES),
    tool=st.sampled_from(["Bash", "Read", "Write", "apply_patch", "terminal", "patch", "process"]),
    fields=st.dictionaries(
        st.sampled_from(["command", "path", "file_path", "data", "workdir"]), JSON
    ),
)
def test_no_payload_crashes_the_guards(world, lane, tool, fields):
    decision = world.judge(lane).decide(
        json.dumps({"tool_name": tool, "tool_input": fields}).encode()
    )
    assert isinstance(decision, ToolCall | Denial)
    assert "crashed" not in str(decision)


@pytest.mark.parametrize(
    "command",
    ["rm modelbind.toml", "sed -i 2d modelbind.toml", "cp a ~/.config/modelbind/config.toml"],
)
def test_guard_keys_cannot_be_changed_by_an_edit_that_does_not_name_them(own_world, command):
    own_world.write("feature/modelbind.toml", '[guards]\ndeny_paths = ["private"]\n')
    assert own_world.guard(command) == "guard-config"


def write_denial(world, lane, path, **options):
    call = world.native(lane, "write", {"path": path, "content": "a"})
    return world.denial(world.judge(lane, **options), *call)


@pytest.mark.parametrize("lane", LANES)
def test_a_file_tool_may_not_write_receipts(world, lane):
    assert write_denial(world, lane, ".modelbind/receipts/b.json").guard == "guard-config"
    read = world.native(lane, "read", {"path": ".modelbind/receipts/a.json"})
    assert world.denial(world.judge(lane), *read) is None


def test_ignored_files_may_be_cleaned_in_a_workspace_that_holds_no_receipts(own_world):
    own_world.write("main/.modelbind/receipts/a.json")
    assert own_world.guard("git clean -fdx", project=own_world.main) is None
    assert own_world.guard("rm -r ../main/.modelbind", project=own_world.main) == "guard-config"


@pytest.mark.parametrize("lane", LANES)
@pytest.mark.parametrize("path", ["~/notes.md", "../elsewhere/a", "into-main", "src/credentials/a"])
def test_a_file_tool_outside_the_area_is_told_where_to_write(world, lane, path):
    area = Area(own=(world.feature,), read_only=(world.feature / "src/credentials",))
    denial = write_denial(world, lane, path, area=area, run_directory=world.feature / "src")
    assert denial.guard == "outside-workspace"
    for words in (f"workspace is {world.feature}/src:", "`writable`", "`confine"):
        assert words in denial.reason


@pytest.mark.parametrize("lane", LANES)
def test_a_file_tool_may_write_in_the_area_or_anywhere_without_one(world, lane):
    area = Area(own=(world.feature,), shared=(world.root / "tmp",))
    assert write_denial(world, lane, "src/new/a.py", area=area) is None
    assert write_denial(world, lane, "../tmp/a", area=area) is None
    assert write_denial(world, lane, "~/notes.md") is None


def test_a_commands_write_outside_the_area_is_left_to_the_system(world):
    assert world.guard("echo a > ~/notes.md", area=Area(own=(world.feature,))) is None


@pytest.mark.parametrize("confined", [True, False])
@pytest.mark.parametrize(
    ("tool", "fields", "passes"),
    [
        ("terminal", {"command": "pytest -q > out.txt"}, "if confined"),
        ("terminal", {"command": "ls"}, "if confined"),
        ("execute_code", {"code": "print(1)"}, "if confined"),
        ("process", {"data": "ls\n"}, "if confined"),
        ("read_file", {"path": "README.md"}, "always"),
        ("mcp__docs__get", {}, "always"),
        ("mcp__chat__post", {}, "never"),
        ("write_file", {"path": "../tmp/a"}, "never"),
        ("memory", {}, "never"),
        ("cronjob", {"script": "ls"}, "never"),
    ],
)
def test_read_only_runs_commands_only_where_the_system_confines_them(
    world, confined, tool, fields, passes
):
    area = Area(own=(), shared=(world.root / "tmp",)) if confined else None
    keys = {"mcp_allow": ["mcp__docs__*"]}
    denial = world.denial(
        world.judge("hermes", enabled=(READ_ONLY,), area=area, keys=keys), tool, fields
    )
    allowed = passes == "always" or (passes == "if confined" and confined)
    assert (denial and denial.guard) == (None if allowed else READ_ONLY)
    assert ("does not confine" in str(denial)) == (passes == "if confined" and not confined)


@pytest.mark.parametrize(
    ("command", "guard"),
    [
        ("gh issue view 1", None),
        ("gh issue comment 1 -b a", "external-write-fence"),
        ("cat .env", "block-read-secrets"),
    ],
)
def test_the_other_guards_hold_in_a_confined_read_only_run(world, command, guard):
    assert world.guard(command, enabled=(*GUARDS, READ_ONLY), area=Area(own=())) == guard


def test_a_denied_path_holds_in_any_case_and_unicode_form(world):
    options = {"enabled": ("deny-paths",), "keys": {"deny_paths": ["Caf\u00e9"]}}
    assert world.guard("cat cAFE\u0301/a", **options) == "deny-paths"
    assert world.guard("cat cafe/a", **options) is None
