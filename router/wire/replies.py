"""A step, put into the words of the API that was asked. Nothing here touches a socket."""

import base64
import json
import struct
import uuid
import zlib
from collections.abc import Mapping

from attrs import evolve, frozen

from router.system.lenient_json import Document
from router.wire.request import ModelRequest
from router.wire.script import Step

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10

_SHELL_ARGUMENTS = {
    "Bash": "command",
    "exec_command": "cmd",
    "shell_command": "command",
    "terminal": "command",
    "mcp__terminal": "command",
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@frozen
class Reply:
    status: int
    headers: Mapping[str, str]
    events: list[Document]
    """For a WebSocket."""
    chunks: list[bytes]
    """For HTTP."""


def reply(step: Step, request: ModelRequest) -> Reply:
    key = uuid.uuid4().hex[:12]
    if step.status != 200:
        kind = _ERROR_TYPES.get(step.status, "api_error")
        error = {"type": kind, "code": step.code, "message": step.message}
        whole: Document = {"type": "error", "status": step.status, "error": error}
        events = [whole]
    else:
        build = {"messages": _messages, "responses": _responses}.get(request.api, _chat)
        model = step.served or request.model
        whole, events = build(_with_shell_tool(step, request.tools), model, key)
        if request.warm_up:
            events = [events[0], {**events[-1], "response": {**whole, "output": [], "usage": None}}]
        elif step.stream_error:
            events = [events[0], _stream_error(step, request, whole)]
        elif step.cut:
            events = events[:1]
    content_type, chunks = _encoded(step, request, whole, events)
    headers = {"content-type": content_type, "request-id": f"req_{key}", **step.headers}
    return Reply(step.status, headers, events, chunks)


def _with_shell_tool(step: Step, offered: list[str]) -> Step:
    if step.shell is None:
        return step
    for tool, argument in _SHELL_ARGUMENTS.items():
        if tool in offered:
            return evolve(step, tool=tool, input={argument: step.shell})
    if "exec" in offered:  # the only tool takes JavaScript, which calls the others
        call = f"tools.exec_command({json.dumps({'cmd': step.shell})})"
        return evolve(step, tool="exec", input=f"text(await {call})")
    return evolve(step, text="No shell tool was offered.")


def _messages(step: Step, model: str | None, key: str) -> tuple[Document, list[Document]]:
    if step.tool:
        block: Document = {"type": "tool_use", "id": f"toolu_{key}", "name": step.tool}
        empty, block = {**block, "input": {}}, {**block, "input": step.input}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.input)}
    else:
        empty, block = {"type": "text", "text": ""}, {"type": "text", "text": step.text}
        delta = {"type": "text_delta", "text": step.text}
    stop = {"stop_reason": step.stop or ("tool_use" if step.tool else "end_turn")}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    start = {"id": f"msg_{key}", "type": "message", "role": "assistant", "model": model}
    start_usage = {**usage, "output_tokens": 1}
    return {**start, **stop, "content": [block], "usage": usage}, [
        {"type": "message_start", "message": {**start, "content": [], "usage": start_usage}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def _responses(step: Step, model: str | None, key: str) -> tuple[Document, list[Document]]:
    item: Document
    if not step.tool:
        content = [{"type": "output_text", "text": step.text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": content}
    else:
        item = {"call_id": f"call_{key}", "name": step.tool}
        if isinstance(step.input, str):
            item |= {"type": "custom_tool_call", "input": step.input}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(step.input)}
        if step.namespace:
            item["namespace"] = step.namespace
    item["status"] = "completed"
    start = {"id": f"resp_{key}", "object": "response", "created_at": 0, "model": model}
    usage = _totalled(input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS)
    whole = {**start, "status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": {**start, "status": "in_progress", "output": []}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def _chat(step: Step, model: str | None, key: str) -> tuple[Document, list[Document]]:
    message: Document = {"role": "assistant", "content": step.text}
    if step.tool:
        function = {"name": step.tool, "arguments": json.dumps(step.input)}
        call = {"index": 0, "id": f"call_{key}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    last = {"index": 0, "finish_reason": step.stop or ("tool_calls" if step.tool else "stop")}
    usage = _totalled(prompt_tokens=INPUT_TOKENS, completion_tokens=OUTPUT_TOKENS)
    chunk = {"id": f"chat_{key}", "object": "chat.completion.chunk", "created": 0, "model": model}
    whole = {**chunk, "object": "chat.completion", "choices": [{**last, "message": message}]}
    return {**whole, "usage": usage}, [
        {**chunk, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**chunk, "choices": [{**last, "delta": {}}]},
        {**chunk, "choices": [], "usage": usage},
    ]


def _totalled(**tokens: int) -> Document:
    return {**tokens, "total_tokens": sum(tokens.values())}


def _stream_error(step: Step, request: ModelRequest, whole: Document) -> Document:
    error = {"type": step.stream_error, "code": step.stream_error, "message": step.message}
    if request.api == "responses":
        failed = {**whole, "status": "failed", "output": [], "error": error}
        return {"type": "response.failed", "response": failed}
    return {"type": "error", "error": error}


def _encoded(
    step: Step, request: ModelRequest, whole: Document, events: list[Document]
) -> tuple[str, list[bytes]]:
    if step.status != 200 or not request.streamed:
        return "application/json", [json.dumps(whole).encode()]
    if request.path.endswith("/invoke-with-response-stream"):
        return "application/vnd.amazon.eventstream", [_bedrock_frame(event) for event in events]
    if request.api == "chat":
        texts = [f"data: {json.dumps(event)}\n\n" for event in events]
        texts += [] if step.cut else ["data: [DONE]\n\n"]
    else:
        texts = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]
    return "text/event-stream", [text.encode() for text in texts]


def _bedrock_frame(event: Document) -> bytes:
    headers = b"\x0b:event-type\x07\x00\x05chunk\x0d:message-type\x07\x00\x05event"
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    sizes = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = sizes + zlib.crc32(sizes).to_bytes(4) + headers + payload
    return frame + zlib.crc32(frame).to_bytes(4)
