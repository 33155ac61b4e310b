"""block-rogue-claude-schedule: no scheduler job that starts `claude`."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from router.guards.policy import GuardPolicy
from router.guards.programs.arguments import split
from router.guards.shell.interpret import steps_of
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


def check(call: ToolCall, steps: Sequence[Action], policy: GuardPolicy) -> str | None:
    jobs = [(call.job, call.cwd), *((job, step.cwd) for step in steps for job in _jobs(step))]
    if any(_starts_agent(job, cwd, policy) for job, cwd in jobs) or any(
        _MENTION.search(text) for step in steps for text in _definitions(call, step)
    ):
        return (
            "a scheduled `claude` would wake unattended, in the wrong directory. "
            "Finish the work now, or tell the user what to schedule."
        )
    return None


def _jobs(step: Action) -> Iterator[str]:
    """The shell commands that the step would schedule."""
    words = step.argv[1:]
    match step.program:
        case "crontab" if not (arguments := split(words, "-u")).has("-l -r"):
            yield from _CRON_LINE.findall(step.stdin + _contents(arguments.operands, step.cwd))
        case "at" | "batch" if not (arguments := split(words, "-f -q -t")).has("-l -c -d -r"):
            yield step.stdin + _contents(arguments.values("-f"), step.cwd)
        case "systemd-run" if any(word.startswith("--on-") for word in words):
            yield shlex.join(split(words, _SYSTEMD_RUN, leading=True).operands)


def _definitions(call: ToolCall, step: Action) -> Iterator[str]:
    """Jobs in a syntax other than the shell's, where naming the program must be enough."""
    words = step.argv[1:]
    lowered = [word.lower().lstrip("/-") for word in words]
    match step.program:
        case "schtasks" if {"create", "change"} & set(lowered):
            yield from (word for key, word in zip(lowered, words[1:], strict=False) if key == "tr")
        case "register-scheduledtask" | "new-scheduledtaskaction" | "register-scheduledjob":
            yield " ".join(words)
        case "launchctl" if "submit" in words:
            yield " ".join(
                split(words, "-l -o -e").operands + tuple(split(words, "-p").values("-p"))
            )
        case "launchctl" if {"load", "bootstrap"} & set(words):
            yield step.stdin + _contents(words[1:], step.cwd)
    if any(_JOB_FOLDER.search(str(path)) for path in step.writes):
        yield call.content or call.shell


def _contents(names: Sequence[str], cwd: Path) -> str:
    return "".join(f"\n{small_text(locate(name, cwd))}" for name in names)


def _starts_agent(job: str, cwd: Path, policy: GuardPolicy) -> bool:
    if "claude" not in job.lower():
        return False
    return any(_AGENT.fullmatch(step.program) for step in steps_of(job, cwd, policy.environ))
