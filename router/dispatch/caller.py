"""Who is behind a connection to the tap."""

import asyncio
import os
from collections.abc import Collection
from contextlib import suppress

import psutil
from attrs import frozen

from router.lanes.base import Launch

SESSION_SECONDS = 10


@frozen
class Connection:
    launch: Launch
    main_tools: Collection[str]
    session: asyncio.Future[str]
    port: int
    """The client's end."""

    async def reported_session(self) -> str | None:
        """A CLI's first request can overtake the line that names its session."""
        if not self.session.done():
            await asyncio.wait([self.session], timeout=SESSION_SECONDS)
        return self.session.result() if self.session.done() else None

    async def is_the_cli(self) -> bool:
        return await asyncio.to_thread(_held_by_a_cli, self.port)


def _held_by_a_cli(port: int) -> bool:
    """A CLI leads a session that we started. Its tool commands get sessions of their own."""
    us = psutil.Process()
    leaders = {child.pid for child in us.children()}
    for process in us.children(recursive=True):
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) in leaders and any(
                connection.laddr[1:] == (port,) for connection in process.net_connections("tcp")
            ):
                return True
    return False
