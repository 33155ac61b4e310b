"""Who sent a request that the tap has received."""

import asyncio
import os
from collections.abc import Collection
from contextlib import suppress

import psutil
from attrs import frozen

from router.lanes.base import Launch

SESSION_SECONDS = 10


@frozen
class Caller:
    """The facts about a request's sender that help to classify the request."""

    launch: Launch
    main_tools: Collection[str]
    """The tools that the main loop offered on its first turn."""
    session: asyncio.Future[str]
    port: int
    """The port at the client's end."""

    async def reported_session(self) -> str | None:
        """Wait for the session id: a CLI's first request can arrive before it prints the id."""
        if not self.session.done():
            await asyncio.wait([self.session], timeout=SESSION_SECONDS)
        return self.session.result() if self.session.done() else None

    async def is_the_cli(self) -> bool:
        """Whether the connection belongs to the CLI, and not to a command that it ran."""
        return await asyncio.to_thread(_held_by_a_cli, self.port)


def _held_by_a_cli(port: int) -> bool:
    """Whether the port is held in a CLI's process session. Tool commands get other sessions."""
    us = psutil.Process()
    leaders = {child.pid for child in us.children()}
    for process in us.children(recursive=True):
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) in leaders and any(
                connection.laddr[1:] == (port,) for connection in process.net_connections("tcp")
            ):
                return True
    return False
