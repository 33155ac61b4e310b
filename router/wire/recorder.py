"""Record a model call from its request and reply. Nothing else of the traffic is kept."""

import re
import time
from collections.abc import Mapping
from typing import Protocol

from receipts.model_names import compare, same_model
from receipts.schema import Call, CallClass, Usage
from router.system.lenient_json import Document, table, tables, text
from router.wire import gateways
from router.wire.apis import APIS
from router.wire.bodies import UNREADABLE, BodyReader
from router.wire.http import UnreachableError
from router.wire.request import ModelRequest

# A gateway may answer one API's path in another's shape, so a reply is read as every API's.
_ENVELOPES = [api.envelope for api in APIS if api.envelope]
_MODEL_KEYS = list(dict.fromkeys(api.model_key for api in APIS))
_FALLBACK_READERS = [api.fallback_models for api in APIS if api.fallback_models]
_USAGE_KEYS = list(dict.fromkeys(api.usage.key for api in APIS))
_DETAILS_KEYS = [api.usage.details_key for api in APIS if api.usage.details_key]
_NO_COUNTS = {name: 0 for api in APIS for name in api.usage.names}
_PARTS_KEYS = [api.usage.parts_key for api in APIS if api.usage.parts_key]
# The parts of a reply that are the answer itself. Any other with a model of its own is a side call.
_ANSWERING = ("message", "fallback_message")

_BODY = "body"
_MOST_NAMES = 8
_LEAST_TELLING_FIRST = ("same", "unknown", "different")
_ID_HEADERS = ("request-id", "x-request-id", "x-oai-request-id", "x-amzn-requestid")
_AWS_ACCOUNT = re.compile(r"(?<=:)\d{12}(?=:)")


class Witness(Protocol):
    """The tap's owner, who knows the run: it is told of each call, and may refuse it."""

    async def classify(self, request: ModelRequest, client_port: int) -> CallClass:
        """Who made the request: the main loop, a subagent, a helper or another program."""

    def record(self, call: Call) -> None:
        """A call has begun. The tap fills in the same object as the reply arrives."""

    def allows(self, call: Call) -> bool:
        """Asked before a request leaves, and before a reply that names a model is passed on."""

    def unreachable(self, error: UnreachableError) -> None:
        """A model's host could not be reached."""


class RefusedCallError(ConnectionAbortedError):
    """The witness did not allow a call, so its connection is dropped."""


class CallRecorder:
    """Fills in one `Call`, and asks the witness about each model that is named."""

    def __init__(self, request: ModelRequest, kind: CallClass, witness: Witness) -> None:
        self._witness, self._began = witness, time.monotonic()
        self._body: BodyReader | None = None
        self._saw_event = False
        self._names_read: set[str] = set()
        self._label: str | None = None
        self._consulted: dict[int, Call] = {}
        self._counts = dict(_NO_COUNTS)
        self.call = Call(
            host=request.host,
            api=request.api.name,
            call_class=kind,
            requested_model=_storable(request.model),
            effort=_storable(request.effort),
            readable=request.readable,
        )
        witness.record(self.call)
        self.call.stopped = not witness.allows(self.call)

    def read_head(self, status: int, headers: Mapping[str, str]) -> None:
        self.call.status = status
        self.call.request_id = _storable(next(filter(None, map(headers.get, _ID_HEADERS)), None))
        if 200 <= status < 300:
            self._read_gateway(headers)
            try:
                encoding, kind = headers.get("content-encoding"), headers.get("content-type")
                self._body = BodyReader(encoding or "", kind or "")
            except UNREADABLE:
                self.call.readable = False

    def read_body(self, data: bytes | None) -> None:
        """Read the next bytes of the reply; None is its end."""
        if not (body := self._body):
            return
        try:
            for event in body.end() if data is None else body.feed(data):
                self.read_event(event)
        except UNREADABLE:
            self.call.readable, self._body = False, None
        if data is None:
            self.call.readable &= self._saw_event
            self._body = None

    def read_event(self, event: Document) -> None:
        """Read a whole reply, or one event of a stream."""
        self._saw_event = True
        self._read_reply(event)
        for key in _ENVELOPES:
            if isinstance(reply := event.get(key), dict):
                self._read_reply(reply)
        for fallback_models in _FALLBACK_READERS:
            for name in fallback_models(event):
                self._named_in_body(name)

    def end(self) -> None:
        self.call.duration_s = round(time.monotonic() - self._began, 3)

    def _read_reply(self, reply: Document) -> None:
        for key in _MODEL_KEYS:
            if key in reply:
                self._named_in_body(reply[key])
        if isinstance(headers := reply.get("headers"), dict):  # as on a WebSocket
            self._read_model_headers({name.lower(): value for name, value in headers.items()})
        for key in _USAGE_KEYS:
            if isinstance(usage := reply.get(key), dict):
                self._read_usage(usage)

    def _read_usage(self, usage: Document) -> None:
        """Update the token counts. One that is missing or zero keeps an earlier event's value."""
        details = [table(usage, key) for key in _DETAILS_KEYS if key in usage]
        for counts in (usage, *details):
            for name, count in counts.items():
                if name in self._counts and _is_count(count):
                    self._counts[name] = count
        for key in _PARTS_KEYS:
            if parts := tables(usage, key):
                self._read_parts(parts)
        self.call.usage = _usage(self._counts)

    def _read_parts(self, parts: list[Document]) -> None:
        """Add up a reply's parts. The usage at the top leaves out compaction and advisors."""
        own = []
        for index, part in enumerate(parts):
            if text(part, "model") and text(part, "type") not in _ANSWERING:
                self._record_consulted(index, part)
            else:
                own.append(part)
                self._named_in_body(part.get("model"))
        totals = _summed(own)
        self._counts = {name: max(count, totals[name]) for name, count in self._counts.items()}

    def _record_consulted(self, index: int, part: Document) -> None:
        if index not in self._consulted:
            self._consulted[index] = Call(
                host=self.call.host,
                api=self.call.api,
                call_class="other-program" if self.call.call_class == "other-program" else "side",
                served_model=_storable(text(part, "model")),
                named_by=_BODY,
                purpose=_storable(text(part, "type").removesuffix("_message")),
                status=self.call.status,
            )
            self._witness.record(self._consulted[index])
        self._consulted[index].usage = _usage(_summed([part]))
        if not self._witness.allows(self._consulted[index]):
            raise RefusedCallError

    def _read_gateway(self, headers: Mapping[str, str]) -> None:
        gateway = gateways.echoing(headers)
        self.call.echoing_gateway = gateway.name if gateway else None
        self._read_model_headers(headers)
        if gateway and gateway.label_header and (label := headers.get(gateway.label_header)):
            if self.call.served_model:
                self._label = label
            elif not self._is_echo(label):  # an old version, whose only sign of a fallback is this
                self._named(label, gateway.label_header)

    def _read_model_headers(self, headers: Mapping[str, object]) -> None:
        for header, name in gateways.named_models(headers):
            self._named(name, header)

    def _named_in_body(self, name: object) -> None:
        if isinstance(name, str) and name != self._label and not self._is_echo(name):
            self._named(name, _BODY)

    def _is_echo(self, name: str) -> bool:
        return bool(self.call.echoing_gateway) and same_model(self.call.requested_model or "", name)

    def _named(self, name: object, source: str) -> None:
        """Note a model that the reply names. `served_model` is the least like the one asked for."""
        if not isinstance(name, str) or not name.strip() or name in self._names_read:
            return
        self._names_read.add(name)
        call, asked = self.call, self.call.requested_model or ""
        names = [*call.served_names, _storable(name) or ""]
        if len(names) > 1:
            names.sort(key=lambda it: -_LEAST_TELLING_FIRST.index(compare(asked, it)))
        first, *rest = names
        if first != call.served_model:
            call.served_model, call.named_by = first, source
        call.other_names = [it for it in rest if not same_model(asked, it)][:_MOST_NAMES]
        call.readable &= len(names) <= _MOST_NAMES
        if not self._witness.allows(call):
            raise RefusedCallError


def _is_count(value: object) -> bool:
    return type(value) is int and 0 < value < 2**40


def _summed(parts: list[Document]) -> dict[str, int]:
    return {
        name: sum(part[name] for part in parts if _is_count(part.get(name))) for name in _NO_COUNTS
    }


def _usage(counts: dict[str, int]) -> Usage:
    """Take each figure from the first API that has counts for it."""
    count = counts.__getitem__
    sent = output = cache_read = cache_write = 0
    for api in APIS:
        sent = sent or sum(map(count, api.usage.input))
        output = output or sum(map(count, api.usage.output))
        cache_read = cache_read or sum(map(count, api.usage.cache_read))
        cache_write = cache_write or sum(map(count, api.usage.cache_write))
    return Usage(
        input_tokens=sent,
        output_tokens=output,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
    )


def _storable(name: str | None) -> str | None:
    """Make a name from the wire fit to store: short, valid Unicode, and with no account id."""
    return name and _AWS_ACCOUNT.sub("ACCOUNT", name[:200]).encode(errors="replace").decode()
