"""OpenAI's Responses API, over HTTP or a WebSocket."""

import json
import re

from router.system.lenient_json import Document, tables, text
from router.wire.apis import base
from router.wire.apis.base import INPUT_TOKENS, OUTPUT_TOKENS, Answer, Api, UsageFields

SOCKET_REQUEST = "response.create"
LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")


def _tool_results(body: Document) -> list[str]:
    items = [item for item in tables(body, "input") if text(item, "type").endswith("call_output")]
    return [base.content_text(item, "output") for item in items]


def _is_warm_up(body: Document) -> bool:
    return body.get("generate") is False


def _output_item(answer: Answer, key: str) -> Document:
    if not answer.tool:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        return {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": content}
    item = {"call_id": f"call_{key}", "name": answer.tool}
    if isinstance(answer.input, str):
        item |= {"type": "custom_tool_call", "input": answer.input}
    else:
        item |= {"type": "function_call", "arguments": json.dumps(answer.input)}
    if answer.namespace:
        item["namespace"] = answer.namespace
    return item


def _reply(answer: Answer, body: Document, key: str) -> tuple[Document, list[Document]]:
    item = {**_output_item(answer, key), "status": "completed"}
    head = {"id": f"resp_{key}", "object": "response", "created_at": 0, "model": answer.served}
    total = INPUT_TOKENS + OUTPUT_TOKENS
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": total}
    whole = {**head, "status": "completed", "output": [item], "usage": usage}
    started = {**head, "status": "in_progress", "output": []}
    start = {"type": "response.created", "response": started}
    if _is_warm_up(body):
        empty = {**whole, "output": [], "usage": None}
        return whole, [start, {"type": "response.completed", "response": empty}]
    if answer.stream_error:
        failed = {**whole, "status": "failed", "output": [], "error": base.stream_error(answer)}
        return whole, [start, {"type": "response.failed", "response": failed}]
    return whole, [
        start,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


API = Api(
    name="responses",
    paths=(re.compile(r"/responses(/compact)?/?$"),),
    conversation_keys=("input", "instructions"),
    effort=lambda body: text(body, "reasoning", "effort"),
    tools=lambda body: base.tool_names(body, *tables(body, "input")),
    prompts=lambda body: base.texts_by_role(body, "user", "input"),
    tool_results=_tool_results,
    is_warm_up=_is_warm_up,
    envelope="response",
    usage=UsageFields(
        details_key="input_tokens_details",
        input=("input_tokens",),
        output=("output_tokens",),
        cache_read=("cached_tokens",),
        cache_write=("cache_write_tokens",),
    ),
    reply=_reply,
    stream=lambda events, answer, path: base.named_events(events),
)
