"""Read other programs' files and events, in which anything may be missing or of another type.

Each getter takes a path of keys, and gives an empty value of its type if nothing fits.
"""

import io
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Document = dict[str, Any]
_LARGEST_COUNT = 10**11


def read(path: Path, parse: Callable[[str], object] = json.loads) -> Document:
    """The file's top-level mapping. A missing or broken file is for its own CLI to report."""
    try:
        return parsed(path.read_text(encoding="utf-8-sig"), parse)
    except (OSError, UnicodeError):
        return {}


def read_toml(path: Path) -> Document:
    return read(path, _toml)


def read_env(path: Path) -> dict[str, str]:
    return read(path, _dotenv)


def _toml(source: str) -> object:
    import tomli

    return tomli.loads(source)


def _dotenv(source: str) -> object:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(source), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def parsed(text: str, parse: Callable[[str], object] = json.loads) -> Document:
    try:
        document = parse(text)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def find(document: object, kind: type[T], *keys: str) -> T | None:
    """The value under `keys`, if it is there and of this type."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, kind) else None


def text(document: object, *keys: str) -> str:
    return find(document, str, *keys) or ""


def count(document: object, *keys: str) -> int:
    number = find(document, int, *keys) or 0
    return number if 0 <= number <= _LARGEST_COUNT else 0


def table(document: object, *keys: str) -> Document:
    return find(document, dict, *keys) or {}


def items(document: object, *keys: str) -> list[Any]:
    return find(document, list, *keys) or []


def tables(document: object, *keys: str) -> list[Document]:
    return [item for item in items(document, *keys) if isinstance(item, dict)]


def named_texts(document: object, name: str = "") -> dict[str, str]:
    """Every string at any depth, under a name that is unique and ends with the string's own key."""
    if isinstance(document, str):
        return {name: document}
    inner = document.items() if isinstance(document, dict) else ()
    found: dict[str, str] = {}
    for key, value in enumerate(document) if isinstance(document, list) else inner:
        for last, string in named_texts(value, str(key)).items():
            found[f"{len(found)}_{last}"] = string
    return found


def overlay(*documents: Mapping[str, Any]) -> Document:
    """Lowest first. Tables merge key by key, and any other value replaces."""
    merged: Document = {}
    for document in documents:
        for key, value in document.items():
            both = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = overlay(merged[key], value) if both else value
    return merged
