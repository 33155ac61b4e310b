"""block-read-secrets: keep the contents of credential files out of the conversation."""

import re
from collections.abc import Sequence
from pathlib import Path

from router.guards.call import Step, ToolCall, locate, real
from router.guards.git import git_command
from router.guards.policy import Policy
from router.guards.shell.files import searched

_SECRET = re.compile(
    r"""/(
        \.env(rc)?(\.[^/]*|\*)? | secrets\.ya?ml | \.?credentials\.json | auth\.json
      | id_(rsa|dsa|ecdsa|ed25519) | [^/]+\.(pem|key|p12|pfx)
      | \.git-credentials | \.netrc | \.pgpass | \.aws/credentials | gh/hosts\.ya?ml
      | \.ssh(/.*)? | \.claude/channels/.*
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
_HARMLESS = re.compile(
    r"""/\.env[^/]*\.(example|sample|template|dist)$
      | /(locales?|i18n|lang|translations|messages)/(.*/)?auth\.json$  # a log-in page's strings
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NAMES_ONLY = "--stat --name-only --name-status --numstat --quiet -s -e -t"


def is_secret(path: Path) -> bool:
    return bool(_SECRET.search(str(path))) and not _HARMLESS.search(str(path))


def check(call: ToolCall, steps: Sequence[Step], policy: Policy) -> str | None:
    for step in steps:
        for path in (*step.reads, *_printed_by_git(step)):
            if is_secret(path) or is_secret(real(path)):
                return (
                    f"{path} may hold secrets, which must not enter the conversation. Read an "
                    "example file such as .env.example, or let the program load the file itself."
                )
    return None


def _printed_by_git(step: Step) -> list[Path]:
    git = git_command(step)
    if not git:
        return []
    names: Sequence[str] = ()
    if git.verb == "grep":
        names = searched("grep", git.words).reads
    elif git.verb in ("show", "diff", "blame", "cat-file"):
        names = () if git.arguments.has(_NAMES_ONLY) else git.arguments.operands
    elif git.verb == "log" and git.arguments.has("-p --patch"):
        names = git.arguments.operands
    excluded = (":!", ":^", ":(exclude")
    return [
        locate(name.rpartition(":")[2], git.directory)  # REVISION:PATH
        for name in names
        if not name.startswith(excluded)
    ]
