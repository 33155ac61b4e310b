"""Proxies and gateways that get between a CLI and its provider."""

import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import h11

from router.scripted.provider import Endpoint
from router.wire.http import wants_websocket


def intercept(monkeypatch, respond):
    """Let `respond(connection, head)` answer in the provider's place, by returning a coroutine."""
    usual = Endpoint.answer

    async def answer(endpoint, connection, head):
        if not (response := respond(connection, head)):
            response = usual(endpoint, connection, head)
        else:
            [_ async for _ in connection.chunks()]
        await response

    monkeypatch.setattr(Endpoint, "answer", answer)


def refuse_websockets(monkeypatch, status=403):
    intercept(monkeypatch, lambda peer, head: wants_websocket(head) and peer.respond(status))


def block_with_a_page(monkeypatch, blocks=lambda head: True):
    page = b"<html><head><title>Blocked</title></head><body>Against policy</body></html>"
    kind = [("content-type", "text/html")]
    intercept(monkeypatch, lambda peer, head: blocks(head) and peer.respond(403, page, kind))


def add_events_that_are_not_json(monkeypatch):
    """As some gateways keep a stream alive. claude and codex skip them, and the tap cannot."""
    usual = Endpoint._reply

    async def reply(endpoint, head, body):
        found, cut = await usual(endpoint, head, body)
        found.chunks.insert(0, b"event: keep-alive\ndata: still here\n\n")
        return found, cut

    monkeypatch.setattr(Endpoint, "_reply", reply)


def speak_gemini(monkeypatch):
    candidate = {"content": {"role": "model", "parts": [{"text": "done"}]}, "finishReason": "STOP"}
    whole = json.dumps({"candidates": [candidate]}).encode()

    def respond(peer, head: h11.Request):
        if b":streamGenerateContent" in head.target:
            kind = [("content-type", "text/event-stream")]
            return peer.respond(200, b"data: %s\n\n" % whole, kind)
        return b":generateContent" in head.target and peer.respond(200, whole)

    intercept(monkeypatch, respond)


@contextmanager
def socks_proxy(provider):
    """Yield the URL of a SOCKS5 proxy, behind which the provider answers for every host."""
    provider.proxy_authorization = None
    behind = ("127.0.0.1", urlsplit(provider.url).port)

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            if client.recv(512)[:1] != b"\x05":
                return
            client.sendall(b"\x05\x00")
            port = int.from_bytes(client.recv(512)[-2:])
            with socket.create_connection(behind) as server:
                server.sendall(b"CONNECT host:%d HTTP/1.1\r\nHost: host\r\n\r\n" % port)
                server.recv(512)
                client.sendall(b"\x05\x00\x00\x01" + bytes(6))
                threading.Thread(target=copy, args=(server, client), daemon=True).start()
                copy(client, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"socks5h://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
