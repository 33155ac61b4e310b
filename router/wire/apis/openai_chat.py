"""OpenAI's Chat Completions API, which most gateways and local servers also speak."""

import json
import re

from router.system.lenient_json import Document, text
from router.wire.apis import base
from router.wire.apis.base import INPUT_TOKENS, OUTPUT_TOKENS, Answer, Api, UsageFields


def _reply(answer: Answer, body: Document, key: str) -> tuple[Document, list[Document]]:
    message: Document = {"role": "assistant", "content": answer.text}
    if answer.tool:
        function = {"name": answer.tool, "arguments": json.dumps(answer.input)}
        call = {"index": 0, "id": f"call_{key}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    last = {"index": 0, "finish_reason": answer.stop or ("tool_calls" if answer.tool else "stop")}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    head = {"id": f"chat_{key}", "object": "chat.completion", "created": 0, "model": answer.served}
    whole = {**head, "choices": [{**last, "message": message}], "usage": usage}
    chunk = {**head, "object": "chat.completion.chunk"}
    start = {**chunk, "choices": [{"index": 0, "delta": message, "finish_reason": None}]}
    if answer.stream_error:
        return whole, [start, {"type": "error", "error": base.stream_error(answer)}]
    return whole, [
        start,
        {**chunk, "choices": [{**last, "delta": {}}]},
        {**chunk, "choices": [], "usage": usage},
    ]


def _stream(events: list[Document], answer: Answer, path: str) -> tuple[str, list[bytes]]:
    chunks = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
    return "text/event-stream", chunks if answer.cut else [*chunks, b"data: [DONE]\n\n"]


API = Api(
    name="chat",
    paths=(re.compile(r"/chat/completions/?$"),),
    conversation_keys=("messages",),
    effort=lambda body: text(body, "reasoning_effort"),
    tools=base.tool_names,
    prompts=lambda body: base.texts_by_role(body, "user"),
    tool_results=lambda body: base.texts_by_role(body, "tool"),
    usage=UsageFields(
        details_key="prompt_tokens_details",
        input=("prompt_tokens",),
        output=("completion_tokens",),
        cache_read=("cached_tokens",),
        cache_write=("cache_write_tokens",),
    ),
    reply=_reply,
    stream=_stream,
)
