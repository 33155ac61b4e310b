"""Taking secrets out of text, of a stream, and of a receipt."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from attrs import frozen

from receipts.redaction.patterns import NAMED, SHAPES, Sign, values_in

if TYPE_CHECKING:
    from receipts.schema import Receipt

MASK = "[redacted]"

# A stream is redacted line by line. Of a line longer than this, only the end is held back.
_LONGEST_LINE = 1 << 18
_HELD_BACK = 1 << 15

_FREE_TEXT = {"message", "fix", "notes", "argv", "pins", "reason"}
_HASHES = {"id", "run_id", "sha256", "plan_sha256", "before", "after", "merge_commit"}
_UNMISTAKABLE_LENGTH = 16
_SHORT = 256


@frozen(order=True)
class _Find:
    start: int
    """Where the match begins, with the name that gave the secret away."""
    secret_start: int
    secret_end: int
    end: int


def redact(text: str, environ: Mapping[str, str] = os.environ) -> str:
    return _mask(text, _find(text, SHAPES + NAMED, values_in(environ)))


class Redactor:
    """Redacts a stream in bounded memory, wherever the writes happen to split it."""

    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        self._values = values_in(environ)
        self._held = ""

    def feed(self, chunk: str) -> str:
        text = self._held = self._held + chunk
        if "\n" not in chunk and len(text) <= _LONGEST_LINE:
            return ""
        cut = text.rfind("\n") + 1
        if len(text) - cut > _LONGEST_LINE:
            cut = len(text) - _HELD_BACK
        finds = list(_find(text, SHAPES + NAMED, self._values))
        for find in sorted(finds, reverse=True):
            if find.start < cut <= find.end:
                cut = find.start
        self._held = text[cut:]
        if len(self._held) > _LONGEST_LINE:  # one endless secret, whose middle nobody will see
            self._held = self._held[:_HELD_BACK] + self._held[-_HELD_BACK:]
        return _mask(text[:cut], (find for find in finds if find.start < cut))

    def flush(self) -> str:
        text, self._held = self._held, ""
        return _mask(text, _find(text, SHAPES + NAMED, self._values))


def redacted(receipt: "Receipt", environ: Mapping[str, str] = os.environ) -> "Receipt":
    """A copy that is safe to store or print."""
    evidence = ("--model", receipt.route.cli_model if receipt.route else None)
    return receipt.model_validate(redacted_document(receipt.model_dump(), environ, evidence))


def redacted_document(
    document: object, environ: Mapping[str, str] = os.environ, evidence: Collection[object] = ()
) -> Any:
    """A copy of JSON data, without its secrets.

    Names are evidence, so they lose only what is unmistakably a secret: a test database whose
    password is `claude` must not rewrite the lane.
    """
    values = frozenset(values_in(environ))
    long_values = frozenset(value for value in values if len(value) >= _UNMISTAKABLE_LENGTH)

    def clean(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {clean("", name): clean(name, item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [clean(key, item) for item in value]
        if not isinstance(value, str) or key in _HASHES:
            return value
        scrub = _scrub_short if len(value) <= _SHORT else _scrub
        if key in _FREE_TEXT and value not in evidence:
            return scrub(value, SHAPES + NAMED, values)
        return scrub(value, SHAPES, long_values)

    return clean("", document)


def _scrub(text: str, signs: Iterable[Sign], values: Collection[str]) -> str:
    masked = _mask(text, _find(text, signs, values))
    return masked.encode(errors="backslashreplace").decode()  # a file name that is not UTF-8


_scrub_short = lru_cache(maxsize=4096)(_scrub)  # most strings recur in every receipt


def _find(text: str, signs: Iterable[Sign], values: Collection[str]) -> Iterator[_Find]:
    lowered = text.casefold()
    for sign in signs:
        has_cue = any(map(lowered.__contains__, sign.cues.split()))
        for match in re.finditer(sign.pattern, text) if has_cue else ():
            yield _Find(match.start(), *match.span(match.lastindex or 0), match.end())
    for value in filter(text.__contains__, values):
        for match in re.finditer(re.escape(value), text):
            yield _Find(match.start(), *match.span(), match.end())


def _mask(text: str, finds: Iterable[_Find]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted((find.secret_start, find.secret_end) for find in finds):
        if start >= done:
            pieces += text[done:start], MASK
        done = max(done, end)
    return "".join(pieces) + text[done:]
