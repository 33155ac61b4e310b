"""The names of a phase's branches and worktrees. Working them out starts no git."""

import hashlib
import re
from pathlib import Path

from attrs import frozen

from router.config.loader import Config
from router.config.locations import user_folder
from router.gsd.phases import Phase
from router.system.files import small_text

BRANCHES = "modelbind/"
PLAN_TRAILER = "Modelbind-Plan"


@frozen(kw_only=True)
class Layout:
    project: Path
    root: Path
    """The top of the user's checkout, which may hold several projects."""
    key: str
    """Tells this phase from any other in the repository."""
    worktrees: Path

    @property
    def integration(self) -> str:
        return self.branch("integration")

    def branch(self, name: str) -> str:
        return f"{BRANCHES}{self.key}/{safe(name)}"

    def worktree(self, name: str) -> Path:
        return self.worktrees / safe(name)

    def project_in(self, root: Path) -> Path:
        return root / self.project.relative_to(self.root)


def layout_of(config: Config, phase: Phase) -> Layout:
    project = config.project
    root = next((up for up in (project, *project.parents) if (up / ".git").exists()), project)
    parts = phase.directory.relative_to(root).parts
    key = safe("+".join(p for p in parts if p not in (".planning", "workstreams", "phases")))
    # Outside the project: Node, Cargo and the CLIs all search parent folders, and would find the
    # user's dependencies and settings there.
    state = user_folder(config.environ, "XDG_STATE_HOME", ".local/state")
    folder = state / "worktrees" / f"{safe(root.name)}-{digest(str(root))}" / key
    return Layout(project=project, root=root, key=key, worktrees=folder.resolve())


def safe(name: str) -> str:
    """A name that git and every shell take as it is. Different names stay different."""
    cleaned = re.sub(r"[^\w+.-]|\.(?=\.|lock$|$)|^[.-]", "_", name, flags=re.ASCII)[:100]
    return name if cleaned == name else f"{cleaned}-{digest(name)}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:8]


def submodule_paths(root: Path) -> list[str]:
    return re.findall(r'(?m)^\s*path\s*=\s*"?(.+?)"?\s*$', small_text(root / ".gitmodules"))
