"""One side of an HTTP/1.1 connection: h11 over asyncio streams."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable

import h11

READ_SIZE = 256 * 1024
MAX_HEAD = 256 * 1024
BROKEN = (OSError, EOFError, h11.ProtocolError)
"""What a peer that hangs up or talks nonsense raises."""

Head = h11.Request | h11.Response | h11.InformationalResponse


class Link:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, server: bool
    ) -> None:
        self.reader, self.writer = reader, writer
        self.http = h11.Connection(h11.SERVER if server else h11.CLIENT, MAX_HEAD)

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(READ_SIZE))
        return event

    async def requests(self) -> AsyncIterator[h11.Request]:
        """Each request's head, for as long as the connection can carry another."""
        while isinstance(head := await self.receive(), h11.Request):
            yield head
            if not self.recycle():
                return

    async def response(self) -> h11.Response | h11.InformationalResponse:
        """The final response's head, or a switch of protocols."""
        while isinstance(head := await self.receive(), h11.InformationalResponse):
            if head.status_code == 101:
                return head
        if not isinstance(head, h11.Response):
            raise EOFError("closed without an answer")
        return head

    async def chunks(self) -> AsyncIterator[bytes]:
        if self.http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := await self.receive(), h11.Data):
            yield event.data

    async def send(self, *events: h11.Event) -> None:
        if data := b"".join([self.http.send(event) or b"" for event in events]):
            await self.write(data)

    async def respond(
        self,
        status: int,
        body: bytes = b"",
        headers: Iterable[tuple[str, str]] = (),
        *,
        last: bool = False,
    ) -> None:
        framed = [*headers, ("content-length", str(len(body)))]
        framed += [("connection", "close")] if last else []
        data = [h11.Data(body)] if body else []
        await self.send(h11.Response(status_code=status, headers=framed), *data, h11.EndOfMessage())

    async def write(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    async def raw(self) -> AsyncIterator[bytes]:
        """The bytes that follow a CONNECT or an upgrade."""
        if early := self.http.trailing_data[0]:
            yield early
        while data := await self.reader.read(READ_SIZE):
            yield data

    async def accept_tunnel(self, tls: ssl.SSLContext | None = None) -> "Link":
        """Grant a CONNECT, and return a link for the HTTP inside it."""
        await self.receive()
        granted = h11.Response(status_code=200, headers=[], reason=b"Connection established")
        await self.send(granted)
        if tls:
            await self.writer.start_tls(tls)
        return self.inner()

    def inner(self) -> "Link":
        """A fresh HTTP conversation on the same streams, as inside a tunnel."""
        return Link(self.reader, self.writer, server=self.http.our_role is h11.SERVER)

    def recycle(self) -> bool:
        if done := self.http.our_state is self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return done

    def close(self) -> None:
        self.writer.close()


def headers_of(head: Head) -> dict[str, str]:
    raw = head.headers.raw_items()
    return {name.decode().lower(): value.decode("latin-1") for name, value in raw}


def wants_websocket(head: h11.Request) -> bool:
    return headers_of(head).get("upgrade", "").lower() == "websocket"
