"""The `Api` value that each provider API's module exports, and the helpers that they share."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from attrs import field, frozen

from router.system.lenient_json import Document, tables, text

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
"""The usage that every scripted reply reports."""

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@frozen
class Answer:
    """What a scripted reply says, in any API: text, a tool call, or with `status` an error."""

    text: str = "done"
    tool: str | None = None
    input: Mapping[str, Any] | str = field(factory=dict)
    """A string makes a free-form call, as Responses has for `apply_patch`."""
    namespace: str | None = None
    stop: str | None = None
    """The stop reason, in the API's own word."""
    served: str | None = None
    """The model that the reply names, if not the one that was asked for."""

    status: int = 200
    message: str = "scripted error"
    code: str | None = None
    headers: Mapping[str, str] = field(factory=dict)
    cut: bool = False
    """Drop the connection in mid-answer."""
    stream_error: str | None = None
    """Answer 200, then send an error event of this type."""


@frozen(kw_only=True)
class UsageFields:
    """Where a reply has its token counts. Each figure is the sum of the counts named for it."""

    key: str = "usage"
    details_key: str | None = None
    """An object within the usage that holds more counts."""
    parts_key: str | None = None
    """A list within the usage, with the counts of each step that the server took."""
    input: tuple[str, ...]
    """All of the input, cached or not."""
    output: tuple[str, ...]
    cache_read: tuple[str, ...]
    cache_write: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.input, *self.output, *self.cache_read, *self.cache_write)


def error_body(answer: Answer) -> Document:
    """An HTTP error in a shape that both Anthropic's and OpenAI's clients read."""
    kind = _ERROR_TYPES.get(answer.status, "api_error")
    error = {"type": kind, "code": answer.code, "message": answer.message}
    return {"type": "error", "status": answer.status, "error": error}


@frozen(kw_only=True)
class Api:
    """How to recognise one provider API, read its requests and replies, and answer in it."""

    name: str
    """As receipts store it."""
    paths: tuple[re.Pattern[str], ...]
    """A group `model` is the requested model, and a group `stream` asks for a streamed reply."""

    # Reading a request's body.
    conversation_keys: tuple[str, ...]
    """The long parts, which the tap skips. Only the scripted provider reads them."""
    effort: Callable[[Document], str]
    tools: Callable[[Document], list[str]]
    prompts: Callable[[Document], list[str]]
    tool_results: Callable[[Document], list[str]]
    is_warm_up: Callable[[Document], bool] = lambda body: False

    # Reading a reply, or one event of a stream.
    envelope: str | None = None
    """The key under which an event holds the reply."""
    model_key: str = "model"
    fallback_models: Callable[[Document], list[str]] | None = None
    """The models that the server says it moved to during the reply."""
    usage: UsageFields

    # Writing a scripted reply.
    reply: Callable[[Answer, Document, str], tuple[Document, list[Document]]]
    """From an answer, the request's body and a new id: the reply whole, and as events."""
    error: Callable[[Answer], Document] = error_body
    stream: Callable[[list[Document], Answer, str], tuple[str, list[bytes]]]
    """From the events, the answer and the request's path: the content type and the chunks."""


def tool_names(*holders: object) -> list[str]:
    """The names in each holder's `tools` list. A namespace stands for the tools in it."""
    entries = [entry for holder in holders for entry in tables(holder, "tools")]
    tools = [tool for entry in entries for tool in tables(entry, "tools") or [entry]]
    return [text(it, "name") or text(it, "function", "name") or str(it.get("type")) for it in tools]


def content_text(item: Document, key: str = "content") -> str:
    """The text of a message's content, which is a string or a list of parts."""
    parts = (text(part, "text") for part in tables(item, key))
    return text(item, key) or "\n".join(filter(None, parts))


def texts_by_role(body: Document, role: str, key: str = "messages") -> list[str]:
    return [content_text(item) for item in tables(body, key) if item.get("role") == role]


def stream_error(answer: Answer) -> Document:
    return {"type": answer.stream_error, "code": answer.stream_error, "message": answer.message}


def named_events(events: list[Document]) -> tuple[str, list[bytes]]:
    """Server-sent events, each named by its `type`."""
    texts = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return "text/event-stream", [text.encode() for text in texts]
