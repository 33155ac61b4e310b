"""Parse shell with tree-sitter-bash, and work around the places where it misreads valid code."""

import re
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby

import tree_sitter_bash
from attrs import frozen
from tree_sitter import Language, Node, Parser

from router.guards.tool_call import UnreadableCallError

MAX_HEREDOCS = 200
MAX_SYNTAX_BYTES = 256 * 1024
# Recovering from an error after a pipeline takes memory in the square of its length.
MAX_PIPES = 2000
_HEREDOC_SECONDS = 3
HEREDOC = "\ue001"
"""With a number after it, the file name that stands for a here-document."""

_OPENING = re.compile(rb"""(?<!<)<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|[^\s;&|<>()'"])+)""")
_BREAKS = "();|&\n`"
_LINE_END = re.compile(rb"(?<!\\)\n|\Z")


@frozen
class Heredoc:
    body: str
    expands: bool


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def parse(script: str, heredocs: list[Heredoc]) -> Node:
    """Parse `script`, moving its here-documents to `heredocs`.

    The grammar loses the rest of a line such as `python <<EOF 2>&1 | tail`, so each
    here-document becomes a plain `<` redirect first.
    """
    source = script.replace("\r\n", "\n").replace("\0", "").encode(errors="replace")
    position, deadline = 0, time.thread_time() + _HEREDOC_SECONDS
    for _ in range(MAX_HEREDOCS + 1):
        opening = _next_opening(source, position)
        if not opening:
            # A line that starts with a backslash would be joined to the one before.
            return _tree(re.sub(rb"\n\\(?=\w)", rb"\n \\", source))
        if time.thread_time() > deadline:  # each one costs a parse
            raise UnreadableCallError("it has too many here-documents for its size")
        position = opening.start()
        source = _extract_heredoc(source, opening, heredocs)
    raise UnreadableCallError(f"it has over {MAX_HEREDOCS} here-documents")


def _tree(source: bytes) -> Node:
    if len(source) > MAX_SYNTAX_BYTES:
        raise UnreadableCallError(f"it is over {MAX_SYNTAX_BYTES // 1024} KB, here-documents aside")
    if source.count(b"|") > MAX_PIPES:
        raise UnreadableCallError(f"it has over {MAX_PIPES} `|`, here-documents aside")
    return Parser(_bash()).parse(source).root_node


def _next_opening(source: bytes, position: int) -> re.Match[bytes] | None:
    """The first `<<` that the grammar takes for a here-document, not for text or a shift."""
    candidates = list(_OPENING.finditer(source, position, position + MAX_SYNTAX_BYTES))
    if not candidates:
        return None
    probe = source[:MAX_SYNTAX_BYTES]
    root = _tree(probe.replace(b"|", b"_") if probe.count(b"|") > MAX_PIPES else probe)
    for found in candidates:
        token = root.descendant_for_byte_range(found.start(), found.start() + 2)
        shifts = token and token.parent and token.parent.type == "binary_expression"
        if token and token.type in ("<<", "<<-") and not shifts:
            return found
    return None


def _extract_heredoc(source: bytes, opening: re.Match[bytes], heredocs: list[Heredoc]) -> bytes:
    delimiter = re.sub(rb"""['"\\]""", b"", opening[2])
    line_end = _LINE_END.search(source, opening.end())
    assert line_end
    indent = rb"\t*" if opening[1] else b""
    closing = re.compile(rb"\n" + indent + re.escape(delimiter) + rb"(?=[\n)]|\Z)|\Z")
    end = closing.search(source, line_end.start())
    assert end
    body = source[line_end.end() : end.start()].decode(errors="replace")
    redirect = f"<{HEREDOC}{len(heredocs)}".encode()
    heredocs.append(Heredoc(body + "\n", expands=delimiter == opening[2]))
    rest_of_line = source[opening.end() : line_end.start()]
    return source[: opening.start()] + redirect + rest_of_line + source[end.end() :]


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def group_words(nodes: Iterable[Node]) -> list[list[Node]]:
    """Group nodes into shell words. The grammar splits some, such as `$a/b-c/$d.txt`."""
    words: list[list[Node]] = []
    for node in nodes:
        if words and words[-1][-1].end_byte == node.start_byte:
            words[-1].append(node)
        else:
            words.append([node])
    return words


def chain_members(chain: Node) -> list[Node]:
    """The members of a list or pipeline, which the grammar nests one level for each."""
    found, pending = [], [chain]
    while pending:
        node = pending.pop()
        if node.type == chain.type:
            pending += reversed(node.named_children)
        elif node.type != "comment":
            found.append(node)
    return found


def split_lines(parts: Sequence[Node]) -> list[list[Node]]:
    """Split a command's parts at line ends. After a long pipeline the grammar overlooks one."""
    found: list[list[Node]] = []
    for part in sorted(parts, key=lambda node: node.start_byte):
        if found and not _line_ends_between(found[-1][-1], part):
            found[-1].append(part)
        else:
            found.append([part])
    return found


def _line_ends_between(before: Node, after: Node) -> bool:
    if before.end_point[0] == after.start_point[0]:
        return False
    outer = after
    while outer.start_byte > before.start_byte and outer.parent:
        outer = outer.parent
    gap = (outer.text or b"")[
        before.end_byte - outer.start_byte : after.start_byte - outer.start_byte
    ]
    return b"\n" in gap.replace(b"\\\n", b"")


def rejected_lines(root: Node) -> str:
    """The lines of each statement in which the grammar found an error."""
    source = text(root).split("\n")
    first = root.start_point[0]
    broken = [root] if root.is_error else [node for node in root.children if node.has_error]
    rows = {row for node in broken for row in range(node.start_point[0], node.end_point[0] + 1)}
    return "\n".join(line for row, line in enumerate(source, first) if row in rows)


def commands_by_punctuation(script: str) -> Iterator[list[str]]:
    """The commands of a statement that the grammar rejects, told apart by punctuation alone."""
    try:
        tokens = _tokens(script)
    except ValueError:  # the quotes do not pair up, so none of them may hide a command
        tokens = _tokens(re.sub(r"""['"\\]""", "", script))
    for is_break, words in groupby(tokens, lambda token: bool(token) and not token.strip(_BREAKS)):
        if not is_break:
            yield list(words)


def _tokens(script: str) -> list[str]:
    lexer = shlex.shlex(script.replace("\\\n", ""), posix=True, punctuation_chars=_BREAKS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    return list(lexer)
