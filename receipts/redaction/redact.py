"""Replaces the secrets in text, in a stream, in JSON data and in a receipt."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from receipts.redaction.patterns import ALL_PATTERNS, BY_SHAPE, SecretPattern, secret_values

if TYPE_CHECKING:
    from receipts.schema import Receipt

MASK = "[redacted]"

# A stream is redacted line by line. Of a line longer than this, only the end is held back.
_LONGEST_LINE = 256 * 1024
_HELD_BACK = 32 * 1024

_FREE_TEXT_FIELDS = {"message", "fix", "notes", "argv", "pins", "reason"}
_HASH_FIELDS = {"id", "run_id", "sha256", "plan_sha256", "before", "after", "merge_commit"}
_UNMISTAKABLE_LENGTH = 16


def redact(text: str, environ: Mapping[str, str] = os.environ) -> str:
    """Mask whatever matches a pattern, and the values of the secret variables in `environ`."""
    return _mask(text, _find(text, ALL_PATTERNS, secret_values(environ)))


class Redactor:
    """Redacts a stream in bounded memory, wherever the writes happen to split it."""

    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        self._values = secret_values(environ)
        self._held = ""

    def feed(self, chunk: str) -> str:
        """Take the next chunk, and return the redacted text that is safe to write so far."""
        text = self._held = self._held + chunk
        if "\n" not in chunk and len(text) <= _LONGEST_LINE:
            return ""
        cut = text.rfind("\n") + 1
        if len(text) - cut > _LONGEST_LINE:
            cut = len(text) - _HELD_BACK
        matches = list(_find(text, ALL_PATTERNS, self._values))
        for match in sorted(matches, key=re.Match.start, reverse=True):
            if match.start() < cut <= match.end():  # the secret may go on in the next chunk
                cut = match.start()
        self._held = text[cut:]
        if len(self._held) > _LONGEST_LINE:  # one huge secret: drop its middle, which is masked
            self._held = self._held[:_HELD_BACK] + self._held[-_HELD_BACK:]
        return _mask(text[:cut], (match for match in matches if match.start() < cut))

    def flush(self) -> str:
        """At the end of the stream, return the redacted text that was held back."""
        text, self._held = self._held, ""
        return _mask(text, _find(text, ALL_PATTERNS, self._values))


def redacted(receipt: "Receipt", environ: Mapping[str, str] = os.environ) -> "Receipt":
    """A copy of the receipt that is safe to store or print."""
    evidence = ("--model", receipt.route.cli_model if receipt.route else None)
    return receipt.model_validate(redacted_document(receipt.model_dump(), environ, evidence))


def redacted_document(
    document: object, environ: Mapping[str, str] = os.environ, evidence: Collection[object] = ()
) -> Any:
    """A copy of JSON data, without its secrets.

    Free text is redacted in full. Other strings, and those in `evidence`, name models and lanes.
    They lose only unmistakable secrets: a password of `claude` must not rewrite the lane.
    """
    values = frozenset(secret_values(environ))
    long_values = frozenset(value for value in values if len(value) >= _UNMISTAKABLE_LENGTH)

    def clean(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {clean("", name): clean(name, item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [clean(key, item) for item in value]
        if not isinstance(value, str) or key in _HASH_FIELDS:
            return value
        if key in _FREE_TEXT_FIELDS and value not in evidence:
            return _redact_string(value, ALL_PATTERNS, values)
        return _redact_string(value, BY_SHAPE, long_values)

    return clean("", document)


@lru_cache(maxsize=4096)  # keys and names recur throughout a document
def _redact_string(text: str, patterns: tuple[SecretPattern, ...], values: frozenset[str]) -> str:
    masked = _mask(text, _find(text, patterns, values))
    return masked.encode(errors="backslashreplace").decode()  # a file name that is not UTF-8


def _find(
    text: str, patterns: Iterable[SecretPattern], values: Collection[str]
) -> Iterator[re.Match[str]]:
    lowered = text.casefold()
    for pattern in patterns:
        if any(keyword in lowered for keyword in pattern.keywords):
            yield from pattern.compiled.finditer(text)
    for value in values:
        if value in text:
            yield from re.finditer(re.escape(value), text)


def _mask(text: str, matches: Iterable[re.Match[str]]) -> str:
    """Replace each match's secret with the mask. Secrets that overlap get one mask."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(match.span(match.lastindex or 0) for match in matches):
        if start >= done:
            pieces += text[done:start], MASK
        done = max(done, end)
    return "".join(pieces) + text[done:]
