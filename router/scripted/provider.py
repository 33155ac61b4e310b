"""A scripted model provider on loopback, which the real CLIs accept. It forwards nothing."""

import asyncio
import json
import ssl
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Self

import h11
from attrs import define, evolve, field, frozen
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, CloseConnection, Ping, TextMessage

from router.system.lenient_json import Document
from router.wire.apis.base import INPUT_TOKENS, Answer
from router.wire.http import HttpConnection, headers_of, listening, loopback_socket, wants_websocket
from router.wire.request import ModelRequest, Reply, match_api, model_request, read_body

__all__ = ["ModelRequest", "ScriptedProvider", "Step"]

_JSON = [("content-type", "application/json")]
# Each CLI's shell tool, and the argument that takes the command.
_SHELL_TOOLS = {
    "Bash": "command",
    "exec_command": "cmd",
    "shell_command": "command",
    "terminal": "command",
    "mcp__terminal": "command",
}


@frozen
class Step(Answer):
    """One reply of a script, and the requests that it is for."""

    shell: str | None = None
    """Run this command with whichever shell tool the request offers."""
    delay: float = 0
    times: int = 1
    repeat: bool = False
    if_model: str | None = None
    when: Callable[[ModelRequest], bool] | None = None
    side: bool = False
    """For requests that offer no tools, which no other step answers."""

    def fits(self, request: ModelRequest, has_tools: bool) -> bool:
        return (
            self.side != has_tools
            and self.if_model in (None, request.model)
            and (self.when is None or self.when(request))
        )

    def answer_to(self, request: ModelRequest) -> Answer:
        """The step, with `shell` turned into a call of a tool that the request offers."""
        if self.shell is None:
            return self
        for tool, argument in _SHELL_TOOLS.items():
            if tool in request.tools:
                return evolve(self, tool=tool, input={argument: self.shell})
        if "exec" in request.tools:  # the only tool takes JavaScript, which calls the others
            call = f"tools.exec_command({json.dumps({'cmd': self.shell})})"
            return evolve(self, tool="exec", input=f"text(await {call})")
        return evolve(self, text="No shell tool was offered.")


Director = Callable[[ModelRequest], Step | Sequence[Step]]
"""A script as a function. It returns a step, or all the steps of the request's conversation."""


class Script:
    """Picks each request's step: the first that fits and is not used up, else the answer `done`."""

    def __init__(self, steps: Iterable[Step] | Director = ()) -> None:
        self._steps = steps if callable(steps) else list(steps)

    def next(self, request: ModelRequest) -> Step:
        if request.warm_up:
            return Step()
        # On a WebSocket, a later turn carries only what is new.
        has_tools = bool(request.tools or request.body.get("previous_response_id"))
        if not isinstance(self._steps, list):
            return _directed(self._steps, request) if has_tools else Step()
        for at, step in enumerate(self._steps):
            if step.fits(request, has_tools):
                if not step.repeat:
                    left = [evolve(step, times=step.times - 1)] if step.times > 1 else []
                    self._steps[at : at + 1] = left
                return step
        return Step()


def _directed(director: Director, request: ModelRequest) -> Step:
    steps = director(request)
    if isinstance(steps, Step):
        return steps
    done = len(request.tool_results)
    return steps[done] if done < len(steps) else Step()


@define
class Endpoint:
    """The provider's HTTP API: it answers model calls from a script, and keeps the requests."""

    script: Script
    websocket: bool = False
    """Accept WebSockets. Otherwise an upgrade gets 426, and clients use HTTP at once."""
    documents: dict[str, Document] = field(
        factory=lambda: {"/count_tokens": {"input_tokens": INPUT_TOKENS}}
    )
    """Fixed answers to other requests, by the end of their path."""
    requests: list[ModelRequest] = field(factory=list)

    async def answer(self, connection: HttpConnection, head: h11.Request) -> None:
        headers, target = headers_of(head), head.target.decode()
        path = target.partition("?")[0]
        data = b"".join([chunk async for chunk in connection.chunks()])
        if wants_websocket(head):
            await (
                self._serve_websocket(connection, head)
                if self.websocket
                else connection.respond(426)
            )
        elif head.method == b"POST" and match_api(target):
            reply, cut = await self._reply(head, read_body(data, headers))
            start = h11.Response(status_code=reply.status, headers=list(reply.headers.items()))
            await connection.send(start, *map(h11.Data, reply.chunks))
            if not cut:
                await connection.send(h11.EndOfMessage())
        elif found := [it for end, it in self.documents.items() if path.endswith(end)]:
            await connection.respond(200, json.dumps(found[0]).encode(), _JSON)
        else:
            await connection.respond(404)

    async def _serve_websocket(self, connection: HttpConnection, head: h11.Request) -> None:
        socket = WSConnection(ConnectionType.SERVER)
        socket.initiate_upgrade_connection(list(head.headers), head.target)
        list(socket.events())
        await connection.write(socket.send(AcceptConnection()))
        text = ""
        async for data in connection.raw():
            socket.receive_data(data)
            for event in socket.events():
                if isinstance(event, Ping | CloseConnection):
                    await connection.write(socket.send(event.response()))
                elif isinstance(event, TextMessage):
                    text += event.data
                    if not event.message_finished:
                        continue
                    reply, cut = await self._reply(head, read_body(text.encode(), {}))
                    for sent in reply.events:
                        await connection.write(socket.send(TextMessage(json.dumps(sent))))
                    if cut:
                        return
                    text = ""

    async def _reply(self, head: h11.Request, body: Document) -> tuple[Reply, bool]:
        """The next step's reply, and whether to drop the connection after it."""
        headers = headers_of(head)
        request = model_request(headers.get("host", ""), head.target.decode(), headers, body)
        self.requests.append(request)
        step = self.script.next(request)
        await asyncio.sleep(step.delay)
        return request.reply(step.answer_to(request)), step.cut


class ScriptedProvider:
    """Serves every API that the tap reads, under any path prefix, from a thread of its own.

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

    async def _serve(self, connection: HttpConnection, tunnelled: bool = False) -> None:
        async for head in connection.requests():
            self.log.append(f"{head.method.decode()} {head.target.decode()}")
            offered = headers_of(head).get("proxy-authorization")
            secure = head.target.endswith(b":443")
            if not tunnelled and self.proxy_authorization not in (None, offered):
                await connection.respond(407, headers=[("proxy-authenticate", "Basic")])
            elif head.method != b"CONNECT":
                await self.endpoint.answer(connection, head)
            elif secure and not self.tls:
                await connection.respond(403)
            else:
                inner = await connection.accept_tunnel(self.tls if secure else None)
                await self._serve(inner, tunnelled=True)
