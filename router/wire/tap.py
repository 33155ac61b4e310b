"""The tap: a forward proxy on loopback that reads the calls to a run's model hosts.

`Tap` accepts connections and decides which to read. `Relay` forwards one connection's requests.
"""

import asyncio
import secrets
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

import h11

from router.system.lenient_json import Document
from router.wire.apis import APIS
from router.wire.apis.base import Answer
from router.wire.bodies import MAX_DOCUMENT
from router.wire.http import (
    BROKEN,
    HttpConnection,
    UnreachableError,
    Upstream,
    headers_of,
    listening,
    wants_websocket,
)
from router.wire.network import Network, Origin, basic, find_origin
from router.wire.recorder import CallRecorder, Witness
from router.wire.request import ModelRequest, match_api, model_request, read_body

USER = "modelbind"
_MAX_OTHER_HOSTS = 20
_PROXY_HEADERS = (b"proxy-authorization", b"proxy-connection")
_CONVERSATION_KEYS = {key for api in APIS for key in api.conversation_keys}
_STOPPED = Answer(status=400, message="modelbind stopped this request: it is for the wrong model.")


class Tap:
    """The proxy for one run. It reads requests to `model_hosts`, and tunnels the rest unread.

    In a rehearsal it answers model calls itself, and tunnels only to `sign_in_hosts`.
    """

    def __init__(
        self,
        model_hosts: Collection[Origin],
        network: Network,
        witness: Witness,
        *,
        rehearse: bool = False,
        sign_in_hosts: Collection[Origin] = (),
    ) -> None:
        self._model_hosts, self._sign_in_hosts = model_hosts, sign_in_hosts
        self._upstream, self._witness, self._rehearse = Upstream(network), witness, rehearse
        self._password = secrets.token_hex(16)
        self._tls: ssl.SSLContext | None = None
        self.root_pem = ""
        """What the CLI must trust; empty when no model host uses TLS."""
        self.other_hosts: set[Origin] = set()
        """The first few other hosts that were asked for, to explain a run with no model call."""
        self.distrusted: set[Origin] = set()
        """The model hosts for which a client rejected the tap's certificate."""
        if secure := [origin for origin in model_hosts if origin.tls]:
            from router.wire.certificates import issue  # cryptography is slow to import

            identity = issue(secure)
            self.root_pem, self._tls = identity.root_pem, identity.server

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Yield the proxy's URL, which holds the run's credential."""
        async with listening(self._serve) as port:
            yield f"http://{USER}:{self._password}@127.0.0.1:{port}"

    async def _serve(self, client: HttpConnection) -> None:
        with self._relay(client, tunnelled=False) as relay:
            async for head in client.requests():
                if not self._has_password(head):
                    challenge = [("proxy-authenticate", f'Basic realm="{USER}"')]
                    await client.respond(407, headers=challenge, last=True)
                elif origin := _destination(head):
                    await self._route(client, relay, head, origin)
                else:
                    await client.respond(400, last=True)

    async def _route(
        self, client: HttpConnection, relay: "Relay", head: h11.Request, origin: Origin
    ) -> None:
        watched = find_origin(origin, self._model_hosts)
        if not watched and len(self.other_hosts) < _MAX_OTHER_HOSTS:
            self.other_hosts.add(origin)
        if head.method != b"CONNECT":
            await relay.forward(head, origin, watched=bool(watched))
        elif watched:
            await self._intercept(client, watched)
        elif self._rehearse and not find_origin(origin, self._sign_in_hosts):
            await client.respond(403, last=True)
        else:
            await self._tunnel(client, origin)

    def _has_password(self, head: h11.Request) -> bool:
        offered = headers_of(head).get("proxy-authorization", "").encode()
        return secrets.compare_digest(offered, basic(USER, self._password).encode())

    def _relay(self, client: HttpConnection, *, tunnelled: bool) -> "closing[Relay]":
        rehearse = self._rehearse
        return closing(
            Relay(client, self._upstream, self._witness, rehearse=rehearse, tunnelled=tunnelled)
        )

    async def _intercept(self, client: HttpConnection, origin: Origin) -> None:
        """Accept a CONNECT to a model host, and read the requests inside the tunnel."""
        try:
            inner = await client.accept_tunnel(self._tls if origin.tls else None)
        except OSError:
            self.distrusted.add(origin)
            raise
        with self._relay(inner, tunnelled=True) as relay:
            async for head in inner.requests():
                await relay.forward(head, origin, watched=True)

    async def _tunnel(self, client: HttpConnection, origin: Origin) -> None:
        try:
            server = await self._upstream.connect(origin, tunnel=True, open_tls=False)
        except UnreachableError as error:
            await client.respond(502, error.explanation, last=True)
            return
        with closing(server):
            await client.accept_tunnel()
            await _splice(client, client.raw(), server, server.raw())


def _destination(head: h11.Request) -> Origin | None:
    scheme = "https://" if head.method == b"CONNECT" else ""
    try:
        return Origin.of(scheme + head.target.decode())
    except ValueError:
        return None


class Relay:
    """Forwards one client's requests and their replies, and records the model calls."""

    def __init__(
        self,
        client: HttpConnection,
        upstream: Upstream,
        witness: Witness,
        *,
        rehearse: bool,
        tunnelled: bool,
    ) -> None:
        self._client, self._upstream, self._witness = client, upstream, witness
        self._rehearse, self._tunnelled = rehearse, tunnelled
        self._port: int = client.writer.get_extra_info("peername")[1]
        self._server: tuple[Origin, HttpConnection] | None = None

    async def forward(self, head: h11.Request, origin: Origin, *, watched: bool) -> None:
        """Forward one request and its reply, unless the tap must answer it itself."""
        body, recorder = self._client.chunks(), None
        target = head.target.decode()
        to_model = watched and bool(match_api(target))
        if to_model and head.method == b"POST":
            taken, whole = await _take_up_to(MAX_DOCUMENT, body)
            headers = headers_of(head)
            document = read_body(b"".join(taken), headers, _CONVERSATION_KEYS) if whole else {}
            request = model_request(str(origin), target, headers, document)
            recorder = await self._begin(request)
            if recorder.call.stopped or self._rehearse:
                return await self._answer(request, recorder)
            del request, document  # a reply can take minutes, and these can be megabytes
            body = _prepend(taken, body)
        elif self._rehearse and not (watched and _only_reads(head)):
            return await self._client.respond(426 if wants_websocket(head) else 404, last=True)
        try:
            server = await self._connect(origin)
            await self._send(server, head, origin, body)
            status, headers = await self._pass_head(server, recorder)
            if recorder and status == 403 and headers.get("content-type", "").startswith("text/"):
                self._witness.unreachable(self._upstream.blocked(origin))
            if status == 101:
                begin = partial(self._begin_on_socket, head, origin) if to_model else None
                await self._pass_socket(server, begin, headers)
            else:
                await self._pass_body(server, int(headers.get("content-length", -1)), recorder)
        except UnreachableError as error:
            if not to_model:
                # The CLIs retry a 502 on their start-up requests for up to 20 seconds.
                status = 400 if watched and (error.lasting or self._rehearse) else 502
                return await self._client.respond(status, error.explanation, last=True)
            # The CLI gets a dropped connection: a status would read as the provider's.
            self._witness.unreachable(error)
            raise
        finally:
            if recorder:
                recorder.end()

    def close(self) -> None:
        if self._server:
            self._server[1].close()
        self._server = None

    async def _begin(self, request: ModelRequest) -> CallRecorder:
        kind = await self._witness.classify(request, self._port)
        return CallRecorder(request, kind, self._witness)

    async def _begin_on_socket(
        self, head: h11.Request, origin: Origin, body: Document
    ) -> CallRecorder:
        target, headers = head.target.decode(), headers_of(head)
        return await self._begin(model_request(str(origin), target, headers, body))

    async def _answer(self, request: ModelRequest, recorder: CallRecorder) -> None:
        """Answer in the provider's place: a refusal, or a rehearsal's text."""
        call = recorder.call
        rehearsed = Answer(f"Rehearsal: {call.requested_model} would be asked at {call.host}.")
        reply = request.reply(_STOPPED if call.stopped else rehearsed)
        headers = [*reply.headers.items(), ("x-should-retry", "false")]
        await self._client.respond(reply.status, b"".join(reply.chunks), headers)

    async def _connect(self, origin: Origin) -> HttpConnection:
        """Connect to `origin`, or reuse the last connection if it is still open."""
        if self._server:
            connected_to, connection = self._server
            alive = not (connection.reader.at_eof() or connection.writer.is_closing())
            if connected_to == origin and alive and connection.recycle():
                return connection
        self.close()
        tunnel = self._tunnelled or origin.tls
        connection = await self._upstream.connect(origin, tunnel=tunnel, open_tls=origin.tls)
        self._server = origin, connection.inner()
        return self._server[1]

    async def _send(
        self, server: HttpConnection, head: h11.Request, origin: Origin, body: AsyncIterator[bytes]
    ) -> None:
        target = head.target
        headers = [h for h in head.headers.raw_items() if h[0].lower() not in _PROXY_HEADERS]
        if head.http_version == b"1.0" and "host" not in headers_of(head):
            headers.append((b"Host", str(origin).encode()))
        if not self._tunnelled:
            if not origin.tls and (proxy := self._upstream.network.proxy_for(origin)):
                headers += proxy.headers
            else:  # only a proxy takes the scheme and host in the target
                target = b"/" + b"".join(target.split(b"/", 3)[3:])
        await server.send(h11.Request(method=head.method, target=target, headers=headers))
        # A server may refuse a request and hang up early. Its reply must still be read.
        with suppress(ConnectionError):
            async for chunk in body:
                await server.send(h11.Data(chunk))
            await server.send(h11.EndOfMessage())

    async def _pass_head(
        self, server: HttpConnection, recorder: CallRecorder | None
    ) -> tuple[int, dict[str, str]]:
        head = await server.response()
        status, headers = head.status_code, headers_of(head)
        if recorder:
            recorder.read_head(status, headers)
        # Built anew, since h11 will not send what came in as HTTP/1.0.
        raw = head.headers.raw_items()
        await self._client.send(type(head)(status_code=status, headers=raw, reason=head.reason))
        return status, headers

    async def _pass_body(
        self, server: HttpConnection, left: int, recorder: CallRecorder | None
    ) -> None:
        """Pass on the reply. Each piece is read first, so no CLI acts on a wrong model's words."""
        while isinstance(event := await server.receive(), h11.Data):
            left -= len(event.data)
            if recorder:
                recorder.read_body(event.data)
                if left == 0:  # a plain JSON body is parsed at its end, before this piece goes
                    recorder.read_body(None)
            await self._client.send(event)
        if recorder:
            recorder.read_body(None)
        if isinstance(event, h11.EndOfMessage):
            await self._client.send(event)

    async def _pass_socket(
        self,
        server: HttpConnection,
        begin: Callable[[Document], Awaitable[CallRecorder]] | None,
        handshake: dict[str, str],
    ) -> None:
        outbound, inbound = self._client.raw(), server.raw()
        if begin:
            from router.wire.websocket import WebSocketRecorder  # most runs need no wsproto

            recorder = WebSocketRecorder(begin, handshake)
            outbound, inbound = recorder.outbound(outbound), recorder.inbound(inbound)
        await _splice(self._client, outbound, server, inbound)


async def _splice(
    client: HttpConnection,
    outbound: AsyncIterator[bytes],
    server: HttpConnection,
    inbound: AsyncIterator[bytes],
) -> None:
    """Copy both ways until both have ended, or either breaks."""
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(_copy(outbound, server))
            group.create_task(_copy(inbound, client))
    except* BROKEN:
        pass


async def _copy(source: AsyncIterator[bytes], sink: HttpConnection) -> None:
    async for data in source:
        await sink.write(data)
    if not sink.writer.can_write_eof():
        raise EOFError
    sink.writer.write_eof()


def _only_reads(head: h11.Request) -> bool:
    """Whether a request only fetches, as for remote settings that can decide the model."""
    return head.method in (b"GET", b"HEAD") and "upgrade" not in headers_of(head)


async def _take_up_to(limit: int, chunks: AsyncIterator[bytes]) -> tuple[list[bytes], bool]:
    """Read chunks until they pass `limit` bytes. Return them, and whether the body has ended."""
    taken, size = [], 0
    async for chunk in chunks:
        taken.append(chunk)
        size += len(chunk)
        if size > limit:
            break
    return taken, size <= limit


async def _prepend(first: list[bytes], rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    while first:
        yield first.pop(0)
    async for chunk in rest:
        yield chunk
