"""The names of a run's branches and worktrees. Working them out starts no git."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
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
    inside: str = ""
    """For a nested repository, its path in the checkout around it."""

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
        return self.worktrees / safe_name(name) / self.inside

    def kept_for(self, name: str, moment: float) -> Path:
        """Where the unmerged files of a clone go. On the clones' disk, a move needs no space."""
        when = datetime.fromtimestamp(moment, UTC).strftime("%Y%m%dT%H%M%S%f")
        return _kept(self.worktrees.parent) / self.key / f"{safe_name(name)}-{when}"

    def project_in(self, root: Path) -> Path:
        """Where the project is in another checkout."""
        return root / self.project.relative_to(self.root)


def layout_of(config: Config, source_key: str) -> Layout:
    root, key = checkout_root(config.project), safe_name(source_key)
    worktrees = _clones_folder(root, config.environ) / key
    return Layout(project=config.project, root=root, key=key, worktrees=worktrees)


def kept_folders(project: Path, environ: Mapping[str, str]) -> dict[Path, float]:
    """The folders of unmerged files that runs in this checkout have kept, each with its time."""
    folders = _kept(_clones_folder(checkout_root(project), environ)).glob("*/*")
    return {folder: folder.lstat().st_ctime for folder in sorted(folders)}


def _clones_folder(root: Path, environ: Mapping[str, str]) -> Path:
    # Outside the project: Node, Cargo and the CLIs all search parent folders, and would find the
    # user's dependencies and settings there.
    name = f"{safe_name(root.name)}-{short_hash(str(root))}"
    return (state_folder(environ) / "worktrees" / name).resolve()


def _kept(clones: Path) -> Path:
    return clones.parents[1] / "kept" / clones.name


def safe_name(name: str) -> str:
    """A form of `name` that git and every shell accept. Different names stay different."""
    cleaned = re.sub(r"[^\w+.-]|\.(?=\.|lock$|$)|^[.-]", "_", name, flags=re.ASCII)[:100]
    return name if cleaned == name else f"{cleaned}-{short_hash(name)}"
