"""Find git checkouts, and run git in them. No other module starts git."""

import os
import posixpath
import re
import shlex
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from attrs import evolve, field, frozen

from router.errors import FailureKind, ModelbindError, UnavailableError
from router.system.files import real, small_text

# Set by git for its hooks and aliases. Inherited, they point every command at another repository.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
)
_IDENTITY = {"NAME": "modelbind", "EMAIL": "modelbind@localhost"}
# No clean-up in the background, which would outlive us and race with the agents' commits.
_TREE_SETTINGS = (
    "-c",
    "gc.auto=0",
    "-c",
    "maintenance.auto=false",
    "-c",
    "submodule.recurse=false",
)
# Keys that describe one repository's own files, or name a file whose keys are listed anyway.
_NOT_PORTABLE = re.compile(
    r"core\.(repositoryformatversion|bare|worktree)$|(extensions|include|includeif)\."
)


@frozen
class Checkout:
    """A checkout as its `.git` describes it. Reading that starts no process."""

    root: Path
    git_dir: Path

    def head(self) -> str | None:
        """The branch; "" when HEAD is detached, and None when the file does not tell."""
        try:
            head = (self.git_dir / "HEAD").read_text(errors="replace").strip()
        except OSError:
            return None
        if head == "ref: refs/heads/.invalid":  # a reftable repository keeps HEAD elsewhere
            return None
        if head.startswith("ref:"):
            return head.removeprefix("ref:").strip().removeprefix("refs/heads/")
        return "" if len(head) in (40, 64) else None

    def made_after(self, moment: float) -> bool:
        """Whether the repository is newer than `moment`. Git writes `description` only once."""
        try:
            return (self.git_dir / "description").stat().st_mtime > moment
        except OSError:
            return False


def find_checkout(path: Path) -> Checkout | None:
    """The innermost checkout that holds `path`."""
    for folder in chain([path], path.parents):
        # os.path, because Path raises on a name that is too long or a folder that is closed.
        if not os.path.exists(f"{folder}/.git"):  # noqa: PTH110
            continue
        marker = folder / ".git"
        if os.path.isfile(marker):  # noqa: PTH113
            target = marker.read_text(errors="replace").removeprefix("gitdir:").strip()
            return Checkout(folder, real(folder / target))
        if os.path.isdir(marker / "objects"):  # noqa: PTH112
            return Checkout(folder, marker)
    return None


def git_dirs(root: Path) -> tuple[Path, ...]:
    """The checkout's own git folder and then, for a linked worktree, the one that it shares."""
    checkout = find_checkout(root)
    if not checkout or checkout.root != root:
        return ()
    return checkout.git_dir, *filter(None, [_common_dir(checkout)])


def fallback_identity(cwd: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables without which no commit could be made, as on a fresh CI runner."""
    with suppress(ModelbindError):
        if try_git(cwd, "var", "GIT_COMMITTER_IDENT", environ=environ).returncode:
            roles = ("AUTHOR", "COMMITTER")
            names = {f"GIT_{role}_{key}": v for role in roles for key, v in _IDENTITY.items()}
            return {name: value for name, value in names.items() if name not in environ}
    return {}


def checkout_root(path: Path) -> Path:
    """The top of the checkout that holds `path`, or else `path` itself."""
    checkout = find_checkout(path)
    return checkout.root if checkout else path


def submodule_paths(root: Path) -> list[str]:
    return re.findall(r'(?m)^\s*path\s*=\s*"?(.+?)"?\s*$', small_text(root / ".gitmodules"))


def main_checkout(cwd: Path) -> Path:
    """The root of the checkout that `cwd` is in, or that its worktree was made from."""
    if not (checkout := find_checkout(cwd)):
        return cwd
    common = _common_dir(checkout)
    return common.parent if common and common.name == ".git" else checkout.root


def _common_dir(checkout: Checkout) -> Path | None:
    """The git directory that a linked worktree shares with its main checkout."""
    try:
        return (checkout.git_dir / (checkout.git_dir / "commondir").read_text().strip()).resolve()
    except FileNotFoundError:
        return None


def without_repository(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name not in REPOSITORY_VARIABLES}


def try_git(
    cwd: Path,
    *args: str,
    environ: Mapping[str, str],
    stdin: str = "",
    timeout: float | None = None,
    prefix: Sequence[str] = (),
) -> subprocess.CompletedProcess[str]:
    """Run git, which may fail."""
    try:
        return subprocess.run(
            [*prefix, "git", "-C", cwd, *args],
            env=without_repository(environ),
            input=stdin,
            timeout=timeout,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            # Ctrl-C reaches the terminal's whole group, and must not cut a git command short.
            start_new_session=True,
        )
    except FileNotFoundError:
        raise UnavailableError(
            FailureKind.MISSING_GIT, "git is not on PATH", fix="install git"
        ) from None


def git(cwd: Path, *args: str, environ: Mapping[str, str], stdin: str = "") -> str:
    """Run git, which must succeed, and return its output without the final newline."""
    return _output_of(try_git(cwd, *args, environ=environ, stdin=stdin), args)


def _output_of(done: subprocess.CompletedProcess[str], args: Sequence[str]) -> str:
    """What `git ARGS` printed. Raises if it failed."""
    if done.returncode:
        said = (done.stderr or done.stdout).strip()
        raise ModelbindError(FailureKind.GIT, f"git {' '.join(args)} failed: {said}")
    return done.stdout.removesuffix("\n")


def head(cwd: Path, environ: Mapping[str, str]) -> str | None:
    """The current commit; None outside a repository, before its first commit, or without git."""
    try:
        return git(cwd, "rev-parse", "--verify", "--quiet", "HEAD", environ=environ)
    except ModelbindError:
        return None


@frozen
class Tree:
    """Runs git in one checkout. Paths go in and come out relative to the project inside it."""

    root: Path
    project: Path
    environ: Mapping[str, str] = field(repr=False)
    prefix: tuple[str, ...] = field(default=(), repr=False)
    """Goes before each git command, to confine it and the hooks and filters that it runs."""

    def try_git(self, *args: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        cwd = self.project if self.project.is_dir() else self.root
        return try_git(
            cwd, *_TREE_SETTINGS, *args, environ=self.environ, stdin=stdin, prefix=self.prefix
        )

    def git(self, *args: str, stdin: str = "") -> str:
        return _output_of(self.try_git(*args, stdin=stdin), args)

    def ask(self, *args: str) -> str | None:
        """The output, or None if git fails."""
        done = self.try_git(*args)
        return None if done.returncode else done.stdout.strip()

    def on_paths(self, *args: str, paths: Iterable[str]) -> None:
        """Run git on any number of paths, taken literally. With none, it is not run."""
        if specs := "".join(f":(literal){path}\0" for path in paths):
            self.git(*args, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=specs)

    def fields(self, *args: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return self.git(*args).split("\0")[:-1]

    def tip(self, name: str) -> str | None:
        """The commit that `name` stands for, if there is one."""
        return self.ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def branch(self) -> str | None:
        name = self.ask("symbolic-ref", "--quiet", "HEAD")
        return name and name.removeprefix("refs/heads/")

    def update_refs(self, commands: Iterable[str]) -> None:
        """Carry out all of these lines of `git update-ref --stdin`, or none."""
        if lines := "".join(f"{command}\n" for command in commands):
            self.git("update-ref", "--stdin", stdin=lines)

    def own_config(self) -> str:
        """A config file that gives another repository this one's settings.

        That includes global ones that hold only here, by `includeIf`.
        """
        everywhere, lines = self._config("--git-dir", os.devnull), []
        for key, values in self._config().items():
            shared = everywhere.get(key, [])
            own = values[len(shared) :] if values[: len(shared)] == shared else values
            if not _NOT_PORTABLE.match(key):
                lines += [config_entry(key, value) for value in own]
        return "".join(lines)

    def _config(self, *options: str) -> dict[str, list[str]]:
        """The values of each key in git's config files, in order."""
        fields = self.fields(*options, "config", "--list", "--show-scope", "-z")
        found: dict[str, list[str]] = {}
        for scope, entry in zip(fields[::2], fields[1::2], strict=True):
            key, has_value, value = entry.partition("\n")
            if scope != "command":
                found.setdefault(key, []).append(value if has_value else "true")
        return found

    def contains(self, outer: str, inner: str) -> bool:
        """Whether the commit `inner` is in the history of `outer`."""
        return self.ask("merge-base", "--is-ancestor", inner, outer) is not None

    def commit_tree(self, content: str, parents: Iterable[str], message: str) -> str:
        """Make a commit on no branch. Git's own command would ignore `commit.gpgSign`."""
        sign = ["-S"] if self.ask("config", "--bool", "commit.gpgSign") == "true" else []
        links = [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]
        return self.git("commit-tree", *sign, *links, content, stdin=message)

    def dirty(self, untracked: str = "all") -> dict[str, str]:
        """Git's two-letter status of each changed path."""
        flags = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=none", f"-u{untracked}")
        entries = self.fields("--no-optional-locks", "status", *flags)
        return {self.local(entry[3:]): entry[:2] for entry in entries}

    def changed(self, old: str, new: str) -> list[str]:
        """The paths that differ between two commits."""
        found = self.fields("diff", "--name-only", "-z", "--no-renames", old, new, "--")
        return list(map(self.local, found))

    def fetch_from(self, other: "Tree", commit: str) -> None:
        """Copy a commit's objects here. No ref is changed, and `other` stays confined."""
        self.git(
            *("-c", "protocol.file.allow=always", "-c", "protocol.version=2"),
            *("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"),
            f"--upload-pack={shlex.join([*other.prefix, 'git', 'upload-pack'])}",
            *(str(other.root / ".git"), commit),
        )

    def local(self, path_from_root: str) -> str:
        """The same path, relative to the project."""
        if self.project == self.root:
            return path_from_root.rstrip("/")
        return posixpath.relpath(self.root / path_from_root, self.project)

    def top(self) -> "Tree":
        """The same checkout, with paths relative to its root."""
        return evolve(self, project=self.root)

    def submodules(self) -> list[str]:
        """The submodules that are checked out."""
        paths = map(self.local, submodule_paths(self.root))
        return [path for path in paths if (self.project / path / ".git").exists()]

    def submodule(self, path: str) -> "Tree":
        return evolve(self, root=self.project / path, project=self.project / path)

    def submodule_commit(self, path: str, at: str) -> str | None:
        """The submodule's commit that the commit `at` records."""
        return self.ask("rev-parse", "--verify", f"{at}:./{path}")


def config_entry(key: str, value: str) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("\n", "\\n") + '"'

    section, _, rest = key.partition(".")
    subsection, has_subsection, name = rest.rpartition(".")
    heading = f"{section} {quoted(subsection)}" if has_subsection else section
    return f"[{heading}]\n\t{name} = {quoted(value)}\n"
