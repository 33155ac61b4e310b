"""Adds an item to a list in a YAML file, and takes it out again, leaving every other byte alone.

A YAML library that keeps comments still reflows the file. So the parser only says where things
are, each edit is one splice, and the result is parsed again to see that nothing else changed.
"""

import json
import re
from typing import Any

import yaml
from attrs import frozen

Key = tuple[str, ...]


class UneditableError(ValueError):
    pass


@frozen
class Splice:
    """What `make_list` did, which `unmake_list` needs."""

    old: str
    new: str


def listed(text: str, key: Key) -> list[str]:
    return _meaning(text, key)[1]


def make_list(text: str, key: Key) -> tuple[str, Splice | None]:
    """Give the key a list, if it has none. A lone string becomes a list of one."""
    _meaning(text, key)
    node, name, missing = _deepest(text, key)
    if isinstance(node, yaml.SequenceNode) and not missing:
        return text, None
    if isinstance(node, yaml.MappingNode) and node.flow_style:
        start = end = (
            node.end_mark.index - 1 if not node.value else node.value[-1][1].end_mark.index
        )
        new = ", " * bool(node.value) + json.dumps(_nested(missing, []))[1:-1]
    elif name is None or isinstance(node, yaml.MappingNode):
        start = end = _line_end(text, name.end_mark.index) if name else _last_line_end(text)
        indent = node.value[0][0].start_mark.column if isinstance(node, yaml.MappingNode) else 0
        lines = (f"{' ' * (indent + 2 * depth)}{word}:" for depth, word in enumerate(missing))
        new = "".join(_newline(text) + line for line in lines) + " []"
    else:
        assert node
        start, end = node.start_mark.index, node.end_mark.index
        new = " " * (start == end) + _json(_nested(missing, listed(text, key)))
    edited = _checked(text[:start] + new + text[end:], text, key, listed(text, key))
    return edited, Splice(text[start:end], new)


def unmake_list(text: str, key: Key, splice: Splice) -> str | None:
    """Undo `make_list`; None if the list has changed since."""
    for start in (found.start() for found in re.finditer(f"(?={re.escape(splice.new)})", text)):
        edited = text[:start] + splice.old + text[start + len(splice.new) :]
        try:
            return _checked(edited, text, key, listed(text, key))
        except UneditableError:
            continue
    return None


def add(text: str, key: Key, item: str) -> str:
    node = _list(text, key)
    if not node.flow_style:
        at = _line_end(text, node.value[-1].end_mark.index)
        dash = text.rindex("-", 0, node.value[-1].start_mark.index)
        new = _newline(text) + text[text.rfind("\n", 0, dash) + 1 : dash] + "- "
    elif node.value:
        at, new = node.value[-1].end_mark.index, ", "
    else:
        at, new = node.end_mark.index - 1, ""
    edited = text[:at] + new + _json(item) + text[at:]
    return _checked(edited, text, key, [*listed(text, key), item])


def remove(text: str, key: Key, item: str) -> str:
    node, wanted = _list(text, key), listed(text, key)
    at = wanted.index(item)
    del wanted[at]
    start, end = node.value[at].start_mark.index, node.value[at].end_mark.index
    if not node.flow_style:
        line = text.rindex("\n", 0, start)
        start = line - (text[line - 1] == "\r")
    elif at:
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
        # The library's own message quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise UneditableError(f"it is not valid YAML{place}") from None
    return _split(document, key)


def _split(document: Any, key: Key) -> tuple[Any, list[str]]:
    if not isinstance(document, (dict if key else list | str) | None):
        raise UneditableError(f"it has a {type(document).__name__} where that list belongs")
    if not key:
        return None, [document] if isinstance(document, str) and document else list(document or ())
    rest = dict(document or {})
    inner, found = _split(rest.pop(key[0], None), key[1:])
    return rest | ({key[0]: inner} if inner else {}), found


def _checked(edited: str, text: str, key: Key, wanted: list[str]) -> str:
    try:
        if _meaning(edited, key) == (_meaning(text, key)[0], wanted):
            return edited
    except UneditableError:
        pass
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
