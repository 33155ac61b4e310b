"""block-read-secrets: keep the contents of credential files out of the conversation."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from router.guards.policy import GuardPolicy
from router.guards.programs.arguments import split
from router.guards.programs.file_access import SEARCHERS, files_searched, prints_no_content
from router.guards.programs.git import git_command
from router.guards.programs.wrappers import container_command
from router.guards.shell.interpret import interpret_script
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


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    for action in (it for it in actions if it.shown):
        for path in (*action.reads, *_printed_by_git(action), *_printed_in_container(action)):
            if is_secret(path) or is_secret(real(path)):
                return (
                    f"{path} may hold secrets, which must not enter the conversation. Read an "
                    "example file such as .env.example, or let the program load the file itself."
                )
        if found := _found_by_recursive_grep(action, policy):
            return (
                f"this search would print lines of {found}, which may hold secrets. "
                f"Add `--exclude={Path(found).name}`, or search a narrower folder."
            )
    return None


def _printed_by_git(action: Action) -> list[Path]:
    git = git_command(action)
    if not git:
        return []
    names: Sequence[str] = ()
    if git.verb == "grep" and not prints_no_content(("grep", *git.words)):
        names = files_searched("grep", git.words).reads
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


def _printed_in_container(action: Action) -> list[Path]:
    command = container_command(action)
    actions = interpret_script(shlex.join(command), Path("/", UNKNOWN), {}) if command else []
    return [path for inner in actions if inner.shown for path in inner.reads]


def _found_by_recursive_grep(action: Action, policy: GuardPolicy) -> str | None:
    """The first secret file in which a `grep -r` would match. Unlike rg, it reads ignored files."""
    if action.program not in ("grep", "egrep", "fgrep"):
        return None
    arguments = split(action.argv[1:], SEARCHERS["grep"])
    if not arguments.has("-r -R --recursive"):
        return None
    skipped = (*_DEPENDENCIES, *arguments.values("--exclude-dir"))
    secrets = [path for top in action.reads or [action.cwd] for path in _secrets_in(top, skipped)]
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
    matched = policy.helper_output(action.cwd, action.program, "-l", *options, "--", *secrets)
    return matched.splitlines()[0] if matched else None


def _secrets_in(top: Path, skipped: Sequence[str]) -> Iterator[str]:
    for _, (folder, folders, names) in zip(range(_MAX_FOLDERS), os.walk(top), strict=False):
        folders[:] = [name for name in folders if not any(fnmatch(name, s) for s in skipped)]
        paths = (f"{folder}/{name}" for name in names)
        # Regular files only: some password managers serve `.env` as a named pipe.
        files = filter(os.path.isfile, filter(is_secret, paths))
        yield from (path for path in files if os.access(path, os.R_OK))
