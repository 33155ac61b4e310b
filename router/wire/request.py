"""A request to a model, read through its API's module, and a scripted reply to it."""

import json
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from urllib.parse import unquote

from attrs import evolve, field, frozen

from router.system.lenient_json import Document, text
from router.wire.apis import APIS, UNKNOWN_API
from router.wire.apis.base import Answer, Api
from router.wire.bodies import UNREADABLE, decompress, parse_object


@frozen
class Reply:
    """A scripted reply, as `events` for a WebSocket and as `chunks` for HTTP."""

    status: int
    headers: Mapping[str, str]
    events: list[Document]
    chunks: list[bytes]


@frozen(kw_only=True)
class ModelRequest:
    """One request to a model. It holds credentials and the conversation, so it is never stored."""

    api: Api = field(repr=lambda api: api.name)
    host: str
    path: str
    model: str | None
    streamed: bool
    headers: Mapping[str, str] = field(repr=False)
    """By lower-case name."""
    body: Document = field(repr=False)
    """Empty when it could not be read."""

    @property
    def readable(self) -> bool:
        return bool(self.body) and self.api is not UNKNOWN_API

    @property
    def warm_up(self) -> bool:
        """Whether it only opens a WebSocket session, and generates nothing."""
        return self.api.is_warm_up(self.body)

    @property
    def effort(self) -> str | None:
        """The reasoning effort. A gateway may take it in another API's field."""
        efforts = (api.effort(self.body) for api in (self.api, *APIS))
        return next(filter(None, efforts), None)

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return self.api.tools(self.body)

    @property
    def prompt(self) -> str:
        """The text of all the user's messages."""
        return "\n".join(self.api.prompts(self.body))

    @property
    def tool_results(self) -> list[str]:
        return self.api.tool_results(self.body)

    def reply(self, answer: Answer) -> Reply:
        """Write `answer` as this request's API would send it."""
        key = uuid.uuid4().hex[:12]
        if answer.status == 200:
            answer = evolve(answer, served=answer.served or self.model)
            whole, events = self.api.reply(answer, self.body, key)
            if answer.cut and not answer.stream_error:
                events = events[:1]
        else:
            whole = self.api.error(answer)
            events = [whole]
        if answer.status == 200 and self.streamed:
            content_type, chunks = self.api.stream(events, answer, self.path)
        else:
            content_type, chunks = "application/json", [json.dumps(whole).encode()]
        headers = {"content-type": content_type, "request-id": f"req_{key}", **answer.headers}
        return Reply(answer.status, headers, events, chunks)


def match_api(target: str) -> tuple[Api, dict[str, str | None]] | None:
    """The API that a request's target belongs to, and its pattern's groups. None for other URLs."""
    path = unquote(target.partition("?")[0])
    for api in (*APIS, UNKNOWN_API):
        for pattern in api.paths:
            if found := pattern.search(path):
                return api, found.groupdict()
    return None


def model_request(
    host: str, target: str, headers: Mapping[str, str], body: Document
) -> ModelRequest:
    """Read a request. A model that is named in the path outranks the body's."""
    api, in_path = match_api(target) or (UNKNOWN_API, {})
    return ModelRequest(
        api=api,
        host=host,
        path=target.partition("?")[0],
        model=in_path.get("model") or text(body, "model") or None,
        streamed=bool(in_path.get("stream") or body.get("stream")),
        headers=headers,
        body=body,
    )


def read_body(data: bytes, headers: Mapping[str, str], without: Collection[str] = ()) -> Document:
    """A request's JSON, less the keys in `without`. Empty if it cannot be read."""
    with suppress(*UNREADABLE):
        return parse_object(decompress(data, headers.get("content-encoding", "")), without)
    return {}
