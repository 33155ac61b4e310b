"""Move the user's branch and checkout to tested work, and undo a move that was cut short."""

import os
from collections.abc import Iterator

from receipts.reports.phrases import listed
from router.engine.journal import Delivery
from router.engine.workspace.repository import Repo
from router.errors import FailureKind, ModelbindError
from router.system.git import Tree

_FLAGS = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore")


def obstacle(checkout: Tree, commit: str) -> str | None:
    """What of the user's is in the way of moving their checkout to `commit`, if anything."""
    top = checkout.top()
    changes = _changes(top, "HEAD", commit)
    modules = {path: (old, new) for path, old, new in _moved_submodules(top, commit)}
    paths = changes.keys() & top.dirty("no").keys()
    paths |= {
        path
        for path, status in changes.items()
        if status == "A" and os.path.lexists(top.root / path) and not (top.root / path).is_dir()
    }
    if paths := paths - modules.keys():
        return f"it would overwrite your changes to {listed(paths)}"
    for path, (old, new) in modules.items():
        module = top.submodule(path)
        if module.tip("HEAD") != old and not module.contains(new, "HEAD"):
            return f"the submodule {path} has moved, and the work there is at {new[:10]}"
        if found := obstacle(module, new):
            return f"in {path}, {found}"
    return None


def fast_forward(repo: Repo, commit: str) -> None:
    """Call this only if there is no `obstacle`. If git fails, it raises with nothing half done."""
    top = repo.checkout.top()
    for path, _, new in _moved_submodules(top, commit):
        module = top.submodule(path)
        is_ahead = module.contains(new, "HEAD")
        module.git(*(("merge", *_FLAGS) if is_ahead else ("switch", "--quiet", "--detach")), new)
    repo.journal.write(Delivery(start=top.git("rev-parse", "HEAD"), end=commit))
    done = top.try_git("merge", *_FLAGS, commit)
    undo_partial(repo)
    if done.returncode:
        said = [line for line in done.stderr.splitlines() if not line.startswith("hint:")]
        raise ModelbindError(FailureKind.GIT, " ".join(" ".join(said).split()) or "git was killed")


def undo_partial(repo: Repo) -> None:
    """Put back the files that a fast-forward wrote before it failed, as on a full disk.

    One that has since been edited is left alone: it is no longer a piece of either version.
    """
    top, delivery = repo.checkout.top(), repo.journal.read(Delivery)
    if delivery and top.tip("HEAD") == delivery.start:
        changes = _changes(top, delivery.start, delivery.end)
        ours = [path for path in changes if _is_piece(top, path, (delivery.start, delivery.end))]
        for path in ours:  # first, since it makes room
            if not (top.root / path).is_dir():
                (top.root / path).unlink(missing_ok=True)
        top.on_paths("reset", "--quiet", "HEAD", paths=ours)
        top.on_paths("checkout", "--quiet", "HEAD", paths=[p for p in ours if changes[p] != "A"])
    repo.journal.drop(Delivery)


def _is_piece(top: Tree, path: str, commits: tuple[str, str]) -> bool:
    file = top.root / path
    if file.is_symlink() or not file.is_file():
        return not file.is_dir()
    # Read as git's output is, with universal newlines.
    content = file.read_text(encoding="utf-8", errors="surrogateescape")
    versions = (top.try_git("cat-file", "--filters", f"{commit}:{path}") for commit in commits)
    return any(done.stdout.startswith(content) for done in versions if not done.returncode)


def _changes(top: Tree, old: str, new: str) -> dict[str, str]:
    fields = top.fields("diff", "--name-status", "-z", "--no-renames", old, new, "--")
    return dict(zip(fields[1::2], fields[::2], strict=True))


def _moved_submodules(top: Tree, commit: str) -> Iterator[tuple[str, str | None, str]]:
    """Each submodule that is checked out and that `commit` moves, with its two commits."""
    for path in top.submodules():
        old, new = top.submodule_commit(path, "HEAD"), top.submodule_commit(path, commit)
        if new and new != old:
            yield path, old, new
