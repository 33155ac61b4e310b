"""Which git checkout a path is in, read from `.git` itself so that a verdict starts no process."""

import os
from pathlib import Path

from attrs import frozen


@frozen
class Checkout:
    root: Path
    git_dir: Path

    def head(self) -> str | None:
        """The branch; "" when HEAD is detached, and None when the file does not tell."""
        try:
            head = (self.git_dir / "HEAD").read_text(errors="replace").strip()
        except OSError:
            return None
        if head == "ref: refs/heads/.invalid":  # a reftable repository keeps HEAD elsewhere
            return None
        if head.startswith("ref:"):
            return head.removeprefix("ref:").strip().removeprefix("refs/heads/")
        return "" if len(head) in (40, 64) else None

    def made_after(self, moment: float) -> bool:
        """`git init` and `git clone` write `description`, and git never touches it again."""
        try:
            return (self.git_dir / "description").stat().st_mtime > moment
        except OSError:
            return False


def find_checkout(path: Path) -> Checkout | None:
    for folder in (path, *path.parents):
        # os.path, because Path raises on a name that is too long or a folder that is closed.
        if not os.path.exists(f"{folder}/.git"):  # noqa: PTH110
            continue
        marker = folder / ".git"
        if os.path.isfile(marker):  # noqa: PTH113
            target = marker.read_text(errors="replace").removeprefix("gitdir:").strip()
            return Checkout(folder, Path(os.path.realpath(folder / target)))
        if os.path.isdir(marker / "objects"):  # noqa: PTH112
            return Checkout(folder, marker)
    return None
