"""Turn an HTTP body into JSON documents as it arrives, in bounded memory."""

import base64
import json
import struct
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator

import brotli  # type: ignore[import-untyped]
import msgspec  # noqa: TID251  (only as a JSON parser: it can skip a request's long messages)
import zstandard

from router.system.lenient_json import Document

MAX_DOCUMENT = 64 * 2**20
"""The largest request or single event that is read. Anthropic accepts requests of 32 MB."""

Decoder = Callable[[bytes], Iterator[bytes]]
_PIECE = 2**20
_OBJECT = msgspec.json.Decoder(Document)
_PARTS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class UnreadableBodyError(ValueError):
    """The bytes can be relayed, but not understood."""


UNREADABLE = (ValueError, zlib.error, brotli.error, zstandard.ZstdError)


def decoder(encoding: str) -> Decoder:
    """The decoder for a `content-encoding`. It yields pieces, as a few bytes can expand to many."""
    match encoding.strip().lower():
        case "" | "identity":
            return lambda data: iter((data,))
        case "gzip" | "x-gzip" | "deflate":
            return _in_slices(zlib.decompressobj(zlib.MAX_WBITS | 32).decompress, 1024)
        case "zstd":
            stream = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
            return _in_slices(stream.decompress, 256)
        case "br":
            return _brotli()
    raise UnreadableBodyError(f"unknown content-encoding {encoding!r}")


def decompress(data: bytes, encoding: str) -> bytes:
    pieces, size = [], 0
    for piece in decoder(encoding)(data):
        pieces.append(piece)
        size += len(piece)
        if size > MAX_DOCUMENT:
            raise UnreadableBodyError("too large")
    return b"".join(pieces)


def _in_slices(expand: Callable[[bytes], bytes], size: int) -> Decoder:
    return lambda data: (expand(data[at : at + size]) for at in range(0, len(data), size))


def _brotli() -> Decoder:
    stream = brotli.Decompressor()

    def expand(data: bytes) -> Iterator[bytes]:
        while piece := stream.process(data, output_buffer_limit=_PIECE):
            yield piece
            data = b""

    return expand


def parse_object(data: bytes | bytearray | str, without: Collection[str] = ()) -> Document:
    """Parse a JSON object. Skipping the top-level keys in `without` is several times faster."""
    try:
        try:
            if not without:
                return _OBJECT.decode(data)
            parts = _PARTS.decode(data).items()
            return {key: msgspec.json.decode(raw) for key, raw in parts if key not in without}
        except msgspec.DecodeError:
            # msgspec refuses half a surrogate pair, which JavaScript leaves when it cuts text.
            value = json.loads(data)
    except RecursionError:
        raise UnreadableBodyError("nested too deeply") from None
    if not isinstance(value, dict):
        raise UnreadableBodyError("not a JSON object")
    return value


class BodyReader:
    """Reads one body, which is a JSON document, server-sent events or Bedrock's frames."""

    def __init__(self, encoding: str = "", content_type: str = "") -> None:
        self._decode = decoder(encoding)
        self._framed = "amazon.eventstream" in content_type
        self._pending = bytearray()
        self._data: list[bytes] = []
        self._data_size = 0
        self._searched = 0

    def feed(self, data: bytes) -> Iterator[Document]:
        for piece in self._decode(data):
            self._pending += piece
            if len(self._pending) + self._data_size > MAX_DOCUMENT:
                raise UnreadableBodyError("too large")
            if self._framed:
                yield from self._frames()
            elif not self._is_one_document():
                yield from self._events()

    def end(self) -> Iterator[Document]:
        if self._is_one_document():
            yield parse_object(self._pending)
        elif not self._framed:
            self._pending += b"\n\n"
            yield from self._events()

    def _is_one_document(self) -> bool:
        # ChatGPT's backend streams events with no content-type, so the bytes decide.
        return not self._framed and self._pending[:64].lstrip().startswith(b"{")

    def _events(self) -> Iterator[Document]:
        end = self._pending.rfind(b"\n", self._searched) + 1
        lines = bytes(self._pending[:end]).splitlines()
        del self._pending[:end]
        self._searched = len(self._pending)
        for line in lines:
            field, _, value = line.removeprefix(BOM_UTF8).partition(b":")
            if field == b"data":
                self._data.append(value)
                self._data_size += len(line)
            elif not line:
                data = b"\n".join(self._data).strip()
                self._data, self._data_size = [], 0
                if data not in (b"", b"[DONE]"):
                    yield parse_object(data)

    def _frames(self) -> Iterator[Document]:
        while len(self._pending) >= 12:
            size, header_size = struct.unpack_from(">II", self._pending)
            if size > len(self._pending):
                return
            payload = parse_object(self._pending[12 + header_size : max(size - 4, 0)])
            del self._pending[:size]
            inner = payload.get("bytes")
            yield parse_object(base64.b64decode(inner)) if isinstance(inner, str) else payload
