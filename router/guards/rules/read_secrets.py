"""block-read-secrets: keep the contents of credential files out of the conversation."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from router.guards.policy import GuardPolicy
from router.guards.programs.arguments import split
from router.guards.programs.containers import command_inside
from router.guards.programs.file_access import SEARCHERS, searched
from router.guards.programs.git import git_command
from router.guards.shell.interpret import steps_of
from router.guards.tool_call import UNKNOWN, Action, ToolCall, locate
from router.system.files import real
from router.system.secret_files import EXAMPLE, is_secret_name

# Secret to this guard alone: a file of such a name can be fit to commit, as a certificate is.
_ALSO_SECRET = re.compile(
    rf"""/(
        \.envrc(?![^/]*\.{EXAMPLE}$)(\.[^/]*)? | \.env(rc)?\* | [^/]+\.pem
      | \.aws/credentials | gh/hosts\.ya?ml | \.ssh(/.*)? | \.claude/channels/.*
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
# Secret by name, but nearly always source: OpenAPI paths, Kubernetes manifests, Helm templates.
_SOURCE = re.compile(r"/(auth|service[-_]account[^/]*|templates/secret)\.ya?ml$", re.IGNORECASE)
_NAMES_ONLY = "--stat --name-only --name-status --numstat --quiet -s -e -t"
_GREP_NAMES_ONLY = "-l -L -c -q --files-with-matches --files-without-match --count --quiet"
_GREP_MATCHING = (
    "-E -F -P -i -v -w -x --extended-regexp --fixed-strings --ignore-case --word-regexp"
)
_DEPENDENCIES = (".git", "node_modules", "site-packages", "vendor", "target")
_MAX_FOLDERS = 2000


def is_secret(path: Path | str) -> bool:
    """Whether an agent must not read the file at this absolute path."""
    path = str(path)
    if _ALSO_SECRET.search(path):
        return True
    if path.lower().endswith("/credentials"):  # also a usual name for a package or a branch
        return os.path.isfile(path)  # noqa: PTH113
    return is_secret_name(path) and not _SOURCE.search(path)


def check(call: ToolCall, steps: Sequence[Action], policy: GuardPolicy) -> str | None:
    for step in steps:
        for path in (*step.reads, *_printed_by_git(step), *_printed_in_container(step)):
            if is_secret(path) or is_secret(real(path)):
                return (
                    f"{path} may hold secrets, which must not enter the conversation. Read an "
                    "example file such as .env.example, or let the program load the file itself."
                )
        if found := _found_by_recursive_grep(step, policy):
            return (
                f"this search would print lines of {found}, which may hold secrets. "
                f"Add `--exclude={Path(found).name}`, or search a narrower folder."
            )
    return None


def _printed_by_git(step: Action) -> list[Path]:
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


def _printed_in_container(step: Action) -> list[Path]:
    command = command_inside(step)
    steps = steps_of(shlex.join(command), Path("/", UNKNOWN), {}) if command else []
    return [path for inner in steps for path in inner.reads]


def _found_by_recursive_grep(step: Action, policy: GuardPolicy) -> str | None:
    """Unlike rg, `grep -r` reads ignored files. Only a search that matches in one is denied."""
    if step.program not in ("grep", "egrep", "fgrep"):
        return None
    arguments = split(step.argv[1:], SEARCHERS["grep"])
    if not arguments.has("-r -R --recursive") or arguments.has(_GREP_NAMES_ONLY):
        return None
    skipped = (*_DEPENDENCIES, *arguments.values("--exclude-dir"))
    secrets = [path for top in step.reads or [step.cwd] for path in _secrets_in(top, skipped)]
    if not secrets:
        return None
    given = arguments.has("-e -f --regexp --file")
    patterns = arguments.values("-e --regexp") if given else arguments.operands[:1]
    options = [
        *(name for name in _GREP_MATCHING.split() if arguments.has(name)),
        *(f"{k}={v}" for k, v in arguments.options if k in ("--include", "--exclude")),
        *(f"--regexp={pattern}" for pattern in patterns),
        *(f"--file={name}" for name in arguments.values("-f --file")),
    ]
    matched = policy.helper_output(step.cwd, step.program, "-l", *options, "--", *secrets)
    return matched.splitlines()[0] if matched else None


def _secrets_in(top: Path, skipped: Sequence[str]) -> Iterator[str]:
    for _, (folder, folders, names) in zip(range(_MAX_FOLDERS), os.walk(top), strict=False):
        folders[:] = [name for name in folders if not any(fnmatch(name, s) for s in skipped)]
        paths = (f"{folder}/{name}" for name in names)
        # Not a pipe, as which some password managers serve `.env`.
        files = filter(os.path.isfile, filter(is_secret, paths))
        yield from (path for path in files if os.access(path, os.R_OK))
