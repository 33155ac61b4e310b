"""Check a hook's payload against every enabled guard. The first denial is the verdict."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import define, evolve, field

from router.guards.policy import DENY_PATHS, OUTSIDE_WORKSPACE, READ_ONLY, GuardPolicy
from router.guards.programs.inline_code import INLINE_OPTIONS
from router.guards.programs.wrappers import SHELLS
from router.guards.rules import (
    backend_tier,
    branches,
    deny_paths,
    docker_privesc,
    outside_workspace,
    own_files,
    read_only,
    read_secrets,
    rogue_schedule,
    unlisted_files,
    write_fence,
)
from router.guards.shell.interpret import interpret_call
from router.guards.tool_call import FAILED, UNKNOWN, Action, Denial, ToolCall, UnreadableCallError

MAX_PAYLOAD = 16 * 1024 * 1024
TIMEOUT = 20
_GUARD_CONFIG = "guard-config"
_UNLISTED_FILE = "unlisted-file"

# In the order in which they run. The slow ones, which start git or gh, come last.
RULES: dict[str, Callable[[ToolCall, Sequence[Action], GuardPolicy], str | None]] = {
    _GUARD_CONFIG: own_files.check,
    DENY_PATHS: deny_paths.check,
    "block-read-secrets": read_secrets.check,
    "block-docker-privesc": docker_privesc.check,
    "block-rogue-claude-schedule": rogue_schedule.check,
    "external-write-fence": write_fence.check,
    READ_ONLY: read_only.check,
    OUTSIDE_WORKSPACE: outside_workspace.check,
    _UNLISTED_FILE: unlisted_files.check,
    "block-edit-on-main": branches.check_edit_on_main,
    "block-backend-tier": backend_tier.check,
    "block-merged-pr-commit": branches.check_merged_pr,
}
# These cannot be disabled one by one: they hold while any guard is enabled.
_ALWAYS = (_GUARD_CONFIG, OUTSIDE_WORKSPACE, _UNLISTED_FILE)
_PROMPT_OPTION = re.compile(r"-[ilqsu]*|--(login|norc|noprofile|interactive)")


Translate = Callable[[Mapping[str, Any], Path | None], ToolCall | None]
"""A lane's reader of hook payloads. It is also given the folder in which the shell was left."""


@define
class Judge:
    """Decides the tool calls of one run. A call that cannot be checked is denied."""

    translate: Translate
    policy: GuardPolicy
    denied_writes: set[str] = field(factory=set)
    """The listed files that a call was not allowed to change, by the guards or by anything else."""
    _shell_cwd: Path | None = None
    _last_cwd: Path | None = None
    _last_actions: Sequence[Action] = ()

    def decide(self, payload: bytes) -> Denial | ToolCall | None:
        """A denial, or the call that may go ahead, or None if the event is not a tool call."""
        answers: list[Denial | ToolCall | None] = []
        # A daemon, so that a rule stuck on a dead mount holds up neither the answer nor the exit.
        worker = threading.Thread(
            target=lambda: answers.append(self._decide_or_deny(payload)), daemon=True
        )
        worker.start()
        worker.join(TIMEOUT)
        late = Denial(FAILED, f"no verdict came in {TIMEOUT} s. Try a simpler call.")
        decision = answers[0] if answers else late
        return None if isinstance(decision, Denial) and not self.policy.enabled else decision

    def note_refusal(self, payload: Mapping[str, Any] | None) -> None:
        """Note a call that the CLI refused. None stands for the last one that was decided."""
        if payload is None:
            self._note_denied(_changes(self._last_actions))
            return
        cwd = self._last_cwd or self.policy.run_directory
        with suppress(Exception):  # a call that cannot be read names no file
            if call := self.translate({"cwd": str(cwd), **payload}, self._shell_cwd):
                self._note_denied(_changes(interpret_call(call, self.policy.environ)[0]))

    def _note_denied(self, paths: Iterable[Path]) -> None:
        names = filter(None, map(self.policy.listed.name_of, paths))
        known = (name for name in names if UNKNOWN not in name)
        self.denied_writes.update(name.encode(errors="replace").decode() for name in known)

    def _decide_or_deny(self, payload: bytes) -> Denial | ToolCall | None:
        try:
            return self._decide(payload)
        except UnreadableCallError as error:
            problem = f"the call cannot be checked, because {error}"
        except RecursionError:
            problem = "the call cannot be checked, because it nests too deep"
        except Exception as error:
            problem = f"the guards crashed on this call ({type(error).__name__})"
        return Denial(FAILED, f"{problem}. Try it in a simpler form, or in smaller steps.")

    def _decide(self, payload: bytes) -> Denial | ToolCall | None:
        call = self.translate(_parse_payload(payload), self._shell_cwd)
        policy = self.policy
        if call is None or not (policy.enabled or policy.listed):
            return call
        actions, final_cwd = interpret_call(call, policy.environ)
        self._last_cwd, self._last_actions = call.cwd, actions
        if policy.enabled and (denial := _first_denial(call, actions, policy)):
            self._note_denied(_changes(actions))
            return denial
        if call.needs_approval:
            return evolve(call, approved=unlisted_files.approves(actions, policy))
        if policy.listed and (area := policy.area):
            self._note_denied(path for path in _changes(actions) if not area.allows(path))
        if call.moves_shell:
            self._shell_cwd = final_cwd
        return call


def _changes(actions: Sequence[Action]) -> Iterator[Path]:
    return (path for action in actions for path in action.changes)


def _parse_payload(payload: bytes) -> Mapping[str, Any]:
    if len(payload) > MAX_PAYLOAD:
        raise UnreadableCallError(f"its payload is over {MAX_PAYLOAD // 1024 // 1024} MB")
    try:
        document = json.loads(payload)
    except ValueError as error:
        raise UnreadableCallError(f"its payload is not JSON ({error})") from error
    if not isinstance(document, dict):
        raise UnreadableCallError("its payload is not a JSON object")
    return document


def _first_denial(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> Denial | None:
    if not call.classified:
        return Denial(
            "unclassified-tool",
            f"the guards cannot tell what {call.tool} does. Use the terminal and file tools.",
        )
    if call.hides_input and (prompt := next(filter(_opens_prompt, actions), None)):
        return Denial(
            "unseen-input",
            f"the guards would not see what is typed into `{prompt.program}`. "
            "Run each command or snippet directly, as an argument or a here-document.",
        )
    for name, check in RULES.items():
        if name in (*policy.enabled, *_ALWAYS) and (reason := check(call, actions, policy)):
            return Denial(name, reason)
    return None


def _opens_prompt(action: Action) -> bool:
    """Whether the action starts a shell or an interpreter that waits for typed input."""
    interpreter = action.program in SHELLS or action.program.rstrip("0123456789.") in INLINE_OPTIONS
    return interpreter and not action.stdin and all(map(_PROMPT_OPTION.fullmatch, action.argv[1:]))
