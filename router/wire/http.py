"""HTTP/1.1 connections, with h11 over asyncio streams: accepting them, and opening them."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress

import h11

from router.wire.network import Network, Origin, Proxy, find_origin

READ_SIZE = 256 * 1024
MAX_HEAD = 256 * 1024
CONNECT_SECONDS = 30
BROKEN = (OSError, EOFError, h11.ProtocolError)
"""The exceptions for a peer that hangs up or breaks the protocol."""

Head = h11.Request | h11.Response | h11.InformationalResponse


class HttpConnection:
    """Our end of one HTTP/1.1 connection, as its server or as its client."""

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
        """The body of the current message."""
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
        """Send a whole response. With `last`, ask the client to close the connection."""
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

    async def accept_tunnel(self, tls: ssl.SSLContext | None = None) -> "HttpConnection":
        """Grant a CONNECT, and return a connection for the HTTP inside it."""
        await self.receive()
        granted = h11.Response(status_code=200, headers=[], reason=b"Connection established")
        await self.send(granted)
        if tls:
            await self.writer.start_tls(tls)
        return self.inner()

    def inner(self) -> "HttpConnection":
        """A fresh HTTP conversation on the same streams, as inside a tunnel."""
        return HttpConnection(self.reader, self.writer, server=self.http.our_role is h11.SERVER)

    def recycle(self) -> bool:
        """Make ready for the next request. False if the connection cannot carry one."""
        if done := self.http.our_state is self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return done

    def close(self) -> None:
        self.writer.close()


def headers_of(head: Head) -> dict[str, str]:
    """The headers by lower-case name."""
    raw = head.headers.raw_items()
    return {name.decode().lower(): value.decode("latin-1") for name, value in raw}


def wants_websocket(head: h11.Request) -> bool:
    return headers_of(head).get("upgrade", "").lower() == "websocket"


@asynccontextmanager
async def listening(
    serve: Callable[[HttpConnection], Awaitable[None]], sock: socket.socket | None = None
) -> AsyncIterator[int]:
    """Call `serve` for each connection to a loopback port, and yield that port."""
    serving: dict[asyncio.Task[None], HttpConnection] = {}

    async def serve_and_close(connection: HttpConnection) -> None:
        try:
            with suppress(*BROKEN):
                await serve(connection)
        finally:
            connection.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio skips this for a socket that it did not make. Without it a reply waits 40 ms.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = HttpConnection(reader, writer, server=True)
        task = asyncio.create_task(serve_and_close(connection))
        serving[task] = connection
        task.add_done_callback(serving.pop)

    sock = sock or loopback_socket()
    server = await asyncio.start_server(accept, sock=sock, limit=READ_SIZE)
    try:
        yield sock.getsockname()[1]
    finally:
        server.close()
        for task, connection in serving.items():
            connection.writer.transport.abort()
            task.cancel()
        await asyncio.gather(*serving, return_exceptions=True)


def loopback_socket() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0))


class UnreachableError(OSError):
    """A host, or the proxy on the way to it, could not be connected to."""

    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting
        """True if a retry cannot help, as with an untrusted certificate."""
        self.explanation = f"modelbind: {message}\n".encode()


class Upstream:
    """Opens the tap's outgoing connections, with the user's proxy and trusted certificates."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._contexts: dict[bool, ssl.SSLContext] = {}

    async def connect(self, origin: Origin, *, tunnel: bool, open_tls: bool) -> HttpConnection:
        """Connect to `origin`. Without `tunnel`, stop at its proxy, which takes plain requests."""
        proxy, route = self.network.proxy_for(origin), self._route(origin)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return await self._connect(origin, proxy, tunnel, open_tls)
        except ssl.SSLCertVerificationError as error:
            message = f"the certificate of {route} is not trusted: {error.verify_message}"
            raise UnreachableError(message, lasting=True) from error
        except BROKEN as error:
            lasting = isinstance(error, UnreachableError) and error.lasting
            message = f"cannot reach {route}: {str(error) or 'timed out'}"
            raise UnreachableError(message, lasting=lasting) from error

    def blocked(self, origin: Origin) -> UnreachableError:
        """The error for a web page that came in place of the API's answer."""
        return UnreachableError(f"a 403 page blocks the way to {self._route(origin)}", lasting=True)

    def _route(self, origin: Origin) -> str:
        proxy = self.network.proxy_for(origin)
        return f"{origin} through the proxy {proxy.origin}" if proxy else str(origin)

    async def _connect(
        self, origin: Origin, proxy: Proxy | None, tunnel: bool, open_tls: bool
    ) -> HttpConnection:
        first = proxy.origin if proxy else origin
        reader, writer = await asyncio.open_connection(
            first.host, first.port, limit=READ_SIZE, happy_eyeballs_delay=0.25
        )
        try:
            if proxy and proxy.origin.tls:
                await writer.start_tls(await self._tls(first), server_hostname=first.host)
            connection = HttpConnection(reader, writer, server=False)
            if proxy and tunnel:
                await _ask_for_tunnel(connection, origin, proxy)
            if open_tls:
                await writer.start_tls(await self._tls(origin), server_hostname=origin.host)
        except BaseException:
            writer.transport.abort()
            raise
        return connection

    async def _tls(self, origin: Origin) -> ssl.SSLContext:
        verify = not find_origin(origin, self.network.unverified)
        if verify not in self._contexts:
            try:
                self._contexts[verify] = await asyncio.to_thread(self.network.tls_context, verify)
            except OSError as error:
                message = f"a CA file or client certificate cannot be loaded: {error}"
                raise UnreachableError(message, lasting=True) from error
        return self._contexts[verify]


async def _ask_for_tunnel(connection: HttpConnection, origin: Origin, proxy: Proxy) -> None:
    headers = [(b"Host", origin.authority.encode()), *proxy.headers]
    await connection.send(
        h11.Request(method="CONNECT", target=origin.authority, headers=headers), h11.EndOfMessage()
    )
    status = (await connection.response()).status_code
    if not 200 <= status < 300:
        raise UnreachableError(f"it answered {status}", lasting=status in (403, 407))
