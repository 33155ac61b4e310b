"""block-rogue-claude-schedule: no scheduler job that starts `claude`."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from router.guards.policy import GuardPolicy
from router.guards.programs.arguments import split
from router.guards.shell.interpret import interpret_script
from router.guards.tool_call import Action, ToolCall, locate
from router.system.files import small_text

_AGENT = re.compile(r"claude(-code)?(\.cmd|@.*)?")
_MENTION = re.compile(r"(?<![\w.-])claude(\.exe|\.cmd)?(?![\w./\\-])", re.IGNORECASE)
_CRON_LINE = re.compile(r"^[ \t]*(?:@\w+|[\d*]\S*(?:[ \t]+\S+){4})[ \t]+(.*)", re.MULTILINE)
_JOB_FOLDER = re.compile(
    r"^/etc/cron|^/var/spool/cron|/Library/Launch(Agents|Daemons)/|/systemd/(user|system)/"
)
_SYSTEMD_RUN = (
    "-u -p -E --unit --property --setenv --description --working-directory --timer-property "
    "--on-active --on-boot --on-startup --on-calendar --on-unit-active --on-unit-inactive"
)


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    jobs = [
        (call.job, call.cwd),
        *((job, action.cwd) for action in actions for job in _jobs(action)),
    ]
    definitions = (text for action in actions for text in _definitions(call, action))
    starts_agent = any(_starts_agent(job, cwd, policy) for job, cwd in jobs)
    if starts_agent or any(map(_MENTION.search, definitions)):
        return (
            "a scheduled `claude` would wake unattended, in the wrong directory. "
            "Finish the work now, or tell the user what to schedule."
        )
    return None


def _jobs(action: Action) -> Iterator[str]:
    """The shell commands that the action would schedule."""
    words = action.argv[1:]
    match action.program:
        case "crontab" if not (arguments := split(words, "-u")).has("-l -r"):
            yield from _CRON_LINE.findall(action.stdin + _contents(arguments.operands, action.cwd))
        case "at" | "batch" if not (arguments := split(words, "-f -q -t")).has("-l -c -d -r"):
            yield action.stdin + _contents(arguments.values("-f"), action.cwd)
        case "systemd-run" if any(word.startswith("--on-") for word in words):
            yield shlex.join(split(words, _SYSTEMD_RUN, leading=True).operands)


def _definitions(call: ToolCall, action: Action) -> Iterator[str]:
    """The jobs that are not shell commands. They are not parsed, only searched for the name."""
    words = action.argv[1:]
    lowered = [word.lower().lstrip("/-") for word in words]
    match action.program:
        case "schtasks" if {"create", "change"} & set(lowered):
            yield from (word for key, word in zip(lowered, words[1:], strict=False) if key == "tr")
        case "register-scheduledtask" | "new-scheduledtaskaction" | "register-scheduledjob":
            yield " ".join(words)
        case "launchctl" if "submit" in words:
            program = split(words, "-p").values("-p")
            yield " ".join([*split(words, "-l -o -e").operands, *program])
        case "launchctl" if {"load", "bootstrap"} & set(words):
            yield action.stdin + _contents(words[1:], action.cwd)
    if any(_JOB_FOLDER.search(str(path)) for path in action.writes):
        yield call.content or call.shell


def _contents(names: Sequence[str], cwd: Path) -> str:
    return "".join(f"\n{small_text(locate(name, cwd))}" for name in names)


def _starts_agent(job: str, cwd: Path, policy: GuardPolicy) -> bool:
    if "claude" not in job.lower():
        return False
    actions = interpret_script(job, cwd, policy.environ)
    return any(_AGENT.fullmatch(action.program) for action in actions)
