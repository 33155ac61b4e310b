"""A private clone of the user's repository, which borrows its objects and shares nothing else.

It gets copies of the user's config, hooks and refs. Only commits that modelbind fetches go back.
"""

import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from itertools import starmap
from pathlib import Path

from attrs import evolve, frozen

from receipts.storage.store import write_atomically
from router.engine.workspace import python_environment
from router.engine.workspace.layout import BRANCHES, safe_name
from router.engine.workspace.provided import explaining_filters, provide_files, provide_filter_keys
from router.engine.workspace.repository import Repo
from router.system.files import copy, real
from router.system.git import Tree, config_entry, submodule_paths

_USERS_CONFIG = "config.user"
# What `git init`, `git submodule` and modelbind put in a clone's config.
_OWN_SETTING = re.compile(
    r"(core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode"
    r"|symlinks|worktree)|extensions\.(objectformat|refstorage)|submodule\..+\.(url|active)"
    rf"|remote\.origin\.(url|fetch))\n.*|include\.path\n{re.escape(_USERS_CONFIG)}"
)
_COPIED_FILES = ("info/exclude", "info/attributes", "info/sparse-checkout", "shallow")
_BRANCH_FOLDERS = ("refs/heads/", "refs/remotes/")

Refs = Mapping[str, str]
"""Object ids, by the full names of refs."""


@frozen
class Clone:
    repo: Repo
    name: str

    @property
    def root(self) -> Path:
        return self.repo.layout.worktree(self.name)

    @property
    def project(self) -> Path:
        return self.repo.layout.project_in(self.root)

    @property
    def with_nested(self) -> list["Clone"]:
        """This one, and then the clones of the nested repositories, which lie inside it."""
        return [self, *(Clone(repo, self.name) for repo in self.repo.nested.values())]

    @property
    def git_dir(self) -> Path:
        return self.root / ".git"

    @property
    def branch(self) -> str:
        return self.repo.layout.branch(self.name)

    @property
    def synced(self) -> str:
        """A ref of the user's repository: where the branch was when it was the same in both."""
        return f"{self.repo.layout.refs}/synced/{safe_name(self.name)}"

    @property
    def _pin(self) -> str:
        """A ref of the user's repository. It marks the clone as ours, and holds what it borrows."""
        return f"{self.repo.layout.refs}/borrowed/{safe_name(self.name)}"

    @property
    def tree(self) -> Tree:
        """Runs git confined, since an agent can put programs in the clone's config and hooks."""
        checkout = self.repo.checkout
        # If `.git` is damaged, git must neither find a repository above nor write to another.
        environ = {**self.activated(checkout.environ)}
        environ["GIT_CEILING_DIRECTORIES"] = str(self.root.parent)
        tree = Tree(self.root, self.project, environ)
        return self.repo.confined(tree, read_only=not self._is_whole())

    def activated(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        """`environ` with the clone's own Python environment in place of the user's."""
        return python_environment.activated(environ, self.repo.layout, self.root)

    def exists(self) -> bool:
        return self._is_whole() and self.repo.checkout.tip(self._pin) is not None

    def _is_whole(self) -> bool:
        leads_elsewhere = self.git_dir.is_symlink() or (self.git_dir / "commondir").exists()
        return (self.git_dir / "objects").is_dir() and not leads_elsewhere

    def make(self, commit: str, *, on_branch: bool) -> list[str]:
        """Make the clone anew, and return the uncommitted files that were copied into it."""
        self.remove()
        self.make_git_dir()
        tree = self.tree
        where = ("--no-track", "-B", self.branch) if on_branch else ("--detach",)
        with explaining_filters():
            tree.git("checkout", "--quiet", "--force", *where, commit)
        tree.project.mkdir(parents=True, exist_ok=True)
        update_submodules(self.repo.checkout, tree)
        return provide_files(self.repo.checkout, tree)

    def make_git_dir(self) -> None:
        checkout, refs = self.repo.checkout, self._borrow_refs()
        algorithm = "sha1" if len(checkout.git("rev-parse", "HEAD")) == 40 else "sha256"
        flags = ("--quiet", "--template=", f"--object-format={algorithm}")
        plain = evolve(checkout, environ={**checkout.environ, "GIT_DEFAULT_REF_FORMAT": "files"})
        plain.git("init", *flags, f"--initial-branch={self.branch}", str(self.root))
        with (self.git_dir / "config").open("a") as config:
            config.write(f"[include]\n\tpath = {_USERS_CONFIG}\n")
        # One file, where git's commands would write one for each of what may be thousands of tags.
        self._write("packed-refs", "".join(f"{oid} {name}\n" for name, oid in refs.items()))
        for link in self.repo.git_dir.glob("refs/remotes/*/HEAD"):
            copy(link, self.git_dir / link.relative_to(self.repo.git_dir))
        self._copy_settings()

    def refresh(self) -> None:
        """Bring the copies of the user's settings and refs up to date."""
        self._drop_agents_settings()
        self._copy_settings()
        tree, theirs = self.tree, self._borrow_refs()
        ours = _refs(tree)
        own = self._own_commits(oid for name, oid in ours.items() if name.startswith("refs/heads/"))
        spared = {f"refs/heads/{self.branch}", f"refs/heads/{tree.branch()}"}
        spared |= {name for name, oid in ours.items() if oid in own}
        gone = (name for name in ours.keys() - theirs - spared if name.startswith(_BRANCH_FOLDERS))
        moved = (name for name in theirs.keys() - spared if theirs[name] != ours.get(name))
        # In two steps, since `a` may have made way for `a/b`.
        tree.update_refs(f"delete {name}" for name in gone)
        tree.update_refs(f"update {name} {theirs[name]}" for name in moved)

    def hand_over(self, commit: str) -> None:
        """Copy a commit's objects to the user's repository. No ref there is changed."""
        stored = self.repo.git_dir / "lfs/objects"
        for file in self.git_dir.glob("lfs/objects/*/*/*"):
            target = stored.joinpath(*file.parts[-3:])
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, partial := target.with_suffix(f".{safe_name(self.name)}"))
                partial.replace(target)
        self.repo.checkout.fetch_from(self.tree, commit)

    def hand_over_head(self) -> str:
        self.hand_over(head := self.tree.git("rev-parse", "HEAD"))
        return head

    def other_refs(self) -> Refs:
        """The stashes, branches and tags that only the clone has, under the refs for them."""
        if not self.exists():
            return {}
        tree, checkout = self.tree, self.repo.checkout
        tips = tree.ask("rev-list", "--no-walk", "--ignore-missing", "--branches", "HEAD", "--")
        stashes = tree.ask("rev-list", "--walk-reflogs", "refs/stash", "--")
        commits = self._own_commits(f"{tips or ''} {stashes or ''}".split())
        found, users = {commit[:8]: commit for commit in commits}, _refs(checkout)
        for name, oid in _refs(tree).items():
            is_new_tag = name.startswith("refs/tags/") and name not in users
            if is_new_tag and tree.tip(name):  # else the user deleted it, and gc has run
                found[f"{oid[:8]}-{safe_name(name.removeprefix('refs/tags/'))}"] = oid
        return {
            f"refs/{BRANCHES}kept-{safe_name(self.name)}-{name}": oid for name, oid in found.items()
        }

    def keep(self, kept: Refs) -> None:
        for oid in kept.values():
            self.hand_over(oid)
        self.repo.checkout.update_refs(f"update {name} {oid}" for name, oid in kept.items())

    def remove(self) -> None:
        is_ours = self.repo.checkout.tip(self._pin) is not None
        if not is_ours and any(self.root.glob("*")):  # an earlier repository at this path made it
            self.move_aside()
        if self.root.exists():
            # Renamed first, so that a kill leaves no part of it to pass for an agent's deletions.
            self.root.rename(f"{self.root}~{time.time_ns()}")
        for trash in self.root.parent.glob(f"{self.root.name}~*"):
            shutil.rmtree(trash, ignore_errors=True)
        if is_ours:
            self.repo.checkout.update_refs(f"delete {name}" for name in (self.synced, self._pin))

    def move_aside(self) -> Path:
        """For a clone whose files may be nowhere else."""
        folder = self.repo.layout.kept_for(self.name, time.time())
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.root.rename(folder)

    def _own_commits(self, commits: Iterable[str]) -> set[str]:
        """Those that the user's repository lacks."""
        asked = set(commits)
        # `--missing` keeps a partial clone from asking its remote for them.
        flags = ("--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin")
        known = self.repo.checkout.git("rev-list", *flags, stdin="".join(f"{c}\n" for c in asked))
        return asked - set(known.split())

    def _borrow_refs(self) -> Refs:
        """The user's refs but for tasks' branches. A commit pins them against the user's `gc`."""
        checkout, layout = self.repo.checkout, self.repo.layout
        refs = {
            name: oid
            for name, oid in _refs(checkout).items()
            if not name.startswith(f"refs/heads/{BRANCHES}")
            or name == f"refs/heads/{layout.integration}"
        }
        tips = [oid for name, oid in refs.items() if name.startswith(_BRANCH_FOLDERS)]
        who = f"modelbind <modelbind@localhost> {int(time.time())} +0000"
        # Not `commit-tree`, whose arguments could not hold every branch of a large repository.
        lines = (
            f"tree {checkout.git('mktree')}",
            *(f"parent {oid}" for oid in dict.fromkeys([checkout.tip(self._pin), *tips]) if oid),
            f"author {who}\ncommitter {who}\n\nHold the commits that {self.name} borrows\n",
        )
        pin = checkout.git("hash-object", "-w", "-t", "commit", "--stdin", stdin="\n".join(lines))
        checkout.git("update-ref", self._pin, pin)
        return refs

    def _drop_agents_settings(self) -> None:
        """They could name programs, which the user's own git would run here unconfined."""
        tree = self.tree
        for head in (self.git_dir / "HEAD", *self.git_dir.glob("modules/**/HEAD")):
            if (config := head.with_name("config")).is_file() and real(
                config.parent
            ) == config.parent:
                entries = tree.fields("config", "--file", str(config), "--list", "-z")
                kept = (it.partition("\n")[::2] for it in entries if _OWN_SETTING.fullmatch(it))
                write_atomically(config, os.fsencode("".join(starmap(config_entry, kept))))
                shutil.rmtree(head.with_name("hooks"), ignore_errors=True)

    def _copy_settings(self) -> None:
        repo = self.repo
        self._write("objects/info/alternates", f"{repo.git_dir / 'objects'}\n")
        self._write(_USERS_CONFIG, repo.checkout.own_config())
        (self.git_dir / _USERS_CONFIG).chmod(0o600)  # it may hold a token
        flags = (word for name in _COPIED_FILES for word in ("--git-path", name))
        sources = repo.checkout.git("rev-parse", *flags).split("\n")
        for name, source in zip(_COPIED_FILES, sources, strict=True):
            (self.git_dir / name).unlink(missing_ok=True)
            copy(repo.checkout.project / source, self.git_dir / name)
        hooks = self.git_dir / "hooks"
        shutil.rmtree(hooks, ignore_errors=True)
        hooks.mkdir()
        for hook in (repo.git_dir / "hooks").glob("*"):
            if hook.is_symlink():  # it may look for other files beside its target
                (hooks / hook.name).symlink_to(real(hook))
            elif hook.suffix != ".sample":
                copy(hook, hooks / hook.name)
        provide_filter_keys(repo.checkout, self.git_dir)
        if not repo.layout.inside:
            python_environment.make(repo.checkout.environ, repo.checkout.root, self.root)

    def _write(self, name: str, text: str) -> None:
        write_atomically(self.git_dir / name, os.fsencode(text))


def clones_of(repo: Repo) -> list[Clone]:
    """Those that this source has on disk."""
    found = (Clone(repo, folder.name) for folder in sorted(repo.layout.worktrees.glob("*")))
    return [clone for clone in found if clone.exists()]


def forget_deleted_clones(repo: Repo) -> None:
    """Drop the refs of clones whose folders the user has deleted."""
    names = repo.checkout.git("for-each-ref", "--format=%(refname)", repo.layout.refs).split()
    gone = (name for name in names if not (repo.layout.worktrees / Path(name).name).exists())
    repo.checkout.update_refs(f"delete {name}" for name in gone)


def update_submodules(source: Tree, tree: Tree) -> None:
    """Check out a clone's submodules from the user's own copies, which hold unpushed commits."""
    source, tree = source.top(), tree.top()
    if not submodule_paths(tree.root):
        return
    found = tree.fields("config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$")
    for key, path in (entry.split("\n", 1) for entry in found):
        users, module = source.submodule(path), tree.submodule(path)
        if not ((users.root / ".git").exists() and (commit := tree.ask("rev-parse", f":{path}"))):
            continue
        if not (is_new := not (module.root / ".git").exists()) and not module.tip(commit):
            module.fetch_from(users, commit)
        url = f"{key.removesuffix('.path')}.url={users.root}"
        flags = ("--init", "--checkout", "--no-fetch")
        local = ("-c", url, "-c", "protocol.file.allow=always")
        tree.git(*local, "submodule", "--quiet", "update", *flags, "--", path)
        if is_new and (upstream := users.ask("config", "remote.origin.url")):
            module.git("config", "remote.origin.url", upstream)  # so that an agent can fetch
        update_submodules(users, module)


def _refs(tree: Tree) -> Refs:
    """The branches and tags, without those that only point to another."""
    form = "--format=%(refname) %(objectname) %(symref)"
    rows = tree.git("for-each-ref", form, *_BRANCH_FOLDERS, "refs/tags/").split("\n")
    fields = (row.split(" ") for row in rows if row)
    return {name: oid for name, oid, target in fields if not target}
