"""Helpers that write and read HTTP as raw bytes."""

import json
from http.client import HTTPResponse

VENDOR = "api.vendor.test"


def post(target="/v1/messages", model="m", headers="", body=None, host=VENDOR):
    body = body or json.dumps({"model": model, "stream": True, "tools": [{"name": "t"}]}).encode()
    head = f"POST {target} HTTP/1.1\r\nHost: {host}\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def ok(body, headers=""):
    return f"HTTP/1.1 200 OK\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


def event(**fields):
    return f"data: {json.dumps(fields)}\n\n".encode()


def ask(client, request):
    client.sendall(request)
    response = HTTPResponse(client)
    response.begin()
    return response.status, response.read()


def take(stream, size):
    data = b""
    while len(data) < size and (more := stream.recv(size - len(data))):
        data += more
    return data


def take_request(stream):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (more := stream.recv(1)):
        head += more
    size = int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0] or 0)
    return head + take(stream, size)


def until_closed(stream):
    return take(stream, 2**20)


def answering(response, seen=None):
    def handle(stream):
        while request := take_request(stream):
            if seen is not None:
                seen.append(request)
            stream.sendall(response)

    return handle
