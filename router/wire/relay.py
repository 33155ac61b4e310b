"""Carries one client's requests to their hosts and the replies back, reading the model calls."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

import h11

from router.system.lenient_json import Document
from router.wire.bodies import MAX_DOCUMENT
from router.wire.http import BROKEN, Link, UnreachableError, Upstream, headers_of, wants_websocket
from router.wire.network import Origin
from router.wire.recorder import Exchange, Witness
from router.wire.replies import reply
from router.wire.request import ModelRequest, endpoint, model_request, read_body
from router.wire.script import Step
from router.wire.websocket import Conversation

_FOR_THE_PROXY = (b"proxy-authorization", b"proxy-connection")
_CONVERSATION = ("messages", "system", "input", "instructions")
_STOPPED = Step(status=400, message="modelbind stopped this request: it is for the wrong model.")


class Relay:
    def __init__(
        self, client: Link, upstream: Upstream, witness: Witness, *, rehearse: bool, tunnelled: bool
    ) -> None:
        self._client, self._upstream, self._witness = client, upstream, witness
        self._rehearse, self._tunnelled = rehearse, tunnelled
        self._port: int = client.writer.get_extra_info("peername")[1]
        self._kept: tuple[Origin, Link] | None = None

    async def carry(self, head: h11.Request, origin: Origin, *, watched: bool) -> None:
        body, exchange = self._client.chunks(), None
        to_model = watched and bool(endpoint(head.target.decode()))
        if to_model and head.method == b"POST":
            taken, whole = await _first(MAX_DOCUMENT, body)
            headers = headers_of(head)
            document = read_body(b"".join(taken), headers, _CONVERSATION) if whole else {}
            request = model_request(str(origin), head.target.decode(), headers, document)
            exchange = await self._begin(request)
            if exchange.call.stopped or self._rehearse:
                return await self._answer(request, exchange)
            del request, document  # a reply can take minutes, and these can be megabytes
            body = _joined(taken, body)
        elif self._rehearse and not (watched and _only_reads(head)):
            return await self._client.respond(426 if wants_websocket(head) else 404, last=True)
        try:
            server = await self._connect(origin)
            await self._send(server, head, origin, body)
            status, headers = await self._pass_head(server, exchange)
            if status == 101:
                talk = Conversation(partial(self._begin_on_socket, head, origin), headers)
                await self._pass_socket(server, talk if to_model else None)
            else:
                await self._pass_body(server, int(headers.get("content-length", -1)), exchange)
        except UnreachableError as error:
            if not to_model:
                # The CLIs retry a 502 on their start-up requests for up to 20 seconds.
                status = 400 if watched and (error.lasting or self._rehearse) else 502
                return await self._client.respond(status, error.explanation, last=True)
            # The CLI gets a dropped connection: a status would read as the provider's.
            self._witness.unreachable(error)
            raise
        finally:
            if exchange:
                exchange.end()

    def close(self) -> None:
        if self._kept:
            self._kept[1].close()
        self._kept = None

    async def _begin(self, request: ModelRequest) -> Exchange:
        return Exchange(request, await self._witness.classify(request, self._port), self._witness)

    async def _begin_on_socket(self, head: h11.Request, origin: Origin, body: Document) -> Exchange:
        target, headers = head.target.decode(), headers_of(head)
        return await self._begin(model_request(str(origin), target, headers, body, websocket=True))

    async def _answer(self, request: ModelRequest, exchange: Exchange) -> None:
        call = exchange.call
        rehearsed = Step(f"Rehearsal: {call.requested_model} would be asked at {call.host}.")
        answer = reply(_STOPPED if call.stopped else rehearsed, request)
        headers = [*answer.headers.items(), ("x-should-retry", "false")]
        await self._client.respond(answer.status, b"".join(answer.chunks), headers)

    async def _connect(self, origin: Origin) -> Link:
        if self._kept:
            kept_for, link = self._kept
            alive = not (link.reader.at_eof() or link.writer.is_closing())
            if kept_for == origin and alive and link.recycle():
                return link
        self.close()
        tunnel = self._tunnelled or origin.tls
        link = await self._upstream.connect(origin, tunnel=tunnel, open_tls=origin.tls)
        self._kept = origin, link.inner()
        return self._kept[1]

    async def _send(
        self, server: Link, head: h11.Request, origin: Origin, body: AsyncIterator[bytes]
    ) -> None:
        target = head.target
        headers = [h for h in head.headers.raw_items() if h[0].lower() not in _FOR_THE_PROXY]
        if head.http_version == b"1.0" and "host" not in headers_of(head):
            headers.append((b"Host", str(origin).encode()))
        if not self._tunnelled:
            if not origin.tls and (proxy := self._upstream.network.proxy_for(origin)):
                headers += proxy.headers
            else:
                target = b"/" + b"".join(target.split(b"/", 3)[3:])
        await server.send(h11.Request(method=head.method, target=target, headers=headers))
        # A server may refuse a request and hang up before it has all of it. Its reason counts.
        with suppress(ConnectionError):
            async for chunk in body:
                await server.send(h11.Data(chunk))
            await server.send(h11.EndOfMessage())

    async def _pass_head(
        self, server: Link, exchange: Exchange | None
    ) -> tuple[int, dict[str, str]]:
        head = await server.response()
        status, headers = head.status_code, headers_of(head)
        if exchange:
            exchange.head(status, headers)
        # Built anew, since h11 will not send what came in as HTTP/1.0.
        raw = head.headers.raw_items()
        await self._client.send(type(head)(status_code=status, headers=raw, reason=head.reason))
        return status, headers

    async def _pass_body(self, server: Link, left: int, exchange: Exchange | None) -> None:
        """Each piece is read before it is passed on, so no CLI acts on a wrong model's words."""
        while isinstance(event := await server.receive(), h11.Data):
            left -= len(event.data)
            if exchange:
                exchange.body(event.data)
                if left == 0:
                    exchange.body(None)
            await self._client.send(event)
        if exchange:
            exchange.body(None)
        if isinstance(event, h11.EndOfMessage):
            await self._client.send(event)

    async def _pass_socket(self, server: Link, talk: Conversation | None) -> None:
        outbound, inbound = self._client.raw(), server.raw()
        if talk:
            outbound, inbound = talk.outbound(outbound), talk.inbound(inbound)
        await splice(self._client, outbound, server, inbound)


async def splice(
    client: Link, outbound: AsyncIterator[bytes], server: Link, inbound: AsyncIterator[bytes]
) -> None:
    """Copy both ways until both have ended, or either breaks."""
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(_copy(outbound, server))
            group.create_task(_copy(inbound, client))
    except* BROKEN:
        pass


async def _copy(source: AsyncIterator[bytes], sink: Link) -> None:
    async for data in source:
        await sink.write(data)
    if not sink.writer.can_write_eof():
        raise EOFError
    sink.writer.write_eof()


def _only_reads(head: h11.Request) -> bool:
    """Such as fetching an organisation's settings, which can decide the model."""
    return head.method in (b"GET", b"HEAD") and "upgrade" not in headers_of(head)


async def _first(limit: int, chunks: AsyncIterator[bytes]) -> tuple[list[bytes], bool]:
    """Bytes up to about `limit`, and whether they are all."""
    taken, size = [], 0
    async for chunk in chunks:
        taken.append(chunk)
        if (size := size + len(chunk)) > limit:
            break
    return taken, size <= limit


async def _joined(first: list[bytes], rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    while first:
        yield first.pop(0)
    async for chunk in rest:
        yield chunk
