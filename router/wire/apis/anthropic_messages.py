"""Anthropic's Messages API, also as Bedrock and Vertex serve it."""

import base64
import json
import re
import struct
import zlib

from router.system.lenient_json import Document, tables, text
from router.wire.apis import base
from router.wire.apis.base import INPUT_TOKENS, OUTPUT_TOKENS, Answer, Api, UsageFields


def _tool_results(body: Document) -> list[str]:
    blocks = [block for message in tables(body, "messages") for block in tables(message, "content")]
    return [base.content_text(block) for block in blocks if block.get("type") == "tool_result"]


def _fallback_models(event: Document) -> list[str]:
    """A `fallback` block marks the point at which the server moved to another model."""
    if "content_block" not in event and "content" not in event:  # most events of a stream
        return []
    blocks = (event.get("content_block"), *tables(event, "content"))
    return [text(block, "to", "model") for block in blocks if text(block, "type") == "fallback"]


def _reply(answer: Answer, body: Document, key: str) -> tuple[Document, list[Document]]:
    if answer.tool:
        call: Document = {"type": "tool_use", "id": f"toolu_{key}", "name": answer.tool}
        empty, block = {**call, "input": {}}, {**call, "input": answer.input}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.input)}
    else:
        empty, block = {"type": "text", "text": ""}, {"type": "text", "text": answer.text}
        delta = {"type": "text_delta", "text": answer.text}
    stop = {"stop_reason": answer.stop or ("tool_use" if answer.tool else "end_turn")}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    head = {"id": f"msg_{key}", "type": "message", "role": "assistant", "model": answer.served}
    whole = {**head, **stop, "content": [block], "usage": usage}
    started: Document = {**head, "content": [], "usage": {**usage, "output_tokens": 1}}
    start = {"type": "message_start", "message": started}
    if answer.stream_error:
        return whole, [start, {"type": "error", "error": base.stream_error(answer)}]
    return whole, [
        start,
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def _stream(events: list[Document], answer: Answer, path: str) -> tuple[str, list[bytes]]:
    if path.endswith("/invoke-with-response-stream"):
        return "application/vnd.amazon.eventstream", [_bedrock_frame(event) for event in events]
    return base.named_events(events)


def _bedrock_frame(event: Document) -> bytes:
    headers = b"\x0b:event-type\x07\x00\x05chunk\x0d:message-type\x07\x00\x05event"
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    sizes = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = sizes + zlib.crc32(sizes).to_bytes(4) + headers + payload
    return frame + zlib.crc32(frame).to_bytes(4)


API = Api(
    name="messages",
    paths=(
        re.compile(r"/messages/?$"),
        re.compile(r"/model/(?P<model>.+)/invoke(?P<stream>-with-response-stream)?$"),  # Bedrock
        re.compile(r"/models/(?!count-tokens)(?P<model>[^/]+):(streamR|r)awPredict$"),  # Vertex
    ),
    conversation_keys=("messages", "system"),
    effort=lambda body: text(body, "output_config", "effort"),
    tools=base.tool_names,
    prompts=lambda body: base.texts_by_role(body, "user"),
    tool_results=_tool_results,
    envelope="message",
    fallback_models=_fallback_models,
    usage=UsageFields(
        parts_key="iterations",
        input=("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
        output=("output_tokens",),
        cache_read=("cache_read_input_tokens",),
        cache_write=("cache_creation_input_tokens",),
    ),
    reply=_reply,
    stream=_stream,
)
