"""End a run: record the source's progress, and bring the merged work to the user's branch."""

from collections.abc import Collection
from pathlib import Path

from receipts.storage.store import write_atomically
from router.engine.attempt import Session
from router.engine.source import ProgressUpdate
from router.engine.workspace import documents
from router.system.cancellation import in_thread


async def deliver(session: Session) -> None:
    integration, checkout = session.integration, session.integration.repo.checkout
    progress = session.source.progress(session.board.report())
    committed: set[str] = set()
    if progress and integration.commits_documents:
        committed = set(await in_thread(checkout.fields, "ls-files", "-z", "--", *progress.paths))
        for path in await in_thread(_commit_progress, session, progress, committed):
            session.board.notice(f"{path} has uncommitted changes, so its progress was not updated")
    await in_thread(integration.deliver)
    if progress:  # the files that git does not hold, now that the work is there
        changes = _changes(checkout.project, progress.paths, progress)
        _write(
            checkout.project, {path: new for path, new in changes.items() if path not in committed}
        )


def _commit_progress(session: Session, progress: ProgressUpdate, paths: set[str]) -> list[str]:
    """Make one commit on the integration branch. Returns the files that the user is editing."""
    integration = session.integration
    repo = integration.repo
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
    return sorted(stale & edited)


def _changes(project: Path, paths: Collection[str], progress: ProgressUpdate) -> dict[str, bytes]:
    """The new content of those of `paths` that are out of date."""
    old = {path: (project / path).read_bytes() for path in paths if (project / path).is_file()}
    return {path: new for path, new in progress.rewrite(old).items() if new != old[path]}


def _write(project: Path, changes: dict[str, bytes]) -> None:
    for path, content in changes.items():
        write_atomically((project / path).resolve(), content)
