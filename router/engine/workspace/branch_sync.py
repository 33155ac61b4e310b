"""Keep a task's branch the same in its clone and in the user's repository. Either may move it."""

import shlex

from router.engine.workspace.clone import Clone
from router.engine.workspace.merging import merge_into
from router.errors import FailureKind, ModelbindError, TryLaterError


def sync_branch(clone: Clone) -> None:
    """Follow the side that moved, and merge if both did. If that fails, both stay as they are."""
    if not clone.exists():
        return
    checkout, ref = clone.repo.checkout, f"refs/heads/{clone.branch}"
    ours, theirs, synced = clone.tree.tip(ref), checkout.tip(ref), checkout.tip(clone.synced)
    if not ours or (ours == synced and theirs in (synced, None)):
        return
    if theirs and theirs not in (synced, ours):
        ours = _take_users_commits(clone, theirs, has_moved=ours != synced)
    if ours != theirs:
        clone.repo.require_not_checked_out(clone.branch)
        clone.hand_over(ours)
    move = f"update {ref} {ours} {theirs}" if theirs else f"create {ref} {ours}"
    checkout.update_refs([move, f"update {clone.synced} {ours}"])


def _take_users_commits(clone: Clone, theirs: str, *, has_moved: bool) -> str:
    """Returns the branch's new commit in the clone."""
    tree = clone.tree
    if tree.branch() != clone.branch or tree.tip("MERGE_HEAD"):
        raise _cannot_follow(clone, theirs, "it is in a merge, or on another branch")
    try:
        if has_moved:
            merge_into(tree, theirs, clone.repo.documents)
        else:  # not a merge, which would bring back commits that the user has dropped
            tree.git("reset", "--quiet", "--keep", theirs)
    except ModelbindError as error:
        tree.try_git("merge", "--abort")
        raise _cannot_follow(clone, theirs, error.failure.message) from None
    return tree.git("rev-parse", "HEAD")


def _cannot_follow(clone: Clone, theirs: str, reason: str) -> TryLaterError:
    return TryLaterError(
        FailureKind.BRANCH_IN_USE,
        f"{clone.branch} has moved in your repository, and its workspace cannot follow: {reason}",
        fix=f"cd {shlex.quote(str(clone.root))}, commit on that branch, git merge {theirs[:12]}, "
        "and run the command again",
    )
