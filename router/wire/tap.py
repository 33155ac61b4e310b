"""The tap: a forward proxy on loopback that reads the calls to a run's model hosts."""

import secrets
import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing

import h11

from router.wire.http import Link, UnreachableError, Upstream, headers_of, listening
from router.wire.network import Network, Origin, basic, find
from router.wire.recorder import Witness
from router.wire.relay import Relay, splice

USER = "modelbind"
_MAX_REMEMBERED = 20


class Tap:
    """In a rehearsal it answers model calls itself, and tunnels to `sign_in_hosts` alone."""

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
        """The first few that were asked for. They explain a run that showed no model call."""
        self.distrusted: set[Origin] = set()
        """Model hosts for which a client would not finish the handshake."""
        if secure := [origin for origin in model_hosts if origin.tls]:
            from router.wire.certificates import issue

            identity = issue(secure)
            self.root_pem, self._tls = identity.root_pem, identity.server

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Yield the proxy's URL, which holds the run's credential."""
        async with listening(self._serve) as port:
            yield f"http://{USER}:{self._password}@127.0.0.1:{port}"

    async def _serve(self, client: Link) -> None:
        with self._relay(client, tunnelled=False) as relay:
            async for head in client.requests():
                if not self._is_ours(head):
                    challenge = [("proxy-authenticate", f'Basic realm="{USER}"')]
                    await client.respond(407, headers=challenge, last=True)
                elif origin := _destination(head):
                    await self._route(client, relay, head, origin)
                else:
                    await client.respond(400, last=True)

    async def _route(self, client: Link, relay: Relay, head: h11.Request, origin: Origin) -> None:
        watched = find(origin, self._model_hosts)
        if not watched and len(self.other_hosts) < _MAX_REMEMBERED:
            self.other_hosts.add(origin)
        if head.method != b"CONNECT":
            await relay.carry(head, origin, watched=bool(watched))
        elif watched:
            await self._open(client, watched)
        elif self._rehearse and not find(origin, self._sign_in_hosts):
            await client.respond(403, last=True)
        else:
            await self._tunnel(client, origin)

    def _is_ours(self, head: h11.Request) -> bool:
        offered = headers_of(head).get("proxy-authorization", "").encode()
        return secrets.compare_digest(offered, basic(USER, self._password).encode())

    def _relay(self, client: Link, *, tunnelled: bool) -> "closing[Relay]":
        rehearse = self._rehearse
        return closing(
            Relay(client, self._upstream, self._witness, rehearse=rehearse, tunnelled=tunnelled)
        )

    async def _open(self, client: Link, origin: Origin) -> None:
        try:
            inner = await client.accept_tunnel(self._tls if origin.tls else None)
        except OSError:
            self.distrusted.add(origin)
            raise
        with self._relay(inner, tunnelled=True) as relay:
            async for head in inner.requests():
                await relay.carry(head, origin, watched=True)

    async def _tunnel(self, client: Link, origin: Origin) -> None:
        try:
            server = await self._upstream.connect(origin, tunnel=True, open_tls=False)
        except UnreachableError as error:
            await client.respond(502, error.explanation, last=True)
            return
        with closing(server):
            await client.accept_tunnel()
            await splice(client, client.raw(), server, server.raw())


def _destination(head: h11.Request) -> Origin | None:
    scheme = "https://" if head.method == b"CONNECT" else ""
    try:
        return Origin.of(scheme + head.target.decode())
    except ValueError:
        return None
