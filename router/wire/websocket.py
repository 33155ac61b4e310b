"""Read the Responses calls on a WebSocket, and hand each to a `CallRecorder`."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import suppress

from wsproto.extensions import Extension, PerMessageDeflate
from wsproto.frame_protocol import FrameProtocol, ParseFailed

from router.system.lenient_json import Document, text
from router.wire.apis.openai_responses import LAST_EVENTS, SOCKET_REQUEST
from router.wire.bodies import MAX_DOCUMENT, UNREADABLE, parse_object
from router.wire.recorder import CallRecorder, RefusedCallError


class FrameReader:
    """Reads the JSON messages that go one way on a WebSocket. An unreadable one comes out empty."""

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
            self.lost, self.unfinished = True, False
            self._message.clear()
            yield {}

    def _take(self) -> Document:
        message, self._message = self._message, bytearray()
        with suppress(*UNREADABLE):
            return parse_object(message)
        return {}


class WebSocketRecorder:
    """Records the Responses calls on one WebSocket, whose replies come in the requests' order."""

    def __init__(
        self, begin: Callable[[Document], Awaitable[CallRecorder]], handshake: Mapping[str, str]
    ) -> None:
        self._begin, self._handshake = begin, handshake
        self._extensions = handshake.get("sec-websocket-extensions", "")
        self._waiting: deque[CallRecorder] = deque()
        self._latest: CallRecorder | None = None
        self._replies = FrameReader(self._extensions, from_server=True)

    async def outbound(self, source: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Pass on the client's bytes, holding each message back until it is whole and allowed."""
        messages, held = FrameReader(self._extensions, from_server=False), bytearray()
        async for data in source:
            held += data
            for body in messages.feed(data):
                if not body or "model" in body or body.get("type") == SOCKET_REQUEST:
                    self._latest = await self._begin(body)
                    if self._latest.call.stopped:
                        raise RefusedCallError
                    self._latest.call.readable &= not self._replies.lost
                    self._waiting.append(self._latest)
            if not messages.unfinished:
                yield bytes(held)
                held.clear()

    async def inbound(self, source: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Pass on the server's bytes, each piece after it has been read."""
        async for data in source:
            for event in self._replies.feed(data):
                if recorder := self._waiting[0] if self._waiting else self._latest:
                    self._read(recorder, event)
            yield data

    def _read(self, recorder: CallRecorder, event: Document) -> None:
        call, kind = recorder.call, text(event, "type")
        call.readable &= bool(event)
        if kind == "error" and not call.status:
            status = event.get("status")
            call.status = status if isinstance(status, int) else 500
        elif "response" in event and not call.status:
            request_id = text(event, "response", "id")
            recorder.read_head(200, {**self._handshake, "request-id": request_id})
        recorder.read_event(event)
        if kind in LAST_EVENTS and self._waiting:
            self._waiting.popleft().end()
