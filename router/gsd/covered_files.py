"""Choose the files that a phase's verification report names.

Git runs in the user's repository, never in the workspace, whose config the verifier can write.
"""

import os
import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path

from receipts.gate.verification_report import files_named_in
from receipts.storage.store import Store
from router.config.loader import Config
from router.engine.task import Task, covers
from router.engine.workspace.layout import TASK_TRAILER, Layout
from router.gsd.plans import is_planning, summaries_in
from router.system.git import Tree, checkout_root
from router.system.secret_files import is_secret_name

MAX_COVERED = 10_000
"""With more, a report could grow too large to be read."""


def tracked_files(config: Config, commit: str) -> set[str]:
    tree = _checkout(config)
    names = tree.fields("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit)
    return set(map(tree.local, names))


def covered_files(
    config: Config,
    layout: Layout,
    verifier: Task,
    plans: Sequence[Task],
    workspace: Path,
    tracked: Collection[str],
) -> list[str]:
    """What the plans list, what their work changed, and what this or the last report names.

    Only what a clone would have counts: no ignored file, and no planning file, since progress is
    recorded in those. The report names the phase's plans and summaries in any case.
    """
    entries = {entry for plan in plans for entry in plan.files}
    broad = [entry for entry in entries if "*" in entry or (workspace / entry).is_dir()]
    named = {path for path in tracked if any(covers(entry, path) for entry in broad)}
    named |= entries.difference(broad)
    changed = _merged(config, layout, verifier, workspace)
    for entry in Store(config.project).phase_index():
        if entry.phase.directory == verifier.file:
            changed.update(entry.phase.files)
    for project in (workspace, config.project):
        changed.update(files_named_in(project / str(verifier.output)))
    in_head, root = tracked_files(config, "HEAD"), checkout_root(workspace)

    def is_shared(path: str) -> bool:
        file = Path(os.path.normpath(workspace / path))
        if path in tracked:
            return True
        if not file.is_relative_to(root) or os.path.isabs(path):  # noqa: PTH117
            return False
        if os.path.lexists(file):  # a submodule or a nested repository may hold it
            return checkout_root(file) != root and not is_secret_name(path)
        return path in in_head or not os.path.lexists(config.project / path)

    paths = dict.fromkeys(map(posixpath.normpath, (*sorted(named), *sorted(changed))))
    return [
        path for path in paths if path.isprintable() and not is_planning(path) and is_shared(path)
    ]


def _merged(config: Config, layout: Layout, verifier: Task, workspace: Path) -> set[str]:
    """The files of the plans' merges, and of commits that added a summary, such as a squash."""
    tree = _checkout(config)
    log = (
        "log",
        "--no-show-signature",
        "--no-follow",
        "--format=%H %P",
        layout.branch(verifier.id),
    )
    commits = tree.git(*log, "--fixed-strings", f"--grep={TASK_TRAILER}: {layout.key}/", "--")
    found = summaries_in(workspace / str(verifier.file)).values()
    if summaries := [f":(literal){path.relative_to(workspace)}" for path in found]:
        commits += "\n" + tree.git(*log, "--no-patch", "--diff-filter=A", "--", *summaries)
    # Each against its first parent. A shallow clone's oldest has none, and adds nothing.
    pairs = "".join(f"{' '.join(line.split()[:2])}\n" for line in commits.splitlines() if line)
    flags = ("--stdin", "-r", "-z", "--no-commit-id", "--name-only", "--no-renames")
    return {
        tree.local(path) for path in tree.git("diff-tree", *flags, stdin=pairs).split("\0")[:-1]
    }


def _checkout(config: Config) -> Tree:
    return Tree(checkout_root(config.project), config.project, config.environ)
