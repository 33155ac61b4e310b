"""A request to a model, in any of the three APIs."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote

from attrs import field, frozen

from router.system.lenient_json import Document, tables, text
from router.wire.bodies import UNREADABLE, document, expanded

Api = Literal["messages", "responses", "chat", "unknown"]

_ENDPOINTS: tuple[tuple[Api, re.Pattern[str]], ...] = (
    ("messages", re.compile(r"/messages/?$")),
    ("responses", re.compile(r"/responses(/compact)?/?$")),
    ("chat", re.compile(r"/chat/completions/?$")),
    ("messages", re.compile(r"/model/(?P<model>.+)/invoke(-with-response-stream)?$")),  # Bedrock
    ("messages", re.compile(r"/models/(?!count-tokens)(?P<model>[^/]+):(streamR|r)awPredict$")),
    ("unknown", re.compile(r"/model/(?P<model>.+)/converse(-stream)?$")),
    ("unknown", re.compile(r"/models/(?P<model>[^/]+):(streamG|g)enerateContent$")),
)


@frozen(kw_only=True)
class ModelRequest:
    """It holds credentials and the conversation, so it stays in memory and out of `repr`."""

    api: Api
    host: str
    path: str
    model: str | None
    headers: Mapping[str, str] = field(repr=False)
    """By lower-case name."""
    body: Document = field(repr=False)
    """Empty when it could not be read."""
    websocket: bool = False

    @property
    def readable(self) -> bool:
        return bool(self.body) and self.api != "unknown"

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream")) or self.path.endswith("-stream")

    @property
    def warm_up(self) -> bool:
        """Opens a WebSocket session, and generates nothing."""
        return self.body.get("generate") is False

    @property
    def effort(self) -> str | None:
        return (
            text(self.body, "output_config", "effort")
            or text(self.body, "reasoning", "effort")
            or text(self.body, "reasoning_effort")
            or None
        )

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer. Responses may also list them among the input."""
        holders = [self.body, self.body.get("toolConfig"), *tables(self.body, "input")]
        offered = [tool for holder in holders for tool in tables(holder, "tools")]
        return [
            text(tool, "name") or text(tool, "function", "name") or str(tool.get("type"))
            for group in offered
            for tool in tables(group, "tools") or [group]
        ]

    @property
    def prompt(self) -> str:
        """All that was said in the user's name."""
        return "\n".join(_said(item) for item in self._items if item.get("role") == "user")

    @property
    def tool_results(self) -> list[str]:
        results = []
        for item in self._items:
            if item.get("role") == "tool" or str(item.get("type")).endswith("call_output"):
                results.append(_said(item))
            blocks = tables(item, "content")
            results += [_said(block) for block in blocks if block.get("type") == "tool_result"]
        return results

    @property
    def _items(self) -> list[Document]:
        return tables(self.body, "messages") or tables(self.body, "input")


def _said(item: Document) -> str:
    key = "output" if "output" in item else "content"
    parts = (text(part, "text") for part in tables(item, key))
    return text(item, key) or "\n".join(filter(None, parts))


def endpoint(target: str) -> tuple[Api, str | None] | None:
    """The API that a path belongs to, and the model that it names; None if no model answers it."""
    path = unquote(target.partition("?")[0])
    for api, pattern in _ENDPOINTS:
        if found := pattern.search(path):
            return api, found.groupdict().get("model")
    return None


def model_request(
    host: str, target: str, headers: Mapping[str, str], body: Document, *, websocket: bool = False
) -> ModelRequest:
    api, in_path = endpoint(target) or ("unknown", None)
    return ModelRequest(
        api=api,
        host=host,
        path=target.partition("?")[0],
        model=in_path or text(body, "model") or None,
        headers=headers,
        body=body,
        websocket=websocket,
    )


def read_body(data: bytes, headers: Mapping[str, str], without: Collection[str] = ()) -> Document:
    with suppress(*UNREADABLE):
        return document(expanded(data, headers.get("content-encoding", "")), without)
    return {}
