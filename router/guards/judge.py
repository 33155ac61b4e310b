"""Judge a tool call by every guard that is on. The first denial is the verdict."""

import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import define, frozen

from router.guards.policy import DENY_PATHS, READ_ONLY, GuardPolicy
from router.guards.programs.inline_code import INLINE_OPTIONS, is_python
from router.guards.programs.wrappers import SHELLS
from router.guards.rules import (
    backend_tier,
    deny_paths,
    docker_privesc,
    edit_on_main,
    merged_pr,
    read_only,
    read_secrets,
    rogue_schedule,
    write_fence,
)
from router.guards.shell.interpret import Walk, start
from router.guards.tool_call import FAILED, Action, Denial, ToolCall, UnreadableCallError
from router.system.files import real, small_text

# Those that may start a helper program come last.
RULES: dict[str, Callable[[ToolCall, Sequence[Action], GuardPolicy], str | None]] = {
    DENY_PATHS: deny_paths.check,
    "block-read-secrets": read_secrets.check,
    "block-docker-privesc": docker_privesc.check,
    "block-rogue-claude-schedule": rogue_schedule.check,
    "external-write-fence": write_fence.check,
    READ_ONLY: read_only.check,
    "block-edit-on-main": edit_on_main.check,
    "block-backend-tier": backend_tier.check,
    "block-merged-pr-commit": merged_pr.check,
}
_CONFIG_FILE = re.compile(
    r"/(modelbind\.toml|modelbind/config\.toml|\.planning/(.*/)?config\.json)$"
)
_PROMPT_OPTION = re.compile(r"-[ilqsu]*|--(login|norc|noprofile|interactive)")
_GUARD_KEYS = re.compile(r"\b(guards|disabled|deny_paths|mcp_allow|cli_first)\b", re.IGNORECASE)


@frozen
class Ruling:
    denial: Denial | None
    cwd: Path
    """Where the call would leave the shell."""


def judge(call: ToolCall, policy: GuardPolicy) -> Ruling:
    """Raises UnreadableError for a command that cannot be followed."""
    walk, scope = Walk(), start(real(call.cwd), policy.environ)
    walk.files(scope, call.reads, call.writes)
    if call.shell:
        walk.script(call.shell, scope)
    if text := call.typed or ("" if is_python(call.code) else call.code):
        walk.script(text, scope.copy())
    if source := call.code or call.typed:
        walk.code(source, scope)
    return Ruling(_first_denial(call, walk.steps, policy), scope.cwd)


def _first_denial(call: ToolCall, steps: Sequence[Action], policy: GuardPolicy) -> Denial | None:
    if not call.classified:
        return Denial(
            "unclassified-tool",
            f"the guards cannot tell what {call.tool} does. Use the terminal and file tools.",
        )
    if call.hides_input and (prompt := next(filter(_opens_prompt, steps), None)):
        return Denial(
            "unseen-input",
            f"the guards would not see what is typed into `{prompt.program}`. "
            "Run each command or snippet directly, as an argument or a here-document.",
        )
    if _edits_guard_keys(call, steps):
        return Denial("guard-config", "only the user may change the guards. Ask them to.")
    for name, check in RULES.items():
        if name in policy.enabled and (reason := check(call, steps, policy)):
            return Denial(name, reason)
    return None


def _opens_prompt(step: Action) -> bool:
    interpreter = step.program in SHELLS or step.program.rstrip("0123456789.") in INLINE_OPTIONS
    return interpreter and not step.stdin and all(map(_PROMPT_OPTION.fullmatch, step.argv[1:]))


def _edits_guard_keys(call: ToolCall, steps: Sequence[Action]) -> bool:
    """An edit that takes a key away need not mention it, so the file as it stands counts too."""
    paths = (path for step in steps for path in (*step.writes, *step.removes))
    files = [path for path in paths if _CONFIG_FILE.search(str(path))]
    if not files:
        return False
    return any(map(_GUARD_KEYS.search, (call.content, call.shell, call.code, call.typed))) or any(
        file.name == "config.toml" or "guards" in small_text(file).lower() for file in files
    )


MAX_PAYLOAD = 16 * 1024 * 1024
TIMEOUT = 20

Translate = Callable[[Mapping[str, Any], Path | None], ToolCall | None]


@define
class Judge:
    translate: Translate
    policy: GuardPolicy
    _shell_cwd: Path | None = None

    def decide(self, payload: bytes) -> Denial | ToolCall | None:
        """A denial, or the call that may go ahead, or None if the event is no tool call."""
        answers: list[Denial | ToolCall | None] = []
        # A daemon, so that a rule stuck on a dead mount holds up neither the answer nor the exit.
        worker = threading.Thread(target=lambda: answers.append(self._safely(payload)), daemon=True)
        worker.start()
        worker.join(TIMEOUT)
        late = Denial(FAILED, f"no verdict came in {TIMEOUT} s. Try a simpler call.")
        decision = answers[0] if answers else late
        return None if isinstance(decision, Denial) and not self.policy.enabled else decision

    def _safely(self, payload: bytes) -> Denial | ToolCall | None:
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
        call = self.translate(_document(payload), self._shell_cwd)
        if call is None or not self.policy.enabled:
            return call

        verdict = judge(call, self.policy)
        if call.moves_shell and not verdict.denial:
            self._shell_cwd = verdict.cwd
        return verdict.denial or call


def _document(payload: bytes) -> Mapping[str, Any]:
    if len(payload) > MAX_PAYLOAD:
        raise UnreadableCallError(f"its payload is over {MAX_PAYLOAD // 1024 // 1024} MB")
    try:
        document = json.loads(payload)
    except ValueError as error:
        raise UnreadableCallError(f"its payload is not JSON ({error})") from error
    if not isinstance(document, dict):
        raise UnreadableCallError("its payload is not a JSON object")
    return document
