"""A request to a model, in any of the three APIs."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote

from attrs import field, frozen

from router.wire.bodies import UNREADABLE, Json, document, expanded, objects_at, text_at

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
    body: Json = field(repr=False)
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
            text_at(self.body, "output_config", "effort")
            or text_at(self.body, "reasoning", "effort")
            or text_at(self.body, "reasoning_effort")
        )

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer. Responses may also list them among the input."""
        holders = [self.body, self.body.get("toolConfig"), *objects_at(self.body, "input")]
        offered = [tool for holder in holders for tool in objects_at(holder, "tools")]
        return [
            text_at(tool, "name") or text_at(tool, "function", "name") or str(tool.get("type"))
            for group in offered
            for tool in objects_at(group, "tools") or [group]
        ]

    @property
    def prompt(self) -> str:
        """All that was said in the user's name."""
        return "\n".join(_text(item) for item in self._items if item.get("role") == "user")

    @property
    def tool_results(self) -> list[str]:
        results = []
        for item in self._items:
            if item.get("role") == "tool" or str(item.get("type")).endswith("call_output"):
                results.append(_text(item))
            blocks = objects_at(item, "content")
            results += [_text(block) for block in blocks if block.get("type") == "tool_result"]
        return results

    @property
    def _items(self) -> list[Json]:
        return objects_at(self.body, "messages") or objects_at(self.body, "input")


def _text(item: Json) -> str:
    key = "output" if "output" in item else "content"
    parts = (text_at(part, "text") for part in objects_at(item, key))
    return text_at(item, key) or "\n".join(filter(None, parts))


def endpoint(target: str) -> tuple[Api, str | None] | None:
    """The API that a path belongs to, and the model that it names; None if no model answers it."""
    path = unquote(target.partition("?")[0])
    for api, pattern in _ENDPOINTS:
        if found := pattern.search(path):
            return api, found.groupdict().get("model")
    return None


def model_request(
    host: str, target: str, headers: Mapping[str, str], body: Json, *, websocket: bool = False
) -> ModelRequest:
    api, in_path = endpoint(target) or ("unknown", None)
    return ModelRequest(
        api=api,
        host=host,
        path=target.partition("?")[0],
        model=in_path or text_at(body, "model"),
        headers=headers,
        body=body,
        websocket=websocket,
    )


def read_body(data: bytes, headers: Mapping[str, str], without: Collection[str] = ()) -> Json:
    with suppress(*UNREADABLE):
        return document(expanded(data, headers.get("content-encoding", "")), without)
    return {}
