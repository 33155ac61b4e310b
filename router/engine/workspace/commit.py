"""Commit what an agent left uncommitted, and keep files that are not its own out of history."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from attrs import evolve, field, frozen

from receipts.redaction.redact import MASK
from receipts.reports.phrases import listed
from router.errors import FailureKind, ModelbindError
from router.system.files import found_in
from router.system.git import Tree
from router.system.secret_files import is_secret_name

_BY_PRODUCTS = {"node_modules", ".venv", "__pycache__", ".pytest_cache", ".DS_Store", ".pnpm-store"}
_NEVER_COMMITTED = (".env", ".env.local")
_SECRET_TEXT = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[\w+/:-]{8}|_authToken=[^$\s]")
_LOG_NAMES = ("--no-show-signature", "--no-relative", "-c", "--format=", "--name-only", "-z")
_PATHS_AT_ONCE = 500


@frozen
class CommitRules:
    listed: Collection[str]
    """The task's files. One of them is committed even if it looks like a secret."""
    message: str
    hooks: bool
    credentials: Collection[str] = field(repr=False)
    """The run's keys and tokens. No file that holds one is committed, listed or not."""


def commit_leftovers(
    tree: Tree, base: str, rules: CommitRules, is_foreign: Callable[[str], bool] = lambda _: False
) -> list[str]:
    """Commit the changes in `tree`, and take foreign files and secrets out of `base..HEAD`.

    Returns the paths that were withheld: they hold a credential, or look like secrets.
    """
    dirty = tree.dirty()
    if unresolved := [p for p, code in dirty.items() if "U" in code or code in ("AA", "DD")]:
        raise ModelbindError(FailureKind.CONFLICT, f"a merge is unresolved in {listed(unresolved)}")
    own = [path for path in dirty if not is_foreign(path)]
    new = {path for path in own if dirty[path] == "??" and path not in rules.listed}
    own = [path for path in own if not (path in new and by_product_in(tree.project, path))]
    own = [path for path in own if dirty[path] != "??" or not is_repository(tree.project / path)]
    withheld = {path for path in own if _must_withhold(tree, path, dirty[path], rules.listed)}
    withheld |= _holding_credentials(tree, base, own, rules.credentials)
    tree.on_paths("reset", "--quiet", "HEAD", paths=[p for p in withheld if dirty[p] != "??"])
    unstaged = [path for path in own if path not in withheld and dirty[path][1] != " "]
    tree.on_paths("add", "--all", paths=unstaged)
    # `git add -A` is a habit of agents. What it swept in is taken out again, and stays on disk.
    staged = [path for path, code in dirty.items() if code[0] not in " ?"]
    tree.on_paths("reset", "--quiet", "HEAD", paths=filter(is_foreign, staged))
    if dirty:
        _commit(tree, rules, set(own) - withheld)
    committed = _committed_since(tree, base)
    swept = set(filter(is_foreign, committed))
    secrets = secrets_among(tree, _committed_since(tree, base, only_new=True) - swept, rules.listed)
    # The files on disk count too: with LFS or another filter, a commit does not show the content.
    secrets |= _holding_credentials(tree, base, committed - swept, rules.credentials)
    leaked = _leaked(tree, base, [f"{base}..HEAD"], rules.credentials) - swept
    _purge(tree, base, swept | secrets | leaked, _said(tree, base, rules.credentials))
    mended = _commit_mended(tree, rules, leaked - secrets - withheld)
    return sorted(withheld | secrets | (leaked - mended))


def _holding_credentials(
    tree: Tree, base: str, paths: Iterable[str], credentials: Collection[str]
) -> set[str]:
    """The files that hold a credential which `base` does not already show."""
    held = {path: found_in(tree.project / path, credentials) for path in paths}
    private = _private(tree, base, set().union(*held.values()))
    return {path for path, values in held.items() if values & private}


def withheld_for_credentials(
    tree: Tree, base: str, credentials: Collection[str], is_work: Callable[[str], bool]
) -> list[str]:
    """The work, in submodules too, that only a credential in it has kept uncommitted."""
    paths = [*tree.dirty()]
    paths += [f"{at}/{path}" for at in tree.submodules() for path in tree.submodule(at).dirty()]
    work = [path for path in paths if is_work(path) and not by_product_in(tree.project, path)]
    work = [path for path in work if Path(path).name not in _NEVER_COMMITTED]
    return sorted(_holding_credentials(tree, base, work, credentials))


def holds_credentials(
    tree: Tree, base: str, commits: Iterable[str], credentials: Collection[str]
) -> bool:
    """Whether one of these commits does, or one between them and `base`."""
    return bool(_leaked(tree, base, (*commits, "--not", base), credentials))


def _private(tree: Tree, base: str, values: Iterable[str]) -> set[str]:
    """Those that are nowhere in the commit `base`. They go by stdin, since argv is public."""
    search = ("grep", "--quiet", "--fixed-strings", "-f", "-", base, "--", ":/")
    return {value for value in values if tree.try_git(*search, stdin=value).returncode}


def _leaked(tree: Tree, base: str, span: Sequence[str], credentials: Collection[str]) -> set[str]:
    """The paths that hold a credential in any commit of `span`, though a later one may not."""
    if not (credentials and (commits := tree.git("rev-list", *span, "--").split())):
        return set()
    changed = filter(None, tree.fields("log", *_LOG_NAMES, "--no-renames", *span, "--"))
    specs = [f":(top,literal){path}" for path in set(changed)]

    def holding(values: Collection[str]) -> set[str]:
        flags = ("--files-with-matches", "-z", "--full-name", "--no-color", "--fixed-strings")
        found: list[str] = []
        for at in range(0, len(specs) if values else 0, _PATHS_AT_ONCE):
            where = (*commits, "--", *specs[at : at + _PATHS_AT_ONCE])
            done = tree.try_git("grep", *flags, "-f", "-", *where, stdin="\n".join(values))
            if done.returncode not in (0, 1):
                raise ModelbindError(FailureKind.GIT, f"git grep failed: {done.stderr.strip()}")
            found += done.stdout.split("\0")[:-1]
        return {tree.local(name.partition(":")[2]) for name in found}

    return holding(credentials) and holding(_private(tree, base, credentials))


def _said(tree: Tree, base: str, credentials: Collection[str]) -> set[str]:
    """The credentials in the messages of `base..HEAD`."""
    messages = tree.git("log", "--no-show-signature", "--format=%B", f"{base}..HEAD", "--")
    return _private(tree, base, (value for value in credentials if value in messages))


def _commit_mended(tree: Tree, rules: CommitRules, purged: set[str]) -> set[str]:
    """Commit the purged files as they are now, without their credentials, and return them."""
    if mended := purged and purged & tree.dirty().keys():
        tree.on_paths("add", "--all", paths=mended)
        _commit(tree, evolve(rules, hooks=False), mended)  # a hook may be what wrote the credential
    return mended


def secrets_among(tree: Tree, paths: Iterable[str], listed_paths: Collection[str]) -> set[str]:
    """Those that look like secrets. One that the task lists does not count, unless it is `.env`."""
    return {
        path
        for path in paths
        if _is_secret(tree, path)
        and (path not in listed_paths or Path(path).name in _NEVER_COMMITTED)
    }


def _commit(tree: Tree, rules: CommitRules, paths: Collection[str]) -> None:
    if tree.ask("diff", "--cached", "--quiet") is not None:
        return
    command = ("commit", "--quiet", "-m", rules.message, *(() if rules.hooks else ["--no-verify"]))
    done = tree.try_git(*command)
    # A formatting hook fixes the files and fails, once.
    if done.returncode and (fixed := [p for p, c in tree.dirty().items() if c[1] == "M"]):
        tree.on_paths("add", paths=[path for path in fixed if path in paths])
        done = tree.try_git(*command)
    if done.returncode:
        said = (done.stdout + done.stderr).strip()[-2000:]
        raise ModelbindError(
            FailureKind.COMMIT_REFUSED, f"git would not commit the work:\n{said}".strip()
        )


def by_product_in(project: Path, path: str) -> str | None:
    """The dependency folder or cache that the path is, or lies in. Those are not for committing."""
    for part in reversed(Path(path, "_").parents[:-1]):
        is_named = part.name in _BY_PRODUCTS or part.suffix == ".egg-info"
        if is_named or os.path.isfile(project / part / "pyvenv.cfg"):  # noqa: PTH113 (never raises)
            return part.as_posix()
    return None


def is_repository(path: Path) -> bool:
    """Git would store only a pointer to such a folder, and to commits that nobody else has."""
    return not path.is_symlink() and (path / ".git").exists()


def _must_withhold(tree: Tree, path: str, code: str, listed_paths: Collection[str]) -> bool:
    file = tree.project / path
    is_new = code == "??" or "A" in code  # the name of a tracked file has been accepted already
    is_suspect = file.exists() and (is_new or _holds_secret_text(file))
    return is_suspect and bool(secrets_among(tree, [path], listed_paths))


def _is_secret(tree: Tree, path: str) -> bool:
    """Whether the file looks like a secret, by its name or, if it still exists, its content."""
    file = tree.project / path
    if file.is_symlink() or file.is_dir():
        return False
    return is_secret_name(path) or _holds_secret_text(file)


def _holds_secret_text(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as content:
        return bool(_SECRET_TEXT.search(content.read(65536)))


def _committed_since(tree: Tree, base: str, only_new: bool = False) -> set[str]:
    """The paths that any commit changed. A file that was only moved is not new."""
    which = ("--find-renames", "--diff-filter=A") if only_new else ("--no-renames",)
    found = tree.fields("log", *_LOG_NAMES, *which, f"{base}..HEAD", "--")
    return {tree.local(path) for path in found if path}


def added_locally(module: Tree, tip: str, base: str | None) -> set[str]:
    """The files added by a submodule's commits that no remote, tag or `base` holds."""
    known = ("--not", "--remotes", "--tags", *filter(None, [base]))
    flags = ("--ignore-missing", "--find-renames", "--diff-filter=A")
    return set(filter(None, module.fields("log", *_LOG_NAMES, *flags, tip, *known, "--")))


def leaked_locally(
    module: Tree, tip: str, base: str | None, credentials: Collection[str]
) -> set[str]:
    """The files that hold a credential in those same commits of a submodule."""
    span = ("--ignore-missing", tip, "--not", "--remotes", "--tags", *filter(None, [base]))
    return _leaked(module, base or "refs/remotes/origin/HEAD", span, credentials)


def _purge(tree: Tree, base: str, paths: Collection[str], said: Collection[str]) -> None:
    """Rewrite the branch as if `paths` were never touched, and no message held `said`.

    The index must be that of HEAD.

    Removing them in a later commit would not do, since the history would still be pushed.
    The files on disk stay as they are, and so do the commits before the first that has one.
    """
    if not (paths or said):
        return
    lines = tree.git("rev-list", "--reverse", "--topo-order", "--parents", f"{base}..HEAD", "--")
    new: dict[str, str] = {}
    for commit, *parents in map(str.split, lines.splitlines()):
        tree.git("reset", "--quiet", commit, "--", ":/")
        tree.on_paths("reset", "--quiet", base, paths=paths)
        content, onto = tree.git("write-tree"), [new.get(parent, parent) for parent in parents]
        trees = tree.git("rev-parse", *(f"{one}^{{tree}}" for one in (commit, *onto))).split()
        if (content, onto) == (trees[0], parents) and not _says(tree, commit, said):
            new[commit] = commit
        elif [content] == trees[1:]:  # nothing else was in it
            new[commit] = onto[0]
        else:
            new[commit] = _copy_commit(tree, commit, content, onto, said)
    tree.git("update-ref", "HEAD", new[commit], commit)


def _says(tree: Tree, commit: str, values: Collection[str]) -> bool:
    return any(value in tree.git("cat-file", "commit", commit) for value in values)


def _copy_commit(
    tree: Tree, commit: str, content: str, parents: list[str], said: Collection[str]
) -> str:
    flags = ("--no-show-signature", "--no-patch", "--format=%an%x00%ae%x00%aI%x00%B")
    name, email, date, message = tree.git("show", *flags, commit).split("\0")
    for value in said:
        message = message.replace(value, MASK)
    author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
    return evolve(tree, environ={**tree.environ, **author}).commit_tree(content, parents, message)
