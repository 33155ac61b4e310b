"""A loopback port whose connections end when it does."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from router.wire.link import BROKEN, READ_SIZE, Link


@asynccontextmanager
async def listening(
    serve: Callable[[Link], Awaitable[None]], sock: socket.socket | None = None
) -> AsyncIterator[int]:
    """Yield the port."""
    open_links: dict[asyncio.Task[None], Link] = {}

    async def attend(link: Link) -> None:
        try:
            with suppress(*BROKEN):
                await serve(link)
        finally:
            link.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio skips this for a socket that it did not make. Without it a reply waits 40 ms.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link = Link(reader, writer, server=True)
        task = asyncio.create_task(attend(link))
        open_links[task] = link
        task.add_done_callback(open_links.pop)

    sock = sock or loopback_socket()
    server = await asyncio.start_server(accept, sock=sock, limit=READ_SIZE)
    try:
        yield sock.getsockname()[1]
    finally:
        server.close()
        for task, link in open_links.items():
            link.writer.transport.abort()
            task.cancel()
        await asyncio.gather(*open_links, return_exceptions=True)


def loopback_socket() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0))
