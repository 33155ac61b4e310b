"""A scripted model provider on loopback, which the real CLIs accept. It forwards nothing."""

import asyncio
import json
import ssl
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Self

import h11
from attrs import define, field
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, CloseConnection, Ping, TextMessage

from router.system.lenient_json import Document
from router.wire.bodies import UNREADABLE, document
from router.wire.http import Link, headers_of, listening, loopback_socket, wants_websocket
from router.wire.replies import INPUT_TOKENS, Reply, reply
from router.wire.request import ModelRequest, endpoint, model_request, read_body
from router.wire.script import Director, Script, Step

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


__all__ = ["ModelRequest", "ScriptedProvider", "Step"]


class ScriptedProvider:
    """Serves Messages, Responses and Chat Completions under any path prefix.

        with ScriptedProvider([Step(shell="touch a"), Step("Made a.")]) as provider:
            ...  # point a CLI at provider.url

    It can also stand in for a proxy and everything behind it. With `tls` it then answers for
    HTTPS hosts, and with `proxy_authorization` it demands that header.
    """

    def __init__(
        self,
        steps: Iterable[Step] | Director = (),
        *,
        websocket: bool = False,
        tls: ssl.SSLContext | None = None,
        proxy_authorization: str | None = None,
    ) -> None:
        self.endpoint = Endpoint(Script(steps), websocket)
        self.tls, self.proxy_authorization = tls, proxy_authorization
        self._stop: Future[None] = Future()
        self.requests = self.endpoint.requests
        """The model requests so far."""
        self.log: list[str] = []
        """The method and target of every request, CONNECT included."""

    def play(self, steps: Iterable[Step] | Director) -> None:
        """Replace what is left of the script."""
        self.endpoint.script = Script(steps)

    def __enter__(self) -> Self:
        self._socket = loopback_socket()
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._thread = threading.Thread(target=asyncio.run, args=(self._run(),), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    async def _run(self) -> None:
        async with listening(self._serve, self._socket):
            await asyncio.wrap_future(self._stop)

    async def _serve(self, link: Link, tunnelled: bool = False) -> None:
        async for head in link.requests():
            self.log.append(f"{head.method.decode()} {head.target.decode()}")
            offered = headers_of(head).get("proxy-authorization")
            secure = head.target.endswith(b":443")
            if not tunnelled and self.proxy_authorization not in (None, offered):
                await link.respond(407, headers=[("proxy-authenticate", "Basic")])
            elif head.method != b"CONNECT":
                await self.endpoint.answer(link, head)
            elif secure and not self.tls:
                await link.respond(403)
            else:
                await self._serve(await link.accept_tunnel(self.tls if secure else None), True)
