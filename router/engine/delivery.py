"""Keep up with the user's branch, record the source's progress, and deliver the merged work."""

from collections.abc import Sequence

from attrs import evolve

from receipts.reports.phrases import listed
from router.engine.progress import commit_progress, write_progress
from router.engine.session import Session
from router.engine.task import VERIFICATION, Status, covers
from router.system.cancellation import in_thread


async def follow_user(session: Session) -> None:
    """Build on the user's branch as it now is. What was said of the old tree is said anew."""
    board, integration = session.board, session.integration
    followed = await session.merger.follow_user()
    if followed.result is None:
        return
    board.notice(f"{integration.user_branch} has moved, so the work now builds on it as it is")
    merges = await in_thread(integration.merges)
    for state in board.tasks:
        merge = merges.get(state.id)
        if merge and state.result and (receipt := session.receipts.get(merge.receipt_id)):
            if state.id != VERIFICATION and followed.result == "untested":
                merge = evolve(merge, result=followed.result)
            await in_thread(session.receipts.succeed, receipt, merge)
            board.add_receipt(state.id, receipt)
            board.put(evolve(board[state.id], result=merge.result))
    _verify_again_if_changed(session, followed.changed)


async def deliver(session: Session) -> None:
    progress = session.source.progress(session.board.report())
    for notice in await in_thread(commit_progress, session, progress) if progress else ():
        session.board.notice(notice)
    await in_thread(session.integration.deliver)
    if progress:
        await in_thread(write_progress, session, progress)


def _verify_again_if_changed(session: Session, changed: Sequence[str]) -> None:
    verifier, location = session.board.report().verifier, session.source.location
    if not verifier or verifier.status != Status.DONE:
        return
    judged = set(changed if verifier.judged is None else verifier.judged)
    if seen := [path for path in changed if path in judged or covers(location, path)]:
        session.board.put(evolve(verifier, status=Status.READY, result=None, failure=None))
        session.board.note(verifier.id, f"runs again, since you changed {listed(seen)}")
