"""Merge a commit into a checkout."""

from receipts.reports.phrases import listed
from router.engine.source import Documents
from router.errors import FailureKind, ModelbindError
from router.system.git import Tree


def merge_into(tree: Tree, commit: str, documents: Documents) -> None:
    """Merge `commit` into the HEAD of `tree`. A conflict raises, and is left in the checkout."""
    flags = ("--quiet", "--ff", "--no-edit", "--no-verify", "--no-autostash")
    done = tree.try_git("merge", *flags, commit)
    if done.returncode:
        conflicts = tree.fields("diff", "--name-only", "-z", "--diff-filter=U")
        if not conflicts:
            raise ModelbindError(
                FailureKind.GIT, f"git merge failed: {(done.stderr or done.stdout).strip()}"
            )
        raise ModelbindError(
            FailureKind.CONFLICT, f"it conflicts with merged work in {listed(conflicts)}"
        )
