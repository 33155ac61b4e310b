"""Bring a source's progress files up to date, around the delivery of its work."""

from collections.abc import Collection
from pathlib import Path

from receipts.storage.store import write_atomically
from router.engine.session import Session
from router.engine.source import ProgressUpdate
from router.engine.workspace import documents


def commit_progress(session: Session, progress: ProgressUpdate) -> list[str]:
    """Make one commit on the integration branch, for the files that git holds. Returns notices."""
    integration, repo = session.integration, session.integration.repo
    paths = _committed(session, progress)
    stale = _changes(repo.checkout.project, paths, progress).keys()
    edited = paths & documents.uncommitted(repo, repo.checkout)
    if stale - edited:
        tip = integration.tip()
        tree = session.merger.clone_at(tip)
        changes = _changes(tree.project, paths, progress)
        if changes := {path: new for path, new in changes.items() if path not in edited}:
            _write(tree.project, changes)
            tree.on_paths("commit", "--quiet", "--no-verify", "-m", progress.message, paths=changes)
            integration.advance(session.merger.clone.hand_over_head(), tip)
    return [
        f"{path} has uncommitted changes, so its progress was not updated"
        for path in sorted(stale & edited)
    ]


def write_progress(session: Session, progress: ProgressUpdate) -> None:
    """Update the files that git does not hold, once the work is in the user's checkout."""
    project, committed = session.integration.repo.checkout.project, _committed(session, progress)
    changes = _changes(project, progress.paths, progress)
    _write(project, {path: new for path, new in changes.items() if path not in committed})


def _committed(session: Session, progress: ProgressUpdate) -> set[str]:
    if not session.integration.commits_documents:
        return set()
    return set(session.integration.repo.checkout.fields("ls-files", "-z", "--", *progress.paths))


def _changes(project: Path, paths: Collection[str], progress: ProgressUpdate) -> dict[str, bytes]:
    """The new content of those of `paths` that are out of date."""
    old = {path: (project / path).read_bytes() for path in paths if (project / path).is_file()}
    return {path: new for path, new in progress.rewrite(old).items() if new != old[path]}


def _write(project: Path, changes: dict[str, bytes]) -> None:
    for path, content in changes.items():
        write_atomically((project / path).resolve(), content)
