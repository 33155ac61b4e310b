import gzip
import json
import socket
import ssl
import threading
import tracemalloc
from http.client import HTTPResponse

import brotli
import pytest
import zstandard
from cryptography import x509

from router.scripted.provider import ScriptedProvider, Step
from router.wire.certificates import issue
from router.wire.network import ClientCertificate, Network, Origin, Proxy, basic
from tests.wire.raw import VENDOR, answering, ask, event, ok, post, take, take_request, until_closed

CODECS = {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstandard.compress}


@pytest.fixture
def company(tmp_path):
    """An authenticated proxy that inspects TLS, and the network of a user who trusts it."""
    identity = issue([Origin(VENDOR), Origin("other.test")])
    root = tmp_path / "company.pem"
    root.write_text(identity.root_pem)
    with ScriptedProvider(tls=identity.server, proxy_authorization=basic("me", "p@ss")) as provider:
        proxy = Proxy.of(provider.url.replace("//", "//me:p%40ss@"))
        yield provider, Network(https_proxy=proxy, http_proxy=proxy, roots=(root,))


def test_no_byte_changes_in_either_direction(tapped, server):
    seen = []
    response = ok(event(model="m"), "X-OddCase: a\r\nSet-Cookie: 1\r\nset-cookie: 2\r\n")
    host = server(answering(response, seen))
    request = post("/v1/messages?beta=true", headers="x-API-key: k\r\nAccept-Encoding: br\r\n")
    client, _ = tapped(f"http://{host}").tunnel(host)
    for _ in range(2):
        client.sendall(request)
        assert take(client, len(response)) == response
    assert seen == [request, request]


def test_a_plain_request_loses_only_what_was_meant_for_the_proxy(tapped, server):
    seen = []
    host = server(answering(ok(b"{}"), seen))
    tap = tapped(f"http://{host}")
    for_proxy = f"{tap.credential}Proxy-Connection: keep-alive\r\n"
    assert ask(tap.connect(), post(f"http://{host}/v1/messages?a=/b", headers=for_proxy))[0] == 200
    assert seen == [post("/v1/messages?a=/b")]


@pytest.mark.parametrize("offered", ["", f"Proxy-Authorization: {basic('modelbind', 'guess')}\r\n"])
def test_it_serves_nobody_without_the_runs_credential(tapped, server, offered):
    seen = []
    host = server(answering(ok(b"{}"), seen))
    tap = tapped(f"http://{host}")
    assert ask(tap.connect(), post(f"http://{host}/v1/messages", headers=offered))[0] == 407
    tap.credential = offered
    assert tap.tunnel(host)[1] == 407
    assert seen == tap.calls == []


def test_a_stream_is_passed_on_before_it_ends(tapped, server):
    first, received = b"HTTP/1.0 200 OK\r\n\r\n" + event(model="m"), threading.Event()

    def handle(stream):
        take_request(stream)
        stream.sendall(first)
        received.wait(20)
        stream.sendall(event(usage={"output_tokens": 7}))

    host = server(handle)
    tap = tapped(f"http://{host}")
    client, _ = tap.tunnel(host)
    client.sendall(post())
    response = HTTPResponse(client)
    response.begin()
    assert response.read(len(event(model="m"))) == event(model="m")
    assert tap.calls[0].usage is None
    received.set()
    response.read()
    assert tap.calls[0].usage.output_tokens == 7


def test_a_request_for_the_wrong_model_opens_no_connection(tapped, server):
    connections = []
    host = server(connections.append)
    tap = tapped(f"http://{host}")
    assert ask(tap.tunnel(host)[0], post(model="wrong"))[0] == 400
    assert (connections, tap.calls[0].stopped) == ([], True)


@pytest.mark.parametrize(
    "response",
    [
        ok(event(model="wrong", text="SAID")),
        ok(b'{"model": "wrong", "text": "SAID"}'),
        ok(event(model="m", text="SAID"), "OpenAI-Model: wrong\r\n"),
    ],
)
def test_a_wrong_models_words_never_reach_the_client(tapped, server, response):
    host = server(answering(response))
    tap = tapped(f"http://{host}")
    client, _ = tap.tunnel(host)
    client.sendall(post())
    assert b"SAID" not in until_closed(client)
    assert tap.calls[0].served_model == "wrong"


@pytest.mark.parametrize("encoding", CODECS)
def test_compressed_bodies_are_read_and_passed_on_compressed(tapped, server, encoding):
    seen, header = [], f"Content-Encoding: {encoding}\r\n"
    answer = CODECS[encoding](event(model="served"))
    host = server(answering(ok(answer, header), seen))
    tap = tapped(f"http://{host}")
    request = post(headers=header, body=CODECS[encoding](b'{"model": "asked"}'))
    assert ask(tap.tunnel(host)[0], request) == (200, answer)
    (call,) = tap.calls
    assert (call.requested_model, call.served_model, seen) == ("asked", "served", [request])


@pytest.mark.parametrize(
    ("request_", "body", "headers"),
    [
        (post(body=b"\x00not json"), event(model="m"), ""),
        (post(), b"\x01\x02", "Content-Encoding: novel\r\n"),
        (post(), b"not gzip", "Content-Encoding: gzip\r\n"),
        (post(), b"<html>Sign in to the Wi-Fi</html>", ""),
        (post(), event(model="m") + b"data: {half\n\n", ""),
    ],
)
def test_what_cannot_be_read_is_relayed_and_marked(tapped, server, request_, body, headers):
    seen = []
    host = server(answering(ok(body, headers), seen))
    tap = tapped(f"http://{host}")
    assert ask(tap.tunnel(host)[0], request_) == (200, body)
    assert (seen, tap.calls[0].readable) == ([request_], False)


def test_a_request_past_the_limit_is_relayed_whole(tapped, server, monkeypatch):
    monkeypatch.setattr("router.wire.tap.MAX_DOCUMENT", 1000)
    seen, request = [], post(body=json.dumps({"model": "m", "pad": "x" * 900_000}).encode())
    host = server(answering(ok(b"{}"), seen))
    tap = tapped(f"http://{host}")
    assert ask(tap.tunnel(host)[0], request)[0] == 200
    assert (seen, tap.calls[0].readable) == ([request], False)


def test_memory_does_not_grow_with_a_stream(tapped, server):
    piece, pieces = event(delta="x" * 100_000), 400

    def handle(stream):
        take_request(stream)
        stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (len(piece) * pieces))
        for _ in range(pieces):
            stream.sendall(piece)

    host = server(handle)
    client, _ = tapped(f"http://{host}").tunnel(host)
    tracemalloc.start()
    client.sendall(post())
    response = HTTPResponse(client)
    response.begin()
    size = sum(map(len, iter(lambda: response.read(2**16), b"")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == len(piece) * pieces
    assert peak < size / 4


def test_it_reconnects_when_the_host_has_hung_up(tapped, server):
    def once(stream):
        take_request(stream)
        stream.sendall(ok(b"{}"))
        stream.shutdown(socket.SHUT_WR)
        hung_up.set()

    hung_up = threading.Event()
    host = server(once)
    tap = tapped(f"http://{host}")
    client, _ = tap.tunnel(host)
    assert ask(client, post())[0] == 200
    hung_up.wait(20)
    tap.tunnel(host)  # by the end of this round trip the tap has seen the hang-up
    assert ask(client, post())[0] == 200


def test_other_hosts_are_tunnelled_with_their_own_certificate(tapped, company):
    provider, network = company
    tap = tapped(f"https://{VENDOR}", network=network)
    client, _ = tap.tunnel("other.test:443", tls=True, trusting=network.roots[0].read_text())
    assert ask(client, post(model="wrong"))[0] == 200
    assert (tap.calls, provider.requests[0].model) == ([], "wrong")


def test_a_tunnel_carries_a_greeting_and_a_half_close(tapped, server):
    def handle(stream):
        stream.sendall(b"hello ")
        stream.sendall(until_closed(stream).upper())

    client, _ = tapped().tunnel(server(handle))
    client.sendall(b"bye")
    client.shutdown(socket.SHUT_WR)
    assert until_closed(client) == b"hello BYE"


def test_it_chains_to_an_authenticated_inspecting_proxy(tapped, company):
    provider, network = company
    tap = tapped(f"https://{VENDOR}", "http://plain.test", network=network)
    assert ask(tap.tunnel(f"{VENDOR}:443", tls=True)[0], post())[0] == 200
    assert ask(tap.connect(), post("http://plain.test/messages", headers=tap.credential))[0] == 200
    assert provider.log == [
        f"CONNECT {VENDOR}:443",
        "POST /v1/messages",
        "POST http://plain.test/messages",
    ]
    assert "proxy-authorization" not in provider.requests[0].headers
    assert [(call.host, call.served_model) for call in tap.calls] == [
        (VENDOR, "m"),
        ("plain.test", "m"),
    ]


def test_it_chains_to_a_proxy_that_itself_uses_tls(tapped, server, tmp_path):
    identity, seen = issue([Origin("127.0.0.1")]), []
    (tmp_path / "ca.pem").write_text(identity.root_pem)
    proxy = Proxy.of("https://" + server(answering(ok(b"{}"), seen), identity.server))
    network = Network(http_proxy=proxy, roots=(tmp_path / "ca.pem",))
    tap = tapped("http://plain.test", network=network)
    assert ask(tap.connect(), post("http://plain.test/messages", headers=tap.credential))[0] == 200
    assert seen == [post("http://plain.test/messages")]


def test_no_proxy_is_honoured_on_the_far_side(tapped, server, company):
    provider, network = company
    host = server(answering(ok(b"{}")))
    tap = tapped(
        f"http://{host}", network=Network(http_proxy=network.http_proxy, no_proxy="127.0.0.0/8")
    )
    assert ask(tap.tunnel(host)[0], post()) == (200, b"{}")
    assert provider.log == []


@pytest.mark.parametrize(
    ("fault", "words"), [("roots", "is not trusted"), ("name", "is not trusted"), ("login", "407")]
)
def test_nothing_is_sent_to_a_host_that_fails_verification(tapped, company, fault, words):
    provider, network = company
    host = "impostor.test" if fault == "name" else VENDOR
    proxy = Proxy.of(provider.url) if fault == "login" else network.https_proxy
    roots = () if fault == "roots" else network.roots
    tap = tapped(f"https://{host}", network=Network(https_proxy=proxy, roots=roots))
    with pytest.raises(OSError, match=r"closed|reset"):
        ask(tap.tunnel(f"{host}:443", tls=True)[0], post())
    (error,) = tap.witness.errors
    assert (words in str(error), error.lasting, provider.requests) == (True, True, [])


def test_verification_is_off_only_where_the_user_switched_it_off(tapped, company):
    network = Network(https_proxy=company[1].https_proxy, unverified=[Origin(VENDOR)])
    tap = tapped(f"https://{VENDOR}", "https://other.test", network=network)
    assert ask(tap.tunnel(f"{VENDOR}:443", tls=True)[0], post())[0] == 200
    with pytest.raises(OSError, match=r"closed|reset"):
        ask(tap.tunnel("other.test:443", tls=True)[0], post())


def test_a_missing_client_certificate_is_named(tapped, company, tmp_path):
    network = Network(https_proxy=company[1].https_proxy, client=ClientCertificate(tmp_path / "no"))
    tap = tapped(f"https://{VENDOR}", network=network)
    with pytest.raises(OSError, match=r"closed|reset"):
        ask(tap.tunnel(f"{VENDOR}:443", tls=True)[0], post())
    assert "client certificate cannot be loaded" in str(tap.witness.errors[0])


def test_the_authority_is_limited_to_the_model_hosts_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    identity = issue([Origin(VENDOR), Origin("*.region.test")])
    root = x509.load_pem_x509_certificate(identity.root_pem.encode())
    limits = root.extensions.get_extension_for_class(x509.NameConstraints)
    assert limits.critical
    assert [name.value for name in limits.value.permitted_subtrees] == [VENDOR, "region.test"]
    assert list(tmp_path.iterdir()) == []


def test_a_client_that_distrusts_the_tap_is_noted(tapped):
    tap = tapped(f"https://{VENDOR}", rehearse=True)
    with pytest.raises(ssl.SSLCertVerificationError):
        tap.tunnel(f"{VENDOR}:443", tls=True, trusting=issue([Origin(VENDOR)]).root_pem)
    for _ in range(3):
        tap.tunnel("other.test:443")  # round trips, in which the tap sees the alert
    assert tap.tap.distrusted == {Origin(VENDOR)}


def test_a_rehearsal_lets_out_only_reads_and_sign_ins(tapped, company):
    provider, network = company
    sign_in = [Origin("other.test")]
    tap = tapped(f"https://{VENDOR}", network=network, rehearse=True, sign_in_hosts=sign_in)

    def secure(request):
        return ask(tap.tunnel(f"{VENDOR}:443", tls=True)[0], request)

    def get(target, headers=""):
        return f"GET {target} HTTP/1.1\r\nHost: {VENDOR}\r\n{headers}\r\n".encode()

    assert f"m would be asked at {VENDOR}".encode() in secure(post())[1]
    assert secure(post("/v2/some-new-api"))[0] == 404
    assert secure(get("/v1/responses", "Connection: Upgrade\r\nUpgrade: websocket\r\n"))[0] == 426
    assert ask(tap.connect(), post("http://else.test/messages", headers=tap.credential))[0] == 404
    assert tap.tunnel("else.test:443")[1] == 403
    assert provider.log == []
    secure(get("/settings"))
    assert tap.tunnel("other.test:443")[1] == 200
    assert provider.log == [f"CONNECT {VENDOR}:443", "GET /settings", "CONNECT other.test:443"]


def test_a_cut_stream_stays_cut(tapped):
    with ScriptedProvider([Step(cut=True)]) as provider:
        client, _ = tapped(provider.url).tunnel(provider.url.removeprefix("http://"))
        client.sendall(post())
        received = until_closed(client)
    assert b"message_start" in received
    assert not received.endswith(b"0\r\n\r\n")
