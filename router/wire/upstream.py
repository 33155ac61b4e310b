"""Connections from the tap to the outside."""

import asyncio
import ssl

import h11

from router.wire.link import BROKEN, READ_SIZE, Link
from router.wire.network import Network, Proxy
from router.wire.origins import Origin, find

CONNECT_SECONDS = 30


class UnreachableError(OSError):
    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting
        """Trying again cannot help."""
        self.explanation = f"modelbind: {message}\n".encode()


class Upstream:
    def __init__(self, network: Network) -> None:
        self.network = network
        self._contexts: dict[bool, ssl.SSLContext] = {}

    async def connect(self, origin: Origin, *, tunnel: bool, open_tls: bool) -> Link:
        """Reach `origin`, or without `tunnel` the proxy that takes plain requests for it."""
        proxy = self.network.proxy_for(origin)
        way = f"{origin} through the proxy {proxy.origin}" if proxy else str(origin)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return await self._connect(origin, proxy, tunnel, open_tls)
        except ssl.SSLCertVerificationError as error:
            message = f"the certificate of {way} is not trusted: {error.verify_message}"
            raise UnreachableError(message, lasting=True) from error
        except BROKEN as error:
            lasting = isinstance(error, UnreachableError) and error.lasting
            message = f"cannot reach {way}: {str(error) or 'timed out'}"
            raise UnreachableError(message, lasting=lasting) from error

    async def _connect(
        self, origin: Origin, proxy: Proxy | None, tunnel: bool, open_tls: bool
    ) -> Link:
        first = proxy.origin if proxy else origin
        reader, writer = await asyncio.open_connection(
            first.host, first.port, limit=READ_SIZE, happy_eyeballs_delay=0.25
        )
        try:
            if proxy and proxy.origin.tls:
                await writer.start_tls(await self._tls(first), server_hostname=first.host)
            link = Link(reader, writer, server=False)
            if proxy and tunnel:
                await _ask_for_tunnel(link, origin, proxy)
            if open_tls:
                await writer.start_tls(await self._tls(origin), server_hostname=origin.host)
        except BaseException:
            writer.transport.abort()
            raise
        return link

    async def _tls(self, origin: Origin) -> ssl.SSLContext:
        verify = not find(origin, self.network.unverified)
        if verify not in self._contexts:
            try:
                self._contexts[verify] = await asyncio.to_thread(self.network.tls_context, verify)
            except OSError as error:
                message = f"a CA file or client certificate cannot be loaded: {error}"
                raise UnreachableError(message, lasting=True) from error
        return self._contexts[verify]


async def _ask_for_tunnel(link: Link, origin: Origin, proxy: Proxy) -> None:
    headers = [(b"Host", origin.authority.encode()), *proxy.headers]
    await link.send(
        h11.Request(method="CONNECT", target=origin.authority, headers=headers), h11.EndOfMessage()
    )
    status = (await link.response()).status_code
    if not 200 <= status < 300:
        raise UnreachableError(f"it answered {status}", lasting=status in (403, 407))
