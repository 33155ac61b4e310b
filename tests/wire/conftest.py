"""A tap between a raw client and a raw server, so that tests see every byte."""

import asyncio
import socket
import ssl
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from router.wire.network import Network, Origin, basic
from router.wire.tap import Tap


class Witness:
    """Classes every call as the main loop's, and refuses the model `wrong`."""

    def __init__(self):
        self.calls, self.errors = [], []

    async def classify(self, request, client_port):
        return "main"

    def record(self, call):
        self.calls.append(call)

    def allows(self, call):
        return "wrong" not in (call.requested_model, call.served_model)

    def unreachable(self, error):
        self.errors.append(error)


class RunningTap:
    def __init__(self, stack, hosts, network, **options):
        self.witness, self._stack = Witness(), stack
        self.calls = self.witness.calls
        self.tap = Tap([Origin.of(host) for host in hosts], network, self.witness, **options)
        ready, stop = Future(), Future()

        async def serve():
            async with self.tap.serving() as url:
                ready.set_result(url)
                await asyncio.wrap_future(stop)

        thread = threading.Thread(target=asyncio.run, args=(serve(),))
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set_result, None)
        self.url = urlsplit(ready.result())
        self.credential = f"Proxy-Authorization: {basic(self.url.username, self.url.password)}\r\n"

    def connect(self):
        return self._stack.enter_context(socket.create_connection(("127.0.0.1", self.url.port), 20))

    def tunnel(self, authority, *, tls=False, trusting=None):
        """The socket, and the status of its CONNECT."""
        client = self.connect()
        client.sendall(
            f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{self.credential}\r\n".encode()
        )
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += client.recv(1)
        if tls:
            context = ssl.create_default_context(cadata=trusting or self.tap.root_pem)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            secured = context.wrap_socket(client, server_hostname=authority.rpartition(":")[0])
            client = self._stack.enter_context(secured)
        return client, int(head.split()[1])


@pytest.fixture
def witness():
    return Witness()


@pytest.fixture
def tapped():
    with ExitStack() as stack:
        yield lambda *hosts, network=None, **options: RunningTap(
            stack, hosts, network or Network(), **options
        )


@pytest.fixture
def server():
    """Starts `handle(socket)` for each connection to a loopback port, and returns its authority."""
    with ExitStack() as stack:

        def start(handle, tls=None):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            stack.callback(listener.shutdown, socket.SHUT_RDWR)

            def attend(peer):
                with suppress(OSError), tls.wrap_socket(peer, True) if tls else peer as stream:
                    handle(stream)

            def accept():
                with suppress(OSError):
                    while True:
                        peer = listener.accept()[0]
                        threading.Thread(target=attend, args=(peer,), daemon=True).start()

            threading.Thread(target=accept, daemon=True).start()
            return f"127.0.0.1:{listener.getsockname()[1]}"

        yield start
