"""Reads one config file, in JSON or TOML, and finds the line that each key is on."""

import json
import re
from collections.abc import ItemsView, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import frozen

from receipts.records import Source
from router.errors import ConfigError, FailureKind

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 10_000

Key = tuple[str, ...]

_LINE_TAG = "--at-line-"
_TAGGED = re.compile(rf"{_LINE_TAG}(\d{{1,9}})-")
# The last word of a quoted key, or a bare key that cannot be a value.
_KEY_END = re.compile(
    r"""(?<![\w*-])(?:[\w*-]++(?=\s*+["']\s*+[=:.\]])"""
    r"|(?!(?:true|false|null|inf|nan|Infinity|NaN)\b)[A-Za-z_][\w-]*+(?=\s*+[=.\]]))"
)


class _JsonTable(dict[str, Any]):
    """A JSON object whose `items` include repeated keys, so that a conflict can be reported."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> ItemsView[str, Any]:  # type: ignore[override]
        return self._pairs  # type: ignore[return-value]


@frozen(kw_only=True, eq=False)
class ConfigFile:
    path: Path
    name: str
    """The path as people see it: relative, when it is in the project."""
    text: str
    trusted: bool
    """Whether the file is the user's own, and did not come with a project."""

    @property
    def is_json(self) -> bool:
        return self.path.suffix.lower() == ".json"

    def data(self) -> dict[str, Any]:
        """The parsed keys. Raises ConfigError for bad syntax or a file beyond the limits."""
        if self.is_json and not self.text.strip():  # what a failed write leaves
            raise _unreadable(self.name, "is empty", "restore it, or write {} for the defaults")
        try:
            data = self._parse(self.text)
            # Reject lone surrogates, which JSON allows but UTF-8 cannot encode.
            json.dumps(data, default=str, ensure_ascii=False).encode()
        except RecursionError:
            raise self._too_deep() from None
        except ValueError as error:
            raise ConfigError(
                FailureKind.BAD_CONFIG,
                f"not valid {'JSON' if self.is_json else 'TOML'}: {error}",
                where=Source(file=self.name, line=getattr(error, "lineno", None)),
                fix=self._syntax_fix(),
            ) from None
        if not isinstance(data, dict):
            raise _unreadable(self.name, "holds no table of keys", "wrap the keys in { and }")
        for count, depth in enumerate(_depths(data)):
            if depth > MAX_DEPTH:
                raise self._too_deep()
            if count > MAX_VALUES:
                problem = f"has more than {MAX_VALUES:,} values"
                raise _unreadable(self.name, problem, "keep only settings in it")
        return data

    def source(self, key: Key) -> Source:
        """Where `key`, spelled as in this file, is set."""
        return Source(key=".".join(key), file=self.name, line=self._lines.get(key))

    @cached_property
    def _lines(self) -> dict[Key, int]:
        # Neither parser reports positions. So tag whatever looks like a key with its line, parse
        # again, and read the tags off the real keys.
        tagged = "\n".join(
            _KEY_END.sub(rf"\g<0>{_LINE_TAG}{number}-", line)
            for number, line in enumerate(self.text.split("\n"), start=1)
        )
        try:
            return dict(reversed(list(_tagged_keys(self._parse(tagged), ()))))
        except ValueError:
            return {}

    def _parse(self, text: str) -> Any:
        if self.is_json:
            return json.loads(text, object_pairs_hook=_JsonTable)
        import tomli

        return tomli.loads(text)

    def _syntax_fix(self) -> str:
        if re.search("[\u00a0\u2018\u2019\u201c\u201d]", self.text):
            return "replace no-break spaces and curly quotes with plain ones"
        if self.is_json:
            return "correct the syntax; the format allows no comments or trailing commas"
        return "set each key and table once, and put text in quotes ('single' around a backslash)"

    def _too_deep(self) -> ConfigError:
        return _unreadable(self.name, f"is nested more than {MAX_DEPTH} deep", "flatten it")


def read_file(path: Path, project: Path, *, trusted: bool) -> ConfigFile:
    name = str(path.relative_to(project) if path.is_relative_to(project) else path)
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise _unreadable(name, f"cannot be read: {error.strerror}", "check the path") from None
    if len(raw) > MAX_BYTES:
        raise _unreadable(name, "is larger than 1 MB", "keep only settings in it")
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _unreadable(name, "is not UTF-8", "save it as UTF-8") from None
    return ConfigFile(path=path, name=name, text=re.sub("\r\n?", "\n", text), trusted=trusted)


def _unreadable(name: str, problem: str, fix: str) -> ConfigError:
    return ConfigError(
        FailureKind.BAD_CONFIG, f"the file {problem}", fix=fix, where=Source(file=name)
    )


def _depths(value: object, depth: int = 0) -> Iterator[int]:
    """The nesting depth of each value."""
    yield depth
    if isinstance(value, dict):
        value = [child for _, child in value.items()]
    for child in value if isinstance(value, list) else ():
        yield from _depths(child, depth + 1)


def _tagged_keys(table: object, above: Key) -> Iterator[tuple[Key, int]]:
    for tagged, value in table.items() if isinstance(table, dict) else ():
        key = (*above, _TAGGED.sub("", tagged))
        if tag := _TAGGED.search(tagged):
            yield key, int(tag[1])
        yield from _tagged_keys(value, key)
