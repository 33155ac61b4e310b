"""block-edit-on-main and block-merged-pr-commit: the guards that depend on the branch."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from attrs import define, field

from router.guards.policy import GuardPolicy
from router.guards.programs.git import NEW_BRANCH_OPTIONS, GitCommand, git_command, restores_files
from router.guards.rules.read_secrets import is_secret
from router.guards.tool_call import Action, ToolCall, locate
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


@define
class BranchTracker:
    """Follows each checkout's branch through a call: `git switch -c a && git commit` is on `a`."""

    policy: GuardPolicy
    created: set[str] = field(factory=set)
    _found: dict[Path, Checkout | None] = field(factory=dict)
    _switched: dict[Path, str] = field(factory=dict)
    _new_checkouts: list[Path] = field(factory=list)

    def follow(self, actions: Sequence[Action]) -> Iterator[tuple[Action, GitCommand | None]]:
        """Yield each action with its git command, before applying the command's effect."""
        for action in actions:
            git = git_command(action)
            yield action, git
            if git:
                self._apply(git)

    def checkout(self, path: Path) -> Checkout | None:
        """The checkout that holds `path`. None if an earlier action would make a new one there."""
        if path not in self._found:
            self._found[path] = find_checkout(path)
        found = self._found[path]
        for new in self._new_checkouts:
            if found and path.is_relative_to(new) and found.root in new.parents:
                return None
        return found

    def branch(self, checkout: Checkout) -> str | None:
        branch = self._switched.get(checkout.root) or checkout.head()
        if branch is None:
            return self.policy.git_output(checkout.root, "branch", "--show-current")
        return branch

    def _apply(self, git: GitCommand) -> None:
        operands = git.arguments.operands
        match git.verb, *operands:
            case ("worktree", "add", folder, *_) | ("clone", _, folder):
                self._new_checkouts.append(real(locate(folder, git.directory)))
            case "init", *folders:
                self._new_checkouts.append(real(locate("".join(folders), git.directory)))
            case "checkout" | "switch", *_ if checkout := self.checkout(git.directory):
                if created := git.arguments.values(NEW_BRANCH_OPTIONS):
                    self._switched[checkout.root] = created[-1]
                    self.created.add(created[-1])
                elif git.arguments.has("--detach"):
                    self._switched[checkout.root] = "HEAD"
                elif operands == ("-",) and checkout.root in self._switched:
                    del self._switched[checkout.root]
                elif operands and not restores_files(git):
                    self._switched[checkout.root] = operands[0]


def check_edit_on_main(
    call: ToolCall, actions: Sequence[Action], policy: GuardPolicy
) -> str | None:
    """Deny an edit or a commit in a checkout that is on its main branch."""
    branches = BranchTracker(policy)
    single_writer = cache(lambda checkout: _single_writer(checkout, policy))
    for action, git in branches.follow(actions):
        targets = [(path, f"changing {path}") for path in action.changes]
        if git and _changes_checkout(git):
            targets.append((git.directory, f"`git {git.verb}`"))
        for path, change in targets:
            checkout = branches.checkout(path)
            if not checkout or single_writer(checkout):
                continue
            if path.name == SINGLE_WRITER:
                return f"only the user may mark {checkout.root} as single-writer. Ask them to."
            branch = branches.branch(checkout)
            if branch in (*MAIN_BRANCHES, None) and not _exempt(path, checkout, policy):
                state = f"is on {branch}" if branch else "has a branch that cannot be read"
                return (
                    f"{change} is not allowed, because {checkout.root} {state}. "
                    "Work in your own directory, or on a feature branch in a worktree."
                )
    return None


def check_merged_pr(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    """Deny a commit on a branch whose pull request is merged. If `gh` fails, allow it."""
    branches = BranchTracker(policy)
    commits = {
        (checkout.root, branches.branch(checkout))
        for _, git in branches.follow(actions)
        if git and git.verb == "commit" and not git.arguments.has("--dry-run")
        if (checkout := branches.checkout(git.directory))
    }
    for root, branch in commits:
        # gh goes by name, so a fork's merged `main` would count.
        if not branch or branch in ("HEAD", *MAIN_BRANCHES, *branches.created):
            continue
        query = ["pr", "list", "--head", branch, "--state", "merged", "--json", "number"]
        gh = policy.environ.get("GH_CMD") or "gh"
        count = policy.helper_output(root, gh, *query, "--jq", "length")
        if count and count.isdecimal() and int(count):
            return (
                f"the pull request for {branch} is already merged, so this commit would be "
                "stranded. Start a new branch with `git switch -c NAME` and commit there."
            )
    return None


def _changes_checkout(git: GitCommand) -> bool:
    if git.verb in _CHANGING:
        return not git.arguments.has(_CHANGING[git.verb])
    if git.verb == "stash":
        return git.arguments.operands[:1] in (("pop",), ("apply",))
    return restores_files(git) or (git.verb == "reset" and git.arguments.has("--hard"))


def _single_writer(checkout: Checkout, policy: GuardPolicy) -> bool:
    """Whether only this agent works in the checkout, so that it may edit on any branch."""
    if (checkout.root / SINGLE_WRITER).exists():
        return True
    if policy.started and checkout.made_after(policy.started):
        return True
    own = find_checkout(real(policy.run_directory)) if policy.run_directory else None
    if own is None:
        return False
    return own == checkout or own.git_dir / "modules" in checkout.git_dir.parents


def _exempt(path: Path, checkout: Checkout, policy: GuardPolicy) -> bool:
    """Whether `path` may change on main: a hand-over note, or an ignored file that is no secret."""
    if path.is_relative_to(checkout.root / "handovers"):
        return True
    if path == checkout.root or is_secret(path):
        return False
    return bool(policy.git_output(checkout.root, "check-ignore", "--", str(path)))
