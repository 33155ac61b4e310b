"""List the actions that a script would take, following `cd`, variables and pipes."""

import glob
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from attrs import define, evolve, field
from tree_sitter import Node

from router.guards.programs import file_access
from router.guards.programs.arguments import split
from router.guards.programs.inline_code import effects, inline_code, is_python
from router.guards.programs.wrappers import SHELLS, InnerCommand, side_commands, unwrap
from router.guards.shell import expand, parse
from router.guards.shell.parse import HEREDOC, Heredoc, group_words, text
from router.guards.shell.sourced import SourcedFiles, unmarked
from router.guards.tool_call import (
    UNKNOWN,
    Action,
    ToolCall,
    UnreadableCallError,
    expand_home,
    locate,
    patched_files,
    program_name,
)
from router.system.files import real
from router.system.git import find_checkout

MAX_DEPTH = 100
MAX_NODES = 50_000
_LOOP_VALUES = 16
_GLOB_MATCHES = 200
_REDIRECTS = ("file_redirect", "herestring_redirect")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_NAMES_ONLY = re.compile(r"[\w -]+")
_STREAM = re.compile(rf"/(dev/(?!null$)|proc/|{UNKNOWN}$)")
# In a here-document: `$(...)` with one level of nesting, or backquotes.
_SUBSTITUTION = re.compile(r"\\.|\$\((?!\()((?:[^()]|\([^()]*+\))*+)\)|`([^`]*+)`", re.DOTALL)


@define
class ShellState:
    """The working directory and the variables at one point in a script."""

    cwd: Path
    variables: dict[str, str]

    @classmethod
    def new(cls, cwd: Path, environ: Mapping[str, str]) -> "ShellState":
        return cls(cwd, {**environ, "PWD": str(cwd)})

    def copy(self) -> "ShellState":
        return ShellState(self.cwd, dict(self.variables))

    def enter(self, directory: str) -> None:
        self.variables["OLDPWD"] = str(self.cwd)
        self.cwd = real(locate(directory, self.cwd))
        self.variables["PWD"] = str(self.cwd)

    def paths(self, names: Iterable[str]) -> tuple[Path, ...]:
        """The absolute paths for these words, with wildcards expanded."""
        return tuple(
            locate(match, self.cwd) for name in names if name for match in self._matches(name)
        )

    def _matches(self, name: str) -> list[str]:
        # Wildcards at many levels could walk the whole disk.
        if not 0 < sum(map(glob.has_magic, name.split("/"))) <= 2 or len(name) > 1024:
            return [name]
        # Unlike Path.glob, this leaves out dot files, as the shell does.
        matches = glob.iglob(name, root_dir=self.cwd)  # noqa: PTH207
        return list(islice(matches, _GLOB_MATCHES)) or [name]


@define
class Interpreter:
    """Goes through a script in order, and collects its actions without running anything.

    Each method that takes `stdin` returns what its part of the script would print.
    """

    actions: list[Action] = field(factory=list)
    written: dict[Path, str] = field(factory=dict)
    """The text of the files that the script itself has written."""
    _sourced: SourcedFiles = field(factory=SourcedFiles)
    _heredocs: list[Heredoc] = field(factory=list)
    _functions: dict[str, Node] = field(factory=dict)
    _depth: int = 0
    _nodes: int = 0

    def script(self, source: str, state: ShellState, stdin: str = "") -> str:
        self._check_limits()
        root = parse.parse(source, self._heredocs)
        output = self._node(root, state, stdin)
        if root.has_error:
            for argv in parse.commands_by_punctuation(parse.rejected_lines(root)):
                known = [re.sub(r"\$\{?\w*\}?", UNKNOWN, word) for word in argv]
                self._run(["env", *known], state, "")
        return output

    def code(self, source: str, state: ShellState) -> None:
        found = effects(source)
        self.files(state, found.reads, found.writes)
        for script in found.scripts:
            self.script(script, state.copy())

    def files(
        self, state: ShellState, reads: Iterable[str] = (), writes: Iterable[str] = ()
    ) -> None:
        home = state.variables.get("HOME", UNKNOWN)
        read, written = (
            tuple(locate(expand_home(name, home), state.cwd) for name in names if name)
            for names in (reads, writes)
        )
        if read or written:
            self.actions.append(Action(cwd=state.cwd, reads=read, writes=written))

    def _check_limits(self) -> None:
        self._nodes += 1
        if self._depth > MAX_DEPTH or self._nodes > MAX_NODES:
            raise UnreadableCallError(
                f"it nests over {MAX_DEPTH} deep or has over {MAX_NODES} parts"
            )

    def _node(
        self, node: Node, state: ShellState, stdin: str, redirects: Sequence[Node] = ()
    ) -> str:
        self._check_limits()
        self._depth += 1
        try:
            return self._statement(node, state, stdin, redirects)
        finally:
            self._depth -= 1

    def _statement(
        self, node: Node, state: ShellState, stdin: str, redirects: Sequence[Node]
    ) -> str:
        children = [child for child in node.named_children if child.type != "comment"]
        own = [child for child in children if child.type in _REDIRECTS]
        children = [child for child in children if child.type not in _REDIRECTS]
        redirects = [*own, *redirects]
        match node.type:
            case "redirected_statement" if children:
                return self._node(children[0], state, stdin, redirects)
            case "list" | "pipeline" | "negated_command" if children:
                return self._chain(node, state, stdin, redirects)
            case "function_definition" if children:
                self._functions[text(children[0])] = children[-1]
                return ""
            case "variable_assignment":
                value = node.children_by_field_name("value")
                state.variables[text(children[0])] = self._join(value, state)
                return ""
        first = len(self.actions)
        stdin, outputs, extra_words = self._redirect(redirects, state, stdin)
        if node.type == "command":
            output = self._command([*children, *extra_words], state, stdin)
        elif node.type == "declaration_command" and _NAMES_ONLY.fullmatch(text(node)):
            output = self._run(text(node).split(), state, stdin)
        elif node.type == "for_statement":
            output = self._loop(node, state, stdin)
        else:
            inner = state.copy() if node.type in _SUBSHELLS else state
            output = expand.concat([self._node(child, inner, stdin) for child in children])
        if any(map(_redirects_stdout, redirects)) or self._ends_quietly(node, first):
            self._hide_from(first)
        for path in outputs:
            self.written[path] = expand.concat([self.written.get(path, ""), output])
        return output

    def _chain(self, node: Node, state: ShellState, stdin: str, redirects: Sequence[Node]) -> str:
        """A list or pipeline. Its last member gets the redirects that the grammar puts on all."""
        members = parse.chain_members(node)
        outputs, first = [], len(self.actions)
        for member in members:
            piped, start = node.type == "pipeline", len(self.actions)
            last = redirects if member is members[-1] else ()
            outputs.append(self._node(member, state.copy() if piped else state, stdin, last))
            if piped:
                stdin = outputs[-1]
            if piped and self.actions[start:] and not any(it.shown for it in self.actions[start:]):
                self._hide_from(first)
        return stdin if node.type == "pipeline" else expand.concat(outputs)

    def _hide_from(self, first: int) -> None:
        """Mark the actions from `first` on as not shown, unless one writes to a stream."""
        actions = self.actions[first:]
        if not any(_STREAM.match(str(path)) for action in actions for path in action.writes):
            self.actions[first:] = [evolve(action, shown=False) for action in actions]

    def _ends_quietly(self, node: Node, first: int) -> bool:
        """Whether the node is a command like `wc -l < FILE`, which shows nothing of its input."""
        programs = [action for action in self.actions[first:] if action.argv]
        return node.type == "command" and bool(programs) and not any(it.shown for it in programs)

    def _loop(self, node: Node, state: ShellState, stdin: str) -> str:
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        values = self._words(node.children_by_field_name("value"), state) or [UNKNOWN]
        outputs = []
        for value in values[:_LOOP_VALUES] if variable and body else ():
            state.variables[text(variable or node)] = value
            outputs.append(self._node(body or node, state, stdin))
            if self._nodes > MAX_NODES // 5:  # nested loops: read each only once from here
                break
        return expand.concat(outputs)

    def _redirect(
        self, redirects: Sequence[Node], state: ShellState, stdin: str
    ) -> tuple[str, list[Path], list[Node]]:
        """Return the input, the files written, and the arguments misparsed as redirect targets."""
        outputs: list[Path] = []
        extra_words: list[Node] = []
        for redirect in redirects:
            operator = "".join(child.type for child in redirect.children if not child.is_named)
            parts = [
                c for c in redirect.named_children if c.type not in ("file_descriptor", "ERROR")
            ]
            target, *others = group_words(parts) or [[]]
            extra_words += [node for word in others for node in word]
            name = self._join(target, state)
            if operator == "<<<":
                stdin = name + "\n"
            elif found := re.fullmatch(rf"{HEREDOC}(\d{{1,6}})", name):
                stdin = self._heredoc(int(found[1]), state)
            elif operator == "<":
                self.actions.append(Action(cwd=state.cwd, reads=state.paths([name])))
                stdin = self.written.get(locate(name, state.cwd), UNKNOWN)
            elif operator == ">&" and name not in ("1", "-") and name.isdigit():
                self.actions.append(Action(cwd=state.cwd, writes=state.paths([UNKNOWN])))
            elif ">" in operator and not (operator == ">&" and re.fullmatch(r"[\d-]*", name)):
                self.actions.append(Action(cwd=state.cwd, writes=state.paths([name])))
                outputs.append(locate(name, state.cwd))
        return stdin, outputs, extra_words

    def _heredoc(self, index: int, state: ShellState) -> str:
        if index >= len(self._heredocs):
            return UNKNOWN
        heredoc = self._heredocs[index]
        for found in _SUBSTITUTION.finditer(heredoc.body if heredoc.expands else ""):
            if script := found[1] or found[2]:
                self.script(script, state.copy())
        return heredoc.body

    def _substitute(self, state: ShellState) -> expand.Substitute:
        return lambda node: self._node(node, state, "")

    def _join(self, word: Sequence[Node], state: ShellState) -> str:
        return expand.join(word, state.variables, self._substitute(state))

    def _words(self, nodes: Iterable[Node], state: ShellState) -> list[str]:
        expanded = (
            expand.expand(w, state.variables, self._substitute(state)) for w in group_words(nodes)
        )
        return [word for group in expanded for word in group]

    def _command(self, parts: Sequence[Node], state: ShellState, stdin: str) -> str:
        outputs = []
        for line in parse.split_lines(parts):
            assignments = [part for part in line if part.type == "variable_assignment"]
            argv = self._words([part for part in line if part.type != "variable_assignment"], state)
            inner = state.copy() if assignments else state
            for assignment in assignments:
                self._node(assignment, inner, "")
            outputs.append(self._run(argv, inner, stdin))
        return expand.concat(outputs)

    def _run(self, argv: Sequence[str], state: ShellState, stdin: str) -> str:
        self._check_limits()
        if not argv:
            return ""
        if body := self._functions.pop(argv[0], None):  # taken out, so that recursion ends
            state.variables |= _parameters(argv)
            output = self._node(body, state, stdin)
            self._functions[argv[0]] = body
            return output
        if (wrapped := unwrap(argv, stdin)) is not None:
            shared = argv[0] in ("eval", "builtin", "command")
            return expand.concat(
                [self._inner(each, state if shared else state.copy(), stdin) for each in wrapped]
            )
        if argv[0] in ("source", ".") and argv[1:]:
            self._source(argv[1:2], state)
        self._record(argv, state, stdin)
        for inner in [*side_commands(argv, stdin), *self._script_just_written(argv, state)]:
            self._inner(inner, state.copy(), "")
        if source := inline_code(argv, stdin):
            self.code(source, state)
        return self._builtin(argv, state, stdin) or file_access.output_of(argv, stdin)

    def _inner(self, inner: InnerCommand, state: ShellState, stdin: str) -> str:
        if inner.directory:
            state.enter(inner.directory)
        self._source(inner.env_files, state)
        state.variables |= dict(each.partition("=")[::2] for each in inner.assignments)
        if inner.script is None:
            return self._run(inner.argv, state, stdin)
        state.variables |= _parameters(inner.argv)
        return self.script(inner.script, state, "" if inner.script == stdin else stdin)

    def _source(self, names: Sequence[str], state: ShellState) -> None:
        for path in state.paths(names):
            state.variables |= self._sourced.load(path)

    def _script_just_written(self, argv: Sequence[str], state: ShellState) -> list[InnerCommand]:
        """The script that `argv` runs, if this call wrote it. Scripts on disk are not read."""
        if program_name(argv[0]) in {*SHELLS, "source", "."}:
            argv = split(argv[1:], leading=True).operands
        elif "/" not in argv[0]:
            return []
        script = self.written.pop(locate(argv[0], state.cwd), "") if argv else ""
        is_shell = not script.startswith("#!") or script.partition("\n")[0].endswith("sh")
        return [InnerCommand(script=script, argv=argv)] if script and is_shell else []

    def _record(self, argv: Sequence[str], state: ShellState, stdin: str) -> None:
        program = program_name(argv[0])
        used = file_access.files_used(tuple(argv))
        if program in ("apply_patch", "applypatch"):
            used = file_access.FileAccess(writes=patched_files("\n".join([*argv[1:], stdin])))
        action = Action(
            argv=tuple(map(unmarked, argv)),
            cwd=state.cwd,
            stdin=stdin,
            reads=(*state.paths(used.reads), *self._sourced.printed_by(argv, state.variables)),
            writes=state.paths(used.writes),
            removes=state.paths(used.removes),
            shown=not file_access.prints_no_content(argv),
        )
        if program == "git" and (git_dir := state.variables.get("GIT_DIR")):
            action = evolve(action, argv=(argv[0], f"--git-dir={git_dir}", *argv[1:]))
        if program == "tee":
            self.written |= dict.fromkeys(action.writes, stdin)
        if self.written and not stdin:  # as for `crontab FILE`
            texts = [self.written.get(locate(word, state.cwd), "") for word in argv[1:3]]
            action = evolve(action, stdin=expand.concat(texts))
        self.actions.append(action)

    def _builtin(self, argv: Sequence[str], state: ShellState, stdin: str) -> str:
        """Apply a command that changes the shell's state, or that prints a known path."""
        match [argv[0], *split(argv[1:]).operands]:
            case ["popd", *_] | ["cd", "-"]:
                state.enter(state.variables.get("OLDPWD", UNKNOWN))
            case ["cd" | "pushd", *target]:
                state.enter(target[0] if target else state.variables.get("HOME", UNKNOWN))
            case ["shift", *count]:
                given = state.variables.get("@", "").split(expand.ITEM)
                skipped = int(count[0]) if count and re.fullmatch("[0-9]", count[0]) else 1
                state.variables |= _parameters([UNKNOWN, *given[skipped:]])
            case ["read", name] if stdin:
                state.variables[name] = stdin.partition("\n")[0]
            case ["read", *names]:
                state.variables |= dict.fromkeys(names, UNKNOWN)
            case ["pwd"]:
                return str(state.cwd)
            case ["realpath", name]:
                return str(real(locate(name, state.cwd)))
            case ["git", "rev-parse"] if "--show-toplevel" in argv:
                return str(checkout.root) if (checkout := find_checkout(state.cwd)) else ""
        return ""


def interpret_call(call: ToolCall, environ: Mapping[str, str]) -> tuple[list[Action], Path]:
    """The actions that a tool call would take, and the folder in which it would leave the shell."""
    interpreter, state = Interpreter(), ShellState.new(real(call.cwd), environ)
    interpreter.files(state, call.reads, call.writes)
    if call.shell:
        interpreter.script(call.shell, state)
    # Typed input and code may be shell or another language, so they are read as both.
    if script := call.typed or ("" if is_python(call.code) else call.code):
        interpreter.script(script, state.copy())
    if source := call.code or call.typed:
        interpreter.code(source, state)
    return interpreter.actions, state.cwd


def interpret_script(script: str, cwd: Path, environ: Mapping[str, str]) -> list[Action]:
    """The actions of a script that runs apart from the call, as in a container or a cron job."""
    interpreter = Interpreter()
    interpreter.script(script, ShellState.new(cwd, environ))
    return interpreter.actions


def _redirects_stdout(redirect: Node) -> bool:
    return bool(re.match(r"[1&]?>(?!&)", text(redirect)))


def _parameters(argv: Sequence[str]) -> dict[str, str]:
    """The positional parameters: `$0`, `$1` and so on, `$@` and `$*`."""
    return {
        **{str(index): word for index, word in enumerate(argv)},
        "@": expand.ITEM.join(argv[1:]),
        "*": " ".join(argv[1:]),
    }
