"""block-edit-on-main: no edit or commit in a checkout that is on its main branch."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from router.guards.policy import GuardPolicy
from router.guards.programs.git import Branches, GitCommand, restores_files
from router.guards.rules.read_secrets import is_secret
from router.guards.tool_call import Action, ToolCall
from router.system.files import real
from router.system.git import Checkout, find_checkout

MAIN_BRANCHES = ("main", "master")
SINGLE_WRITER = ".single-writer"

# Verbs that commit or change files, each with the options under which it does neither.
_CHANGING = {
    "commit": "--dry-run",
    "merge": "--ff-only --abort",
    "apply": "--check --stat --numstat --summary",
    "restore": "--staged -S",
    **dict.fromkeys(("cherry-pick", "revert", "rebase", "am"), "--abort"),
    **dict.fromkeys(("rm", "mv", "clean"), "-n --dry-run"),
}


def check(call: ToolCall, steps: Sequence[Action], policy: GuardPolicy) -> str | None:
    branches = Branches(policy)
    single_writer = cache(lambda checkout: _single_writer(checkout, policy))
    for step, git in branches.follow(steps):
        targets = [(path, f"changing {path}") for path in step.changes]
        if git and _changes_checkout(git):
            targets.append((git.directory, f"`git {git.verb}`"))
        for path, action in targets:
            checkout = branches.checkout(path)
            if not checkout or single_writer(checkout):
                continue
            if path.name == SINGLE_WRITER:
                return f"only the user may mark {checkout.root} as single-writer. Ask them to."
            branch = branches.branch(checkout)
            if branch in (*MAIN_BRANCHES, None) and not _exempt(path, checkout, policy):
                state = f"is on {branch}" if branch else "has a branch that cannot be read"
                return (
                    f"{action} is not allowed, because {checkout.root} {state}. "
                    "Work in your own directory, or on a feature branch in a worktree."
                )
    return None


def _changes_checkout(git: GitCommand) -> bool:
    if git.verb in _CHANGING:
        return not git.arguments.has(_CHANGING[git.verb])
    if git.verb == "stash":
        return git.arguments.operands[:1] in (("pop",), ("apply",))
    return restores_files(git) or (git.verb == "reset" and git.arguments.has("--hard"))


def _single_writer(checkout: Checkout, policy: GuardPolicy) -> bool:
    if (checkout.root / SINGLE_WRITER).exists():
        return True
    if policy.started and checkout.made_after(policy.started):
        return True
    own = find_checkout(real(policy.own)) if policy.own else None
    return own is not None and (
        own == checkout or own.git_dir / "modules" in checkout.git_dir.parents
    )


def _exempt(path: Path, checkout: Checkout, policy: GuardPolicy) -> bool:
    """Hand-over notes, and ignored files such as build output, are no change to the branch."""
    if path.is_relative_to(checkout.root / "handovers"):
        return True
    if path == checkout.root or is_secret(path):
        return False
    return bool(policy.git_output(checkout.root, "check-ignore", "--", str(path)))
