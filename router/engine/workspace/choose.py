"""Where a plan's branch is checked out: in a worktree of its own, or in place."""

from router.config.loader import Config
from router.config.locations import PLANNING
from router.engine.workspace.checkout import Checkout
from router.engine.workspace.commit import Rules
from router.engine.workspace.in_place import InPlace
from router.engine.workspace.integration import Integration
from router.engine.workspace.repository import Repo
from router.engine.workspace.worktree import Worktree, is_tracking
from router.gsd.plans import VERIFICATION, Plan, is_planning


def checkout_for(config: Config, integration: Integration, plan: Plan, in_place: bool) -> Checkout:
    keeps_docs = commits_docs(config, integration.repo)

    def is_foreign(path: str) -> bool:
        if not is_planning(path):
            return plan.id == VERIFICATION
        return not keeps_docs or (is_tracking(path) and not in_place and path not in plan.files)

    rules = Rules(
        is_foreign=is_foreign,
        listed=plan.files,
        message=f"chore({plan.id}): commit what the agent left uncommitted",
        hooks=not config.settings.workflow.worktree_skip_hooks,
    )
    return (InPlace if in_place else Worktree)(integration, plan, rules)


def commits_docs(config: Config, repo: Repo) -> bool:
    if config.settings.commit_docs is not None:
        return config.settings.commit_docs
    return repo.main.ask("check-ignore", "--quiet", "--no-index", PLANNING) is None
