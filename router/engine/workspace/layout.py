"""The names of a run's branches and worktrees. Working them out starts no git."""

import re
from pathlib import Path

from attrs import frozen

from router.config.loader import Config
from router.config.locations import state_folder
from router.engine.task import INTEGRATION
from router.system.files import short_hash
from router.system.git import checkout_root

BRANCHES = "modelbind/"
TASK_TRAILER = "Modelbind-Plan"
"""In a merge commit's message, it names the task as `KEY/ID`."""


@frozen(kw_only=True)
class Layout:
    project: Path
    root: Path
    """The top of the user's checkout, which may hold several projects."""
    key: str
    """The source's key, as branches and folders spell it."""
    worktrees: Path

    @property
    def integration(self) -> str:
        """The branch on which the tasks are merged."""
        return self.branch(INTEGRATION)

    @property
    def refs(self) -> str:
        """The folder of the refs that the user's repository keeps for this source's clones."""
        return f"refs/{BRANCHES}{self.worktrees.parent.name}/{self.key}"

    def branch(self, name: str) -> str:
        return f"{BRANCHES}{self.key}/{safe_name(name)}"

    def worktree(self, name: str) -> Path:
        return self.worktrees / safe_name(name)

    def project_in(self, root: Path) -> Path:
        """Where the project is in another checkout."""
        return root / self.project.relative_to(self.root)


def layout_of(config: Config, source_key: str) -> Layout:
    root, key = checkout_root(config.project), safe_name(source_key)
    # Outside the project: Node, Cargo and the CLIs all search parent folders, and would find the
    # user's dependencies and settings there.
    state = state_folder(config.environ)
    folder = state / "worktrees" / f"{safe_name(root.name)}-{short_hash(str(root))}" / key
    return Layout(project=config.project, root=root, key=key, worktrees=folder.resolve())


def safe_name(name: str) -> str:
    """A form of `name` that git and every shell accept. Different names stay different."""
    cleaned = re.sub(r"[^\w+.-]|\.(?=\.|lock$|$)|^[.-]", "_", name, flags=re.ASCII)[:100]
    return name if cleaned == name else f"{cleaned}-{short_hash(name)}"
