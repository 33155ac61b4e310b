"""Answers model requests from a script, over HTTP or a WebSocket."""

import asyncio
import json
from contextlib import suppress

import h11
from attrs import define, field
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, CloseConnection, Ping, TextMessage

from router.documents import Document
from router.wire.bodies import UNREADABLE, document
from router.wire.link import Link, headers_of, wants_websocket
from router.wire.replies import INPUT_TOKENS, Reply, reply
from router.wire.request import ModelRequest, endpoint, model_request, read_body
from router.wire.script import Script

_JSON = [("content-type", "application/json")]


@define
class Endpoint:
    script: Script
    websocket: bool = False
    """Otherwise an upgrade gets 426, and clients use HTTP at once."""
    documents: dict[str, Document] = field(
        factory=lambda: {"/count_tokens": {"input_tokens": INPUT_TOKENS}}
    )
    """Fixed answers to other requests, by the end of their path."""
    requests: list[ModelRequest] = field(factory=list)

    async def answer(self, link: Link, head: h11.Request) -> None:
        headers, target = headers_of(head), head.target.decode()
        path = target.partition("?")[0]
        data = b"".join([chunk async for chunk in link.chunks()])
        if wants_websocket(head):
            await (self._converse(link, head) if self.websocket else link.respond(426))
        elif head.method == b"POST" and endpoint(target):
            body = read_body(data, headers)
            answer, cut = await self._reply(model_request(_host(head), target, headers, body))
            start = h11.Response(status_code=answer.status, headers=list(answer.headers.items()))
            await link.send(start, *map(h11.Data, answer.chunks))
            if not cut:
                await link.send(h11.EndOfMessage())
        elif found := [it for end, it in self.documents.items() if path.endswith(end)]:
            await link.respond(200, json.dumps(found[0]).encode(), _JSON)
        else:
            await link.respond(404)

    async def _converse(self, link: Link, head: h11.Request) -> None:
        socket = WSConnection(ConnectionType.SERVER)
        socket.initiate_upgrade_connection(list(head.headers), head.target)
        list(socket.events())
        await link.write(socket.send(AcceptConnection()))
        text = ""
        async for data in link.raw():
            socket.receive_data(data)
            for event in socket.events():
                if isinstance(event, Ping | CloseConnection):
                    await link.write(socket.send(event.response()))
                elif isinstance(event, TextMessage):
                    text += event.data
                    if not event.message_finished:
                        continue
                    answer, cut = await self._reply(_framed_request(head, text))
                    for sent in answer.events:
                        await link.write(socket.send(TextMessage(json.dumps(sent))))
                    if cut:
                        return
                    text = ""

    async def _reply(self, request: ModelRequest) -> tuple[Reply, bool]:
        self.requests.append(request)
        step = self.script.next(request)
        await asyncio.sleep(step.delay)
        return reply(step, request), step.cut


def _framed_request(head: h11.Request, text: str) -> ModelRequest:
    body = {}
    with suppress(*UNREADABLE):
        body = document(text)
    return model_request(_host(head), head.target.decode(), headers_of(head), body, websocket=True)


def _host(head: h11.Request) -> str:
    return headers_of(head).get("host", "")
