"""The files that a workspace needs from the user's checkout, and that git does not hold."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from router.engine.workspace.packages import DEPENDENCY_FOLDERS
from router.errors import FailureKind, ModelbindError
from router.lanes.prompt import RULE_FILES
from router.system.files import copy, is_huge
from router.system.git import Tree, git_dirs, main_checkout

_NEVER_COPIED = DEPENDENCY_FOLDERS | {".modelbind"}
_ENV_FILES = (".env", ".env.local", ".env.test*")
_HOOK_SETTINGS = re.compile(
    r"\.pre-commit-config\.ya?ml|\.?lefthook(-local)?(\.(ya?ml|toml|json))?"
)
# What git, Git LFS and modelbind keep in `.git`.
_NOT_A_KEY = re.compile(
    r"[A-Z_]+|.*\.lock|(config|index|sharedindex|gc|rebase|fsmonitor)\b.*|branches|description"
    r"|hooks|info|logs|lost-found|modules|objects|packed-refs|refs|reftable|remotes|rr-cache"
    r"|sequencer|shallow|worktrees|commondir|gitdir|locked|lfs|modelbind|venv"
)
_MOST_KEY_FILES = 100
_CLAUDE_SETTINGS = ".claude/settings.local.json"


def provide_files(checkout: Tree, tree: Tree) -> list[str]:
    """Copy into a new clone the files that it needs and git does not hold. Returns them."""
    theirs = checkout.project
    # The project's rules and hooks hold whether or not they are committed.
    rules = [name for name in RULE_FILES if (theirs / name).is_file()]
    rules += _untracked_hooks(checkout) + _hook_settings(checkout)
    copied = provided_settings(checkout)
    copied += [path for path in rules if not os.path.lexists(tree.project / path)]
    copied = list(dict.fromkeys(copied))
    for path in copied:
        copy(theirs / path, tree.project / path)
    return copied


def provide_claude_settings(checkout: Tree, tree: Tree) -> list[str]:
    """Claude Code looks for these in the main checkout, to which a clone does not lead."""
    source, path = main_checkout(checkout.root) / _CLAUDE_SETTINGS, _CLAUDE_SETTINGS
    if not source.is_file() or tree.top().git("ls-files", "--", path):
        return []
    copy(source, tree.root / path)
    return [tree.local(path)]


def provide_filter_keys(checkout: Tree, git_dir: Path) -> None:
    """Copy what other programs keep in the user's `.git`, if a filter such as git-crypt is set."""
    filters = checkout.ask("config", "--name-only", "--get-regexp", r"^filter\.") or ""
    if all(name.startswith("filter.lfs.") for name in filters.splitlines()):
        return
    for entry in (entry for folder in git_dirs(checkout.root) for entry in folder.iterdir()):
        # Never over what is there: an agent may have put a link in its place.
        is_wanted = not (_NOT_A_KEY.fullmatch(entry.name) or os.path.lexists(git_dir / entry.name))
        if is_wanted and _is_small(entry):
            copy(entry, git_dir / entry.name)


@contextmanager
def explaining_filters() -> Iterator[None]:
    """Name the cure if a checkout fails in a git filter."""
    try:
        yield
    except ModelbindError as error:
        if not (failed := re.search(r"smudge filter (\S+) failed", error.failure.message)):
            raise
        raise ModelbindError(
            FailureKind.SETUP,
            f"the git filter {failed[1]} does not work in a fresh clone: {error.failure.message}",
            fix=f"give `filter.{failed[1]}` absolute paths to its program and key in your git "
            "config, or set `workflow.use_worktrees` to false",
        ) from None


def _is_small(entry: Path) -> bool:
    inside = [entry, *islice(entry.rglob("*"), _MOST_KEY_FILES)]
    is_plain = all(path.is_dir() or (path.is_file() and not is_huge(path)) for path in inside)
    return is_plain and len(inside) <= _MOST_KEY_FILES


def _hook_settings(checkout: Tree) -> list[str]:
    """Those of pre-commit and lefthook, whose installed hooks fail or differ without them."""
    names = sorted(filter(_HOOK_SETTINGS.fullmatch, os.listdir(checkout.root)))  # noqa: PTH208
    found = checkout.top().fields("ls-files", "-z", "--others", "--", *names) if names else []
    return list(map(checkout.local, found))


def _untracked_hooks(checkout: Tree) -> list[str]:
    """Such as Husky's `.husky/_`, where `core.hooksPath` names a folder of the checkout."""
    top = checkout.top()
    folder = top.ask("config", "--type=path", "core.hooksPath")
    if not folder or folder.startswith(("/", "..")):
        return []
    return list(map(checkout.local, top.fields("ls-files", "-z", "--others", "--", folder)))


def _included_files(checkout: Tree) -> list[str]:
    """The files that `.worktreeinclude` names and git ignores."""
    found = []
    for folder in dict.fromkeys((checkout.root, checkout.project)):
        if (folder / ".worktreeinclude").is_file():
            flags = ("-z", "--others", "--ignored", "--exclude-per-directory=.worktreeinclude")
            found += checkout.top().fields("ls-files", *flags, "--", str(folder))
    named = {checkout.local(path) for path in found if _NEVER_COPIED.isdisjoint(path.split("/"))}
    return sorted(named - checkout.dirty().keys()) if named else []


def _env_files(checkout: Tree) -> list[str]:
    """The ignored ones in the project, in its submodules, and in the folders above it."""
    top, here = checkout.top(), checkout.project
    # With `--ignored`, git would search every ignored folder. So these names alone are un-ignored.
    rules = [rule for name in _ENV_FILES for rule in (f"!{name}", f"{name}/")]
    flags = [f"--exclude={rule}" for rule in (*rules, *_NEVER_COPIED)]
    names = (f":(glob)**/{name}" for name in _ENV_FILES)
    found = top.fields("ls-files", "-z", "--others", "--exclude-standard", *flags, "--", *names)
    asked = "".join(
        f"./{path}\0"
        for path in found
        if (file := top.root / path).is_file()
        and (file.is_relative_to(here) or here.is_relative_to(file.parent))
    )
    ignored = top.try_git("check-ignore", "-z", "--stdin", stdin=asked).stdout if asked else ""
    return [checkout.local(path.removeprefix("./")) for path in ignored.split("\0")[:-1]] + [
        f"{module}/{path}"
        for module in checkout.submodules()
        for path in _env_files(checkout.submodule(module))
    ]


def provided_settings(checkout: Tree) -> list[str]:
    """The ignored files that every workspace gets. The preview names them."""
    return sorted({*_env_files(checkout), *_included_files(checkout)})
