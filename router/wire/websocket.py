"""Reads Responses on a WebSocket, while the frames pass through as they are."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import suppress

from wsproto.extensions import Extension, PerMessageDeflate
from wsproto.frame_protocol import FrameProtocol, ParseFailed

from router.system.lenient_json import Document, text
from router.wire.bodies import MAX_DOCUMENT, UNREADABLE, document
from router.wire.recorder import Exchange, StoppedError

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")


class Messages:
    """The messages that travel one way. One that cannot be read comes out empty."""

    def __init__(self, negotiated: str, *, from_server: bool) -> None:
        extensions: list[Extension] = []
        if negotiated.startswith(PerMessageDeflate.name):
            # The default window is the largest, so it reads whatever parameters were agreed.
            extensions.append(PerMessageDeflate())
            extensions[0].finalize(PerMessageDeflate.name)
        self._frames = FrameProtocol(client=from_server, extensions=extensions)
        self._message = bytearray()
        self.unfinished = False
        self.lost = False
        """The framing itself was not understood, so nothing more can be read."""

    def feed(self, data: bytes) -> Iterator[Document]:
        if self.lost:
            return
        self._frames.receive_bytes(data)
        try:
            for frame in self._frames.received_frames():
                if frame.opcode.iscontrol() or isinstance(frame.payload, tuple):
                    continue
                payload = frame.payload
                self._message += payload.encode() if isinstance(payload, str) else payload
                if len(self._message) > MAX_DOCUMENT:
                    raise ParseFailed("too large")
                self.unfinished = not frame.message_finished
                if frame.message_finished:
                    yield self._take()
        except ParseFailed:
            self.lost, self.unfinished, self._message = True, False, bytearray()
            yield {}

    def _take(self) -> Document:
        message, self._message = self._message, bytearray()
        with suppress(*UNREADABLE):
            return document(message)
        return {}


class Conversation:
    """Pairs each request on one socket with its events, which come in the same order."""

    def __init__(
        self, begin: Callable[[Document], Awaitable[Exchange]], handshake: Mapping[str, str]
    ) -> None:
        self._begin, self._handshake = begin, handshake
        self._extensions = handshake.get("sec-websocket-extensions", "")
        self._waiting: deque[Exchange] = deque()
        self._latest: Exchange | None = None
        self._replies = Messages(self._extensions, from_server=True)

    async def outbound(self, source: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Hold each message back until it is whole and allowed."""
        messages, held = Messages(self._extensions, from_server=False), bytearray()
        async for data in source:
            held += data
            for body in messages.feed(data):
                if not body or "model" in body or body.get("type") == "response.create":
                    self._latest = await self._begin(body)
                    if self._latest.call.stopped:
                        raise StoppedError
                    self._latest.call.readable &= not self._replies.lost
                    self._waiting.append(self._latest)
            if not messages.unfinished:
                yield bytes(held)
                held.clear()

    async def inbound(self, source: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for data in source:
            for event in self._replies.feed(data):
                if exchange := self._waiting[0] if self._waiting else self._latest:
                    self._read(exchange, event)
            yield data

    def _read(self, exchange: Exchange, event: Document) -> None:
        call, kind = exchange.call, text(event, "type")
        call.readable &= bool(event)
        if kind == "error" and not call.status:
            status = event.get("status")
            call.status = status if isinstance(status, int) else 500
        elif "response" in event and not call.status:
            request_id = text(event, "response", "id")
            exchange.head(200, {**self._handshake, "request-id": request_id})
        exchange.event(event)
        if kind in _LAST_EVENTS and self._waiting:
            self._waiting.popleft().end()
