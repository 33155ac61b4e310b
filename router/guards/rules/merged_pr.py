"""block-merged-pr-commit: no commit on a branch that was already merged. It fails open."""

from collections.abc import Sequence

from router.guards.policy import GuardPolicy
from router.guards.programs.git import Branches
from router.guards.rules.edit_on_main import MAIN_BRANCHES
from router.guards.tool_call import Action, ToolCall


def check(call: ToolCall, steps: Sequence[Action], policy: GuardPolicy) -> str | None:
    branches = Branches(policy)
    commits = {
        (checkout.root, branches.branch(checkout))
        for _, git in branches.follow(steps)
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
