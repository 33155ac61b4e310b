"""Adds an item to a list in a YAML file, and removes it again, leaving every other byte alone.

ruamel.yaml keeps comments, but respells `null` and `True`, and reflows lists and long strings.
So here the parser only says where things are, each edit replaces one span of the text, and the
result is parsed again to check that nothing else changed.
"""

import json
import re
from contextlib import suppress
from typing import Any

import yaml

Key = tuple[str, ...]
Splice = tuple[str, str]
"""The old and the new text of the span that `make_list` replaced."""


class UneditableError(ValueError):
    """The file is not valid YAML, or cannot be edited safely."""


def listed(text: str, key: Key) -> list[str]:
    """The items under `key`. A lone string counts as a list of one."""
    _, items = _meaning(text, key)
    return items


def make_list(text: str, key: Key) -> tuple[str, Splice | None]:
    """Give the key a list, if it has none. Returns the new text, and how to undo the edit."""
    items = listed(text, key)
    node, name, missing = _deepest(text, key)
    if isinstance(node, yaml.SequenceNode) and not missing:
        return text, None
    if isinstance(node, yaml.MappingNode) and node.flow_style:  # add a pair inside the braces
        start = end = node.value[-1][1].end_mark.index if node.value else node.end_mark.index - 1
        comma = ", " if node.value else ""
        new = comma + json.dumps(_nested(missing, []))[1:-1]
    elif name is None or isinstance(node, yaml.MappingNode):  # add a line for each missing word
        start = end = _line_end(text, name.end_mark.index) if name else _last_line_end(text)
        indent = node.value[0][0].start_mark.column if isinstance(node, yaml.MappingNode) else 0
        lines = (f"{' ' * (indent + 2 * depth)}{word}:" for depth, word in enumerate(missing))
        new = "".join(_newline(text) + line for line in lines) + " []"
    else:  # replace a null or a lone string
        assert node
        start, end = node.start_mark.index, node.end_mark.index
        space = " " if start == end else ""
        new = space + _json(_nested(missing, items))
    edited = text[:start] + new + text[end:]
    return _checked(edited, text, key, items), (text[start:end], new)


def unmake_list(text: str, key: Key, splice: Splice) -> str:
    """Undo `make_list`. If the list has changed since, the text stays as it is."""
    old, new = splice
    for found in re.finditer(f"(?={re.escape(new)})", text):
        edited = text[: found.start()] + old + text[found.start() + len(new) :]
        with suppress(UneditableError):  # the same text may stand elsewhere too
            return _checked(edited, text, key, listed(text, key))
    return text


def add(text: str, key: Key, item: str) -> str:
    """Append an item to the list, in the list's own style."""
    node = _list(text, key)
    if not node.flow_style:
        at = _line_end(text, node.value[-1].end_mark.index)
        dash = text.rindex("-", 0, node.value[-1].start_mark.index)
        indent = text[text.rfind("\n", 0, dash) + 1 : dash]
        new = f"{_newline(text)}{indent}- "
    elif node.value:
        at, new = node.value[-1].end_mark.index, ", "
    else:
        at, new = node.end_mark.index - 1, ""
    edited = text[:at] + new + _json(item) + text[at:]
    return _checked(edited, text, key, [*listed(text, key), item])


def remove(text: str, key: Key, item: str) -> str:
    """Remove an item from the list, with its line or its comma."""
    node, wanted = _list(text, key), listed(text, key)
    at = wanted.index(item)
    del wanted[at]
    start, end = node.value[at].start_mark.index, node.value[at].end_mark.index
    if not node.flow_style:
        start = text.rindex("\n", 0, start)
        if text[start - 1] == "\r":
            start -= 1
    elif at > 0:
        start = text.rindex(",", node.value[at - 1].end_mark.index, start)
    elif wanted:
        end = node.value[1].start_mark.index
    return _checked(text[:start] + text[end:], text, key, wanted)


def _deepest(text: str, key: Key) -> tuple[yaml.Node | None, yaml.Node | None, Key]:
    """The last node on the way to `key`, the node of its name, and the part of `key` left."""
    node, name = yaml.compose(text, yaml.SafeLoader), None
    while key and isinstance(node, yaml.MappingNode):
        pairs = [pair for pair in node.value if pair[0].value == key[0]]
        if not pairs:
            break
        (name, node), key = pairs[-1], key[1:]
    return node, name, key


def _list(text: str, key: Key) -> yaml.SequenceNode:
    node, _, missing = _deepest(text, key)
    if missing or not isinstance(node, yaml.SequenceNode):
        raise UneditableError(f"{'.'.join(key)} is not a list")
    return node


def _meaning(text: str, key: Key) -> tuple[Any, list[str]]:
    """The document without the list, and the list. An empty one is the same as none."""
    try:
        document = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The library's own message quotes the line, which may hold an API key.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise UneditableError(f"it is not valid YAML{place}") from None
    return _split(document, key)


def _split(document: Any, key: Key) -> tuple[Any, list[str]]:
    expected = dict if key else list | str
    if document is not None and not isinstance(document, expected):
        raise UneditableError(f"it has a {type(document).__name__} where that list belongs")
    if isinstance(document, str):
        return None, [document] if document else []
    if not key:
        return None, list(document or ())
    rest = dict(document or {})
    inner, found = _split(rest.pop(key[0], None), key[1:])
    return rest | ({key[0]: inner} if inner else {}), found


def _checked(edited: str, text: str, key: Key, wanted: list[str]) -> str:
    """Return `edited` if its list is `wanted` and all else means what it did in `text`."""
    with suppress(UneditableError):
        rest, _ = _meaning(text, key)
        if _meaning(edited, key) == (rest, wanted):
            return edited
    raise UneditableError("it is laid out so that the edit would change something else")


def _nested(key: Key, value: object) -> object:
    return {key[0]: _nested(key[1:], value)} if key else value


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _line_end(text: str, index: int) -> int:
    end = text.find(_newline(text), index)
    return end if end >= 0 else len(text)


def _last_line_end(text: str) -> int:
    return len(text.removesuffix(_newline(text)))
