"""Expand quotes, variables and braces in shell words, as far as their values are known."""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from tree_sitter import Node

from router.guards.shell.parse import text
from router.guards.tool_call import UNKNOWN, UnreadableCallError, expand_home

ITEM = "\ue002"
"""Separates the items of an array, or of `$@`, within a variable's value."""
MAX_WORD = 4 * 1024 * 1024
_MAX_ALTERNATIVES = 64
_BRACES = re.compile(r"(?<![\\$])\{([^{},]*,[^{}]*)\}")
_PARAMETER = re.compile(r"\$\{?(\w+|[@*])(?:(:?[-=?]|%(?=/$))(.*))?\}?", re.DOTALL)
_EXPANSIONS = ("simple_expansion", "expansion")

Substitute = Callable[[Node], str]
"""Interprets the commands inside a node, and returns what they would print."""


def expand(word: Sequence[Node], variables: Mapping[str, str], substitute: Substitute) -> list[str]:
    """The arguments that one word becomes."""
    pieces = list(_pieces(word))
    value = join(word, variables, substitute)
    kinds = {piece.type for piece in pieces}
    if kinds <= {*_EXPANSIONS, "command_substitution"}:
        return value.replace(ITEM, " ").split()
    if ITEM in value:
        return value.split(ITEM)
    if any(piece.type == "word" and "{" in text(piece) for piece in pieces):
        return _expand_braces(value)
    return [value]


def join(word: Sequence[Node], variables: Mapping[str, str], substitute: Substitute) -> str:
    """The word's value where nothing splits it, as in an assignment."""
    parts: list[str] = []
    dollar = False
    for piece in _pieces(word):
        if dollar and (name := re.match(r"\w+", text(piece))):  # `$name`, split by the grammar
            parts[-1] = variables.get(name[0], UNKNOWN) + text(piece)[name.end() :]
        else:
            parts.append(_value(piece, variables, substitute))
        dollar = piece.type == "$"
    value = concat(parts)
    if word and text(word[0]).startswith("~"):
        return expand_home(value, variables.get("HOME", UNKNOWN))
    return value


def concat(parts: Sequence[str]) -> str:
    """Join text, up to a limit: a short script can double a variable many times."""
    if sum(map(len, parts)) > MAX_WORD:
        raise UnreadableCallError("it expands to over 4 MB")
    return "".join(parts)


def _pieces(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        if node.type in ("concatenation", "command_name", "translated_string"):
            yield from _pieces(node.children)
        else:
            yield node


def _value(node: Node, variables: Mapping[str, str], substitute: Substitute) -> str:
    source = text(node)
    match node.type:
        case "raw_string":
            return source[1:-1]
        case "ansi_c_string":
            return codecs.decode(_known_escapes(source[2:-1]), "unicode_escape", "replace")
        case "string":
            return _quoted(node, variables, substitute)
        case "simple_expansion" | "expansion":
            substitute(node)
            return source[: source.find("$")] + _parameter(source[source.find("$") :], variables)
        case "command_substitution":
            return substitute(node).rstrip("\n")
        case "array":
            return ITEM.join(join([item], variables, substitute) for item in node.named_children)
    if node.child_count:
        substitute(node)
        return UNKNOWN
    return re.sub(r"\\(.)", r"\1", source, flags=re.DOTALL)


def _known_escapes(source: str) -> bytes:
    """The text of `$'...'`, less the escapes that Python warns of or that would make a NUL."""
    kept = re.sub(r"\\(x[2-7][0-9a-fA-F]|[\\'\"nt])|\\", lambda m: m[0] if m[1] else "", source)
    return kept.encode("latin-1", "backslashreplace")


def _quoted(node: Node, variables: Mapping[str, str], substitute: Substitute) -> str:
    source, parts, position = node.text or b"", [], 1

    def literal(end: int) -> str:
        raw = source[position:end].decode(errors="replace")
        return re.sub(r'\\([$`"\\])|\\\n', r"\1", raw)

    for child in node.named_children:
        if child.type != "string_content":
            parts += [literal(child.start_byte - node.start_byte)]
            parts += [_value(child, variables, substitute)]
            position = child.end_byte - node.start_byte
    return concat([*parts, literal(-1)])


def _parameter(source: str, variables: Mapping[str, str]) -> str:
    found = _PARAMETER.fullmatch(source.removesuffix("}").removesuffix("[@]"))
    if not found:
        return UNKNOWN
    name, operator, default = found.groups()
    if name in variables or operator in (None, "?", ":?", "%"):
        return variables.get(name, UNKNOWN)
    return re.sub(r"\$\{?(\w+)\}?", lambda m: variables.get(m[1], UNKNOWN), default.strip("'\""))


def _expand_braces(word: str) -> list[str]:
    """Turn `a{b,c}` into `ab` and `ac`, for the first three pairs of braces."""
    words = [word]
    for _ in range(3):
        words = [new for old in words for new in _expand_first_braces(old)][:_MAX_ALTERNATIVES]
    return words


def _expand_first_braces(word: str) -> list[str]:
    if not (found := _BRACES.search(word)):
        return [word]
    choices = found[1].split(",")[:_MAX_ALTERNATIVES]
    return [word[: found.start()] + choice + word[found.end() :] for choice in choices]
