"""Merge a commit into a checkout."""

from receipts.reports.phrases import listed
from receipts.storage.store import write_atomically
from router.engine.source import Documents
from router.engine.workspace.line_merge import merge_lines
from router.errors import FailureKind, ModelbindError
from router.system.git import Tree


def merge_into(tree: Tree, commit: str, documents: Documents) -> None:
    """Merge `commit` into the HEAD of `tree`. A conflict raises, and is left in the checkout.

    In the documents that tasks share, both sides' changes are kept.
    """
    flags = ("--quiet", "--ff", "--no-edit", "--no-verify", "--no-autostash")
    done = tree.try_git("merge", *flags, commit)
    if not done.returncode:
        return
    conflicts = tree.fields("diff", "--name-only", "-z", "--no-relative", "--diff-filter=U")
    if not conflicts:
        raise ModelbindError(
            FailureKind.GIT, f"git merge failed: {(done.stderr or done.stdout).strip()}"
        )
    left = [
        path
        for path in conflicts
        if not (documents.is_shared(tree.local(path)) and _keep_both(tree.top(), path))
    ]
    if left:
        raise ModelbindError(
            FailureKind.CONFLICT, f"it conflicts with merged work in {listed(left)}"
        )
    tree.git("commit", "--quiet", "--no-edit", "--no-verify", "--cleanup=strip")


def _keep_both(top: Tree, path: str) -> bool:
    """Resolve a file's conflict. False if one side deleted the file, or it is a link."""
    if (top.root / path).is_symlink():
        return False
    # Through files, so that filters apply and line ends survive. A missing stage is a dot.
    names = top.git("checkout-index", "--stage=all", "-z", "--", path).partition("\t")[0].split()
    stages = [None if name == "." else (top.root / name).read_bytes() for name in names]
    for name in set(names) - {"."}:
        (top.root / name).unlink()
    original, ours, theirs = stages
    if ours is None or theirs is None:
        return False
    write_atomically(top.root / path, merge_lines(original or b"", theirs, ours))
    top.on_paths("add", "--force", paths=[path])
    return True
