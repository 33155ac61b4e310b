"""The tap beside mitmdump 12, with TLS on both sides of each. Set MITMDUMP, or put it on PATH."""

import json
import os
import shutil
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import urlsplit

import psutil

sys.path.insert(0, str(Path(__file__).parents[2]))

from router.wire.certificates import issue
from router.wire.network import Origin, basic
from tests.benchmarks.paired import report, seconds

MB = 2**20
SOURCE = Path(subprocess.__file__).read_text() * 5  # an agent's context is mostly code
TEXTS = [{"type": "text", "text": SOURCE[at : at + 1900]} for at in range(0, 380_000, 1900)]
MESSAGES = [{"role": "user", "content": [text]} for text in TEXTS]
REQUEST = json.dumps({"model": "m", "stream": True, "messages": MESSAGES}).encode()
START = b'data: {"type": "message_start", "message": {"model": "m"}}\n\n'
DELTA = b'data: {"type": "content_block_delta", "delta": {"text": "%s"}}\n\n' % (b"x" * 1000)

# With `inside`, what a dispatch has loaded anyway is imported before the clock starts.
TAPS = """
import sys, time
port, roots, count, inside = sys.argv[1:]
before = 0
if inside:
    import psutil, router.runs.runner
    before = psutil.Process().memory_info().rss
started = time.perf_counter()
if inside:
    import router.runs.attachments.wire
import asyncio, contextlib, json, pathlib
from router.wire.network import Network, Origin
from router.wire.tap import Tap

class Witness:
    async def classify(self, request, port): return "main"
    def record(self, call): self.call = call
    def allows(self, call): return call.readable and call.requested_model == "m"

async def main():
    network, found = Network(roots=(pathlib.Path(roots),)), []
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(int(count)):
            tap = Tap([Origin("localhost", int(port))], network, Witness())
            found.append((await stack.enter_async_context(tap.serving()), tap.root_pem))
        print(json.dumps([found, time.perf_counter() - started, before]), flush=True)
        await asyncio.Future()
asyncio.run(main())
"""


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        blocks, block = int(self.headers["blocks"]), DELTA * 64
        self.send_response_only(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", len(START) + blocks * len(block))
        self.end_headers()
        self.wfile.write(START)
        for _ in range(blocks):
            self.wfile.write(block)


@contextmanager
def provider(folder):
    identity = issue([Origin("localhost")])
    (folder / "provider.pem").write_text(identity.root_pem)
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.socket = identity.server.wrap_socket(server.socket, server_side=True)
        process = get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        yield server.server_port
        process.terminate()


@contextmanager
def spawned(*argv):
    with subprocess.Popen(list(map(str, argv)), stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def taps(folder, port, count=1, inside=""):
    """Yields the process, each tap's URL and root, the start-up time, and the memory before."""
    began = time.perf_counter()
    with spawned(sys.executable, "-c", TAPS, port, folder / "provider.pem", count, inside) as it:
        found, took, before = json.loads(it.stdout.readline())
        yield it, found, took if inside else time.perf_counter() - began, before


@contextmanager
def mitmdump(folder, program):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    trust = f"ssl_verify_upstream_trusted_ca={folder / 'provider.pem'}"
    options = ("--listen-host", "127.0.0.1", "-p", port, "--set", f"confdir={folder}")
    began = time.perf_counter()
    with spawned(program, "-q", *options, "--set", trust) as process:
        while process.poll() is None:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.005)
        took, root = time.perf_counter() - began, (folder / "mitmproxy-ca-cert.pem").read_text()
        yield process, [(f"http://127.0.0.1:{port}", root)], took, 0


def client(port, url, root):
    """A function that makes one model call, on a connection that it keeps."""
    proxy = urlsplit(url or f"//localhost:{port}")
    context = ssl.create_default_context(cadata=root)
    connection = HTTPSConnection(proxy.hostname, proxy.port, context=context)
    if url:
        credential = {"Proxy-Authorization": basic(proxy.username, proxy.password)}
        connection.set_tunnel("localhost", port, credential)

    def call(megabytes=0):
        connection.request("POST", "/v1/messages", REQUEST, {"blocks": megabytes * 16})
        response = connection.getresponse()
        assert response.status == 200
        assert sum(map(len, iter(lambda: response.read(MB), b""))) > megabytes * MB

    return call


def resident(process):
    return psutil.Process(process.pid).memory_info().rss


def peak_during(process, actions):
    peak = 0
    with ThreadPoolExecutor(len(actions)) as pool:
        running = [pool.submit(action) for action in actions]
        while not all(future.done() for future in running):
            peak = max(peak, resident(process))
            time.sleep(0.01)
    for future in running:
        future.result()
    return peak


def ratio(name, ours, theirs, unit, target=None):
    report(name, f"{ours / theirs:.2f}x ({ours:.1f} {unit} / {theirs:.1f} {unit})", target)


def against_mitmdump(folder, port, program):
    def start_up(starting):
        with starting as (_, _, took, _):
            return took * 1000

    start_up(mitmdump(folder, program))  # its first start also makes a CA
    rounds = [
        (
            start_up(taps(folder, port, inside="yes")),
            start_up(taps(folder, port)),
            start_up(mitmdump(folder, program)),
        )
        for _ in range(7)
    ]
    inside, alone, theirs = map(statistics.median, zip(*rounds, strict=True))
    ratio("Tap start-up, in a dispatch / mitmdump", inside, theirs, "ms", "0.25")
    ratio("Tap start-up, as a process of its own / mitmdump", alone, theirs, "ms")

    with taps(folder, port, inside="yes") as ours, mitmdump(folder, program) as mitm:
        direct = client(port, None, (folder / "provider.pem").read_text())
        calls = direct, client(port, *ours[1][0]), client(port, *mitm[1][0])
        rounds = [[seconds(call) * 1000 for call in calls] for _ in range(500)]
        added = [statistics.median(times[at] - times[0] for times in rounds) for at in (1, 2)]
        name = f"Tap's added latency on {len(REQUEST) // 1000} KB / mitmdump's"
        ratio(name, *added, "ms", "0.5")
        memory = (resident(ours[0]) - ours[3]) / MB, resident(mitm[0]) / MB
        ratio("Tap's added memory / mitmdump's", *memory, "MB", "0.5")


def flat_memory(folder, port):
    with taps(folder, port) as (process, found, _, _):
        call = client(port, *found[0])
        small = peak_during(process, [lambda: call(10)])
        large = peak_during(process, [lambda: call(1024)])
    ratio("Tap's peak memory, 1 GB stream / 10 MB stream", large / MB, small / MB, "MB", "flat")
    with taps(folder, port, count=32) as (process, found, _, _):
        calls = [client(port, *tap) for tap in found]
        peaks = [
            peak_during(process, [lambda call=call, size=size: call(size) for call in calls]) / MB
            for size in (3, 32)
        ]
    ratio("Peak memory of 32 taps at once, 32 MB each / 3 MB each", *peaks[::-1], "MB", "flat")


def main():
    program = os.environ.get("MITMDUMP") or shutil.which("mitmdump")
    with tempfile.TemporaryDirectory() as name, provider(folder := Path(name)) as port:
        if program:
            against_mitmdump(folder, port, program)
        else:
            report("Tap / mitmdump", "not run: set MITMDUMP to mitmdump 12")
        flat_memory(folder, port)


if __name__ == "__main__":
    main()
