"""One config file: its data, and the line that each key is on."""

import json
import re
from collections.abc import ItemsView, Iterator
from pathlib import Path
from typing import Any

from attrs import Factory, frozen

from receipts.schema import Source
from router.errors import ConfigError

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32

Key = tuple[str, ...]

_LINE_TAG = "--at-line-"


class _JsonTable(dict[str, Any]):
    """Yields a repeated key each time, where `json` would keep the last in silence."""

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
    """The user's own, as opposed to one that came with a project."""
    _sources: dict[Key, Source] = Factory(dict)

    @property
    def is_json(self) -> bool:
        return self.path.suffix.lower() == ".json"

    def data(self) -> dict[str, Any]:
        try:
            data = self._parse(self.text)
            json.dumps(
                data, default=str, ensure_ascii=False
            ).encode()  # JSON allows half a character
        except RecursionError:
            raise self._too_deep() from None
        except ValueError as error:
            raise ConfigError(
                "bad-config",
                f"not valid {'JSON' if self.is_json else 'TOML'}: {error}",
                where=Source(file=self.name, line=getattr(error, "lineno", None)),
                fix="correct the syntax"
                + ("; JSON allows no comments or trailing commas" if self.is_json else ""),
            ) from None
        if not isinstance(data, dict):
            raise _unreadable(self.name, "holds no table of keys", "wrap the keys in { and }")
        if _deeper_than(data, MAX_DEPTH):
            raise self._too_deep()
        return data

    def source(self, key: Key) -> Source:
        """Where `key`, spelled as in this file, is set."""
        if key not in self._sources:
            self._sources[key] = Source(key=".".join(key), file=self.name, line=self._line(key))
        return self._sources[key]

    def _line(self, key: Key) -> int | None:
        # Neither parser reports positions. So tag every look-alike of the key's last word with its
        # line, parse again, and see which of them lands at the key's path.
        word = re.compile(rf"""(?<![\w-]){re.escape(key[-1])}(?=["']?\s*(?:[=:.\]]|$))""")
        lines = enumerate(self.text.split("\n"), start=1)
        tagged = "\n".join(word.sub(rf"\g<0>{_LINE_TAG}{number}", line) for number, line in lines)
        try:
            return min(_tags_at(self._parse(tagged), key), default=None)
        except ValueError:
            return None

    def _parse(self, text: str) -> Any:
        if self.is_json:
            return json.loads(text if text.strip() else "{}", object_pairs_hook=_JsonTable)
        import tomli

        return tomli.loads(text)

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
    return ConfigError("bad-config", f"the file {problem}", fix=fix, where=Source(file=name))


def _deeper_than(value: object, depth: int) -> bool:
    if isinstance(value, dict):
        value = [child for _, child in value.items()]
    if not isinstance(value, list):
        return False
    return depth == 0 or any(_deeper_than(child, depth - 1) for child in value)


def _tags_at(table: object, key: Key) -> Iterator[int]:
    for tagged, value in table.items() if isinstance(table, dict) else ():
        name, _, line = tagged.partition(_LINE_TAG)
        if name == key[0] and key[1:]:
            yield from _tags_at(value, key[1:])
        elif name == key[0] and line.isdecimal():
            yield int(line)
