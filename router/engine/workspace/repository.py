"""The repository that a phase runs in, and the questions that we ask git about it."""

import json
import posixpath
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from attrs import evolve, frozen

from receipts.reports.phrases import listed
from receipts.storage.store import write_atomically
from router.config.loader import Config
from router.engine.state import QUEUED, Report
from router.engine.workspace.layout import Layout, digest, safe
from router.errors import FailureKind, ModelbindError, UsageError
from router.gsd.plans import is_planning
from router.system import git as spawn

# No clean-up in the background, which would outlive us and race with the agents' commits.
_SETTINGS = ("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "submodule.recurse=false")
_IDENTITY = {"NAME": "modelbind", "EMAIL": "modelbind@localhost"}
_HANDS_OFF = "agents will work in your checkout, so leave it alone until the run ends"


@frozen
class Tree:
    """A checkout. Paths go in and come out relative to the project inside it."""

    root: Path
    project: Path
    environ: Mapping[str, str]

    def git(self, *args: str, stdin: str = "") -> str:
        try:
            return spawn.git(self._cwd, *_SETTINGS, *args, environ=self.environ, stdin=stdin)
        except ModelbindError as error:
            error.failure.message = error.failure.message.replace(f" {' '.join(_SETTINGS)}", "")
            raise

    def attempt(self, *args: str) -> CompletedProcess[str]:
        return spawn.attempt(self._cwd, *_SETTINGS, *args, environ=self.environ)

    def ask(self, *args: str) -> str | None:
        """The output, or None where git says no."""
        done = self.attempt(*args)
        return None if done.returncode else done.stdout.strip()

    def on_paths(self, *args: str, paths: Iterable[str]) -> None:
        if specs := "".join(f":(literal){path}\0" for path in paths):
            self.git(*args, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=specs)

    def fields(self, *args: str) -> list[str]:
        return self.git(*args).split("\0")[:-1]

    def tip(self, name: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def branch(self) -> str | None:
        name = self.ask("symbolic-ref", "--quiet", "HEAD")
        return name and name.removeprefix("refs/heads/")

    def contains(self, outer: str, inner: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", inner, outer) is not None

    def commit_tree(self, content: str, parents: Iterable[str], message: str) -> str:
        """A new commit, on no branch. Git's own command ignores `commit.gpgSign`."""
        sign = ["-S"] if self.ask("config", "--bool", "commit.gpgSign") == "true" else []
        links = [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]
        return self.git("commit-tree", *sign, *links, content, stdin=message)

    def dirty(self, untracked: str = "all") -> dict[str, str]:
        """Git's two-letter status, by path."""
        flags = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=none", f"-u{untracked}")
        entries = self.fields("--no-optional-locks", "status", *flags)
        return {self.local(entry[3:]): entry[:2] for entry in entries}

    def local(self, path_from_root: str) -> str:
        if self.project == self.root:
            return path_from_root.rstrip("/")
        return posixpath.relpath(self.root / path_from_root, self.project)

    def inner(self, path: str) -> "Tree":
        """A submodule's own checkout."""
        return evolve(self, root=self.project / path, project=self.project / path)

    @property
    def _cwd(self) -> Path:
        return self.project if self.project.is_dir() else self.root


@frozen(kw_only=True)
class Repo:
    layout: Layout
    main: Tree
    """The user's checkout."""
    common: Path
    """The git directory that all worktrees share."""

    @property
    def notes(self) -> Path:
        """Where a run keeps the few facts that git's history cannot."""
        return self.common / "modelbind" / self.layout.key

    @property
    def marker(self) -> str:
        """Carried by every process that any run of this phase starts."""
        return f"phase-{digest(str(self.notes))}"

    def worktree(self, name: str) -> Tree:
        root = self.layout.worktree(name)
        return evolve(self.main, root=root, project=self.layout.project_in(root))

    def branches(self) -> list[str]:
        """This phase's."""
        folder = f"refs/heads/{self.layout.integration.rpartition('/')[0]}/"
        return self.main.git("for-each-ref", "--format=%(refname:lstrip=2)", folder).splitlines()

    def registered_worktrees(self) -> dict[Path, Path]:
        """Git's folder for each, by its root. Asking git would race with one being added."""
        found = {}
        for link in self.common.glob("worktrees/*/gitdir"):
            with suppress(FileNotFoundError):
                target = link.parent / link.read_text(errors="surrogateescape").strip()
                found[target.resolve().parent] = link.parent
        return found

    def note_path(self, name: str) -> Path:
        return self.notes / f"{safe(name)}.json"

    def read_note(self, name: str) -> dict[str, Any] | None:
        try:
            note: dict[str, Any] = json.loads(self.note_path(name).read_bytes())
        except FileNotFoundError:
            return None
        return note

    def write_note(self, name: str, note: Mapping[str, Any]) -> None:
        self.notes.mkdir(parents=True, exist_ok=True)
        write_atomically(self.note_path(name), json.dumps(note))

    def drop_note(self, name: str) -> None:
        self.note_path(name).unlink(missing_ok=True)


def open_repo(config: Config, layout: Layout) -> Repo:
    main = Tree(layout.root, layout.project, config.environ)
    found = main.attempt("rev-parse", "--git-common-dir", "--verify", "HEAD")
    if found.returncode:
        raise UsageError(
            FailureKind.NO_REPOSITORY,
            f"{layout.project} needs a git repository with a commit: {found.stderr.strip()}",
            fix="git init && git add . && git commit -m 'First commit'",
        )
    if main.ask("var", "GIT_COMMITTER_IDENT") is None:  # as on a fresh CI runner
        roles = ("AUTHOR", "COMMITTER")
        identity = {f"GIT_{role}_{key}": v for role in roles for key, v in _IDENTITY.items()}
        main = evolve(main, environ={**identity, **main.environ})
    common = (layout.project / found.stdout.splitlines()[0]).resolve()
    return Repo(layout=layout, main=main, common=common)


def checkout_notices(repo: Repo, report: Report) -> list[str]:
    """What the run means for the user's own edits. Planning files are copied to a worktree."""
    places = {job.in_place for job in report.plans if job.status in QUEUED}
    notices = [_HANDS_OFF] if True in places else []
    dirty = repo.main.dirty("normal") if False in places else {}
    if paths := [path for path in dirty if not is_planning(path)]:
        notices.append(f"the agents will not see your uncommitted changes: {listed(paths)}")
    return notices
