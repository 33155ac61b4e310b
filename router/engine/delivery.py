"""End a run: record the source's progress, and bring the merged work to the user's branch."""

from router.engine.attempt import Session
from router.engine.progress import commit_progress, write_progress
from router.system.cancellation import in_thread


async def deliver(session: Session) -> None:
    progress = session.source.progress(session.board.report())
    for notice in await in_thread(commit_progress, session, progress) if progress else ():
        session.board.notice(notice)
    await in_thread(session.integration.deliver)
    if progress:
        await in_thread(write_progress, session, progress)
