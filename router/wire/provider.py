"""A scripted model provider on loopback, which the real CLIs accept. It forwards nothing."""

import asyncio
import ssl
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Self

from router.wire.endpoint import Endpoint
from router.wire.link import Link, headers_of
from router.wire.listener import listening, loopback_socket
from router.wire.request import ModelRequest
from router.wire.script import Director, Script, Step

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
