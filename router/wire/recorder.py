"""What is kept of one model call. Nothing else of the traffic outlives it."""

import re
import time
from collections.abc import Mapping
from typing import Protocol

from receipts.model_names import same_model
from receipts.schema import Call, CallClass, Usage
from router.system.lenient_json import Document, tables, text
from router.wire.bodies import UNREADABLE, Body
from router.wire.http import UnreachableError
from router.wire.request import ModelRequest

_MODEL_HEADERS = ("openai-model", "x-openai-model")
_ID_HEADERS = ("request-id", "x-request-id", "x-oai-request-id", "x-amzn-requestid")
_AWS_ACCOUNT = re.compile(r"(?<=:)\d{12}(?=:)")


class Witness(Protocol):
    """Whoever runs the tap. The tap knows APIs; the witness knows the run."""

    async def classify(self, request: ModelRequest, client_port: int) -> CallClass: ...

    def record(self, call: Call) -> None:
        """A call begins. The tap goes on filling it in."""

    def allows(self, call: Call) -> bool:
        """Asked before a request leaves, and before a reply that names a model is passed on."""

    def unreachable(self, error: UnreachableError) -> None: ...


class StoppedError(ConnectionAbortedError):
    """The witness objected, so the connection is dropped."""


class Exchange:
    def __init__(self, request: ModelRequest, kind: CallClass, witness: Witness) -> None:
        self._witness, self._began = witness, time.monotonic()
        self._body: Body | None = None
        self._understood = False
        self._names: set[str] = set()
        self._counts: dict[str, int] = {}
        self.call = Call(
            host=request.host,
            api=request.api,
            call_class=kind,
            requested_model=_kept(request.model),
            effort=_kept(request.effort),
            readable=request.readable,
        )
        witness.record(self.call)
        self.call.stopped = not witness.allows(self.call)

    def head(self, status: int, headers: Mapping[str, str]) -> None:
        self.call.status = status
        self.call.request_id = _kept(next(filter(None, map(headers.get, _ID_HEADERS)), None))
        if 200 <= status < 300:
            self._named_in(headers)
            try:
                encoding, kind = headers.get("content-encoding"), headers.get("content-type")
                self._body = Body(encoding or "", kind or "")
            except UNREADABLE:
                self.call.readable = False

    def body(self, data: bytes | None) -> None:
        """Read the next bytes of the reply; None is its end."""
        if not (body := self._body):
            return
        try:
            for event in body.end() if data is None else body.feed(data):
                self.event(event)
        except UNREADABLE:
            self.call.readable, self._body = False, None
        if data is None:
            self.call.readable &= self._understood
            self._body = None

    def event(self, event: Document) -> None:
        self._understood = True
        for part in (event, event.get("message"), event.get("response")):
            if isinstance(part, dict):
                self._served(text(part, "model"))
                if isinstance(headers := part.get("headers"), dict):
                    self._named_in({name.lower(): value for name, value in headers.items()})
                if isinstance(usage := part.get("usage"), dict):
                    self._count(usage)
        # Messages marks the point at which the server fell back to another model with a block.
        for block in (event.get("content_block"), *tables(event, "content")):
            if text(block, "type") == "fallback":
                self._served(text(block, "to", "model"))

    def _named_in(self, headers: Mapping[str, object]) -> None:
        for header in _MODEL_HEADERS:
            self._served(text(dict(headers), header))

    def end(self) -> None:
        self.call.duration_s = round(time.monotonic() - self._began, 3)

    def _served(self, name: str) -> None:
        if not name or name in self._names:
            return
        self._names = {name}
        before, self.call.served_model = self.call.served_model, _kept(name)
        if not self._witness.allows(self.call):
            raise StoppedError
        # Where a header and the body disagree, the name that was not asked for is the news.
        if before and not same_model(self.call.requested_model or "", before):
            self.call.served_model = before

    def _count(self, usage: Document) -> None:
        details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details")
        flat = {**usage, **details} if isinstance(details, dict) else usage
        found = ((key, flat.get(key)) for key in _COUNTS)
        self._counts |= {key: n for key, n in found if type(n) is int and 0 < n < 2**40}
        sent, prompt, made, completion, read, written, cached, stored = (
            self._counts.get(key, 0) for key in _COUNTS
        )
        self.call.usage = Usage(
            input_tokens=prompt or sent + read + written,
            output_tokens=completion or made,
            cache_read_tokens=read or cached,
            cache_write_tokens=written or stored,
        )


_COUNTS = (
    "input_tokens",
    "prompt_tokens",
    "output_tokens",
    "completion_tokens",
    "cache_read_input_tokens",  # Messages counts these two apart from the input,
    "cache_creation_input_tokens",
    "cached_tokens",  # and the other APIs count these two within it.
    "cache_write_tokens",
)


def _kept(name: str | None) -> str | None:
    """A name from the wire, made fit to store: short, valid Unicode, and with no account id."""
    return name and _AWS_ACCOUNT.sub("ACCOUNT", name[:200]).encode(errors="replace").decode()
