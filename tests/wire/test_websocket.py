import json

import pytest
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, Request, TextMessage
from wsproto.extensions import PerMessageDeflate

from router.wire.websocket import FrameReader


class Socket:
    def __init__(self, stream, side, extensions=()):
        self.stream, self.ws, self.extensions = stream, WSConnection(side), list(extensions)

    def send(self, message):
        self.stream.sendall(self.ws.send(message))

    def say(self, **fields):
        text = json.dumps(fields)
        self.send(TextMessage(text[:9], message_finished=False))
        self.send(TextMessage(text[9:]))

    def hear(self):
        """The next handshake or whole message; None once the peer has gone."""
        text = ""
        while True:
            for heard in self.ws.events():
                if not isinstance(heard, TextMessage):
                    return heard
                text += heard.data
                if heard.message_finished:
                    return json.loads(text)
            if not (data := self.stream.recv(4096)):
                return None
            self.ws.receive_data(data)


@pytest.fixture(params=[(), (False,), (True, 9, True, 9)], ids=["plain", "deflate", "small-window"])
def conversation(request, tapped, server):
    """A client socket to a host that answers with whatever each request's `replies` holds."""
    heard = []

    def handle(stream):
        peer = Socket(stream, ConnectionType.SERVER)
        peer.hear()
        peer.send(AcceptConnection(extensions=[PerMessageDeflate()]))
        while message := peer.hear():
            heard.append(message)
            for reply in message["replies"]:
                peer.say(**reply)

    host = server(handle)
    tap = tapped(f"http://{host}")
    client = Socket(tap.tunnel(host)[0], ConnectionType.CLIENT)
    offered = [PerMessageDeflate(*request.param)] if request.param else []
    client.send(Request(host=host, target="/v1/responses", extensions=offered))
    assert len(client.hear().extensions) == len(offered)
    return client, tap.calls, heard


def test_each_turn_on_a_websocket_is_a_call(conversation):
    client, calls, _ = conversation
    for turn in range(1, 4):
        usage = {"input_tokens": turn}
        done = {"type": "response.completed", "response": {"model": f"m-{turn}", "usage": usage}}
        client.say(type="response.create", model="m", replies=[done])
        assert client.hear() == done
    client.say(type="response.create", model="m", replies=[{"type": "error", "status": 429}])
    client.hear()
    assert [call.status for call in calls] == [200, 200, 200, 429]
    assert [(call.served_model, call.usage.input_tokens) for call in calls[:3]] == [
        ("m-1", 1),
        ("m-2", 2),
        ("m-3", 3),
    ]


def test_a_wrong_request_on_a_websocket_is_held_back(conversation):
    client, calls, heard = conversation
    client.say(type="response.create", model="wrong", replies=[])
    assert (client.hear(), heard, calls[0].stopped) == (None, [], True)


@pytest.mark.parametrize(
    "reply", [{"response": {"model": "wrong"}}, {"headers": {"OpenAI-Model": "wrong"}}]
)
def test_a_wrong_reply_on_a_websocket_ends_it(conversation, reply):
    client, calls, _ = conversation
    client.say(type="response.create", model="m", replies=[reply])
    assert (client.hear(), calls[0].served_model) == (None, "wrong")


def test_a_malformed_handshake_or_frame_is_unreadable_not_fatal():
    messages = FrameReader("permessage-deflate; server_max_window_bits", from_server=True)
    assert list(messages.feed(b"\x81\x02{}\xff\xff")) == [{}, {}]
    assert (messages.lost, list(messages.feed(b"more"))) == (True, [])
