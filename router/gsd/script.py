"""List the commands in a check, and how the marked places in it are quoted. Nothing is run."""

import re
from collections.abc import Iterable, Iterator, Sequence

from attrs import define, field, frozen
from tree_sitter import Node

from router.guards.programs.arguments import split
from router.guards.programs.wrappers import side_commands, unwrap
from router.guards.shell.parse import HEREDOC, Heredoc, group_words, parse, split_lines, text
from router.guards.tool_call import program_name

MARK = re.compile("\ue002\\d+\ue003")
"""It stands for the project's path while a check is parsed."""
VALUE = "="
"""The program of a `Command` that only holds a variable's value, or a redirection's file."""
SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg", "ag"})

_MAX_DEPTH = 8
_FILTERS = SEARCHERS | {"sed", "awk", "jq", "yq"}
_FILTER_OPTIONS = "-e -A -B -C -m -g --regexp --glob --type --include --exclude --exclude-dir"
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(\W)""", re.DOTALL)
_QUOTING = {"string": '"', "raw_string": "'", "ansi_c_string": "$'", "command_substitution": ""}
_WORDS = ("word", "string", "raw_string", "concatenation", "ansi_c_string", "~")


def mark(number: int) -> str:
    return f"\ue002{number}\ue003"


@frozen
class Command:
    argv: Sequence[str]
    unquoted: frozenset[str] = frozenset()
    """The words that were written without quotes."""
    is_negated: bool = False

    @property
    def program(self) -> str:
        return program_name(self.argv[0])

    @property
    def texts(self) -> Sequence[str]:
        """The words that are text to print or to search for, and so name no file."""
        if self.program in ("echo", "printf"):
            return self.argv[1:]
        if self.program not in _FILTERS:
            return ()
        arguments = split(self.argv[1:], "-F -v" if self.program == "awk" else _FILTER_OPTIONS)
        given = arguments.values("-e --regexp")
        return given if given or arguments.has("-f --file") else arguments.operands[:1]


@define
class Script:
    """Raises UnreadableCallError if the text is too large to parse."""

    source: str
    commands: list[Command] = field(factory=list, init=False)
    """In order. A wrapper such as `npx` or `bash -c` is replaced by what it starts."""
    wrappers: set[str] = field(factory=set, init=False)
    quotes: dict[str, list[str]] = field(factory=dict, init=False)
    """For each mark, the quote that it stands in for each shell that reads it, outermost first."""
    comments: list[str] = field(factory=list, init=False)
    has_error: bool = field(default=False, init=False)
    has_background_job: bool = field(default=False, init=False)

    def __attrs_post_init__(self) -> None:
        self._read(self.source, 0)

    def _read(self, source: str, depth: int) -> None:
        heredocs: list[Heredoc] = []
        root = parse(source, heredocs)
        self.has_error |= root.has_error
        for heredoc in heredocs:
            for found in MARK.findall(heredoc.body):
                self.quotes.setdefault(found, []).append("<<" if heredoc.expands else "<<'")
        # All marks come first, since a wrapper's script adds the inner quotes after them.
        nodes = list(_walk(root))
        for node in nodes:
            for found in () if node.child_count else MARK.findall(text(node)):
                self.quotes.setdefault(found, []).append(_quote_around(node))
        for node in nodes:
            self._visit(node, heredocs, depth)

    def _visit(self, node: Node, heredocs: list[Heredoc], depth: int) -> None:
        match node.type:
            case "command":
                parts = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
                is_negated = node.parent is not None and node.parent.type == "negated_command"
                for line in split_lines([part for part in parts if part]):
                    written = _words(line)
                    command = Command(list(map(_unquote, written)), frozenset(written), is_negated)
                    self._start(command, _stdin(node, heredocs), depth)
            case "test_command" | "file_redirect" | "for_statement" | "variable_assignment":
                if not re.match(r"\w*PATH=", text(node)):
                    inside = _walk(node) if node.type == "test_command" else node.named_children
                    words = [_unquote(word) for word in _words(filter(_is_word, inside))]
                    self.commands.append(Command([VALUE, *words]))
            case "comment":
                self.comments.append(text(node))
            case "&":
                self.has_background_job = True

    def _start(self, command: Command, stdin: str, depth: int) -> None:
        if depth > _MAX_DEPTH:
            self.has_error = True
            return
        inner = unwrap(command.argv, stdin)
        if inner is None:
            self.commands.append(command)
            inner = side_commands(command.argv, stdin)
        else:
            self.wrappers.add(command.program)
        for one in inner:
            if one.script is not None:
                self._read(one.script, depth + 1)
            elif one.argv:
                self._start(Command(one.argv, command.unquoted, command.is_negated), "", depth + 1)


def _walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)


def _is_word(node: Node) -> bool:
    return node.type in _WORDS and not (node.parent and node.parent.type == "concatenation")


def _quote_around(leaf: Node) -> str:
    node: Node | None = leaf
    while node and node.type not in _QUOTING:
        node = node.parent
    return _QUOTING[node.type] if node else ""


def _words(nodes: Iterable[Node]) -> list[str]:
    return ["".join(map(_written, word)) for word in group_words(nodes)]


def _written(node: Node) -> str:
    """A word's text, without the commands in it, which are read on their own."""
    if node.type.endswith("_substitution"):
        return "$_"
    source, result, end = node.text or b"", b"", 0
    for child in node.children:
        result += source[end : child.start_byte - node.start_byte] + _written(child).encode()
        end = child.end_byte - node.start_byte
    return (result + source[end:]).decode(errors="replace")


def _unquote(word: str) -> str:
    """A word's value. A backslash before a letter stays, since it may be in a Windows path."""
    return _QUOTED.sub(lambda m: m[1] or m[3] or re.sub(r'\\([$`"\\])', r"\1", m[2] or ""), word)


def _stdin(command: Node, heredocs: list[Heredoc]) -> str:
    """The here-document that a command reads, if any."""
    statement = command.parent if heredocs else None
    found = re.search(rf"{HEREDOC}(\d+)", text(statement)) if statement else None
    if not found or int(found[1]) >= len(heredocs):
        return ""
    heredoc = heredocs[int(found[1])]
    return re.sub(r"\\([$`\\])", r"\1", heredoc.body) if heredoc.expands else heredoc.body
