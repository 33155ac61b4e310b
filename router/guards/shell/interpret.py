"""Walk a script in order, following `cd`, variables and pipes, and list the steps it would take."""

import glob
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from attrs import define, evolve, field
from tree_sitter import Node

from router.guards.programs import file_access
from router.guards.programs.arguments import split
from router.guards.programs.inline_code import effects, inline_code
from router.guards.programs.wrappers import SHELLS, Inner, side_commands, unwrap
from router.guards.shell import expand, parse
from router.guards.shell.parse import HEREDOC, Heredoc, adjoining, text
from router.guards.tool_call import (
    UNKNOWN,
    Action,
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
# In a here-document: `$(...)` with one level of nesting, or backquotes.
_SUBSTITUTION = re.compile(r"\\.|\$\((?!\()((?:[^()]|\([^()]*+\))*+)\)|`([^`]*+)`", re.DOTALL)


@define
class Scope:
    cwd: Path
    variables: dict[str, str]

    def copy(self) -> "Scope":
        return Scope(self.cwd, dict(self.variables))

    def enter(self, directory: str) -> None:
        self.variables["OLDPWD"] = str(self.cwd)
        self.cwd = real(locate(directory, self.cwd))
        self.variables["PWD"] = str(self.cwd)

    def paths(self, names: Iterable[str]) -> tuple[Path, ...]:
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


def start(cwd: Path, environ: Mapping[str, str]) -> Scope:
    return Scope(cwd, {**environ, "PWD": str(cwd)})


@define
class Walk:
    """Each method that takes `stdin` returns what its part of the script would print."""

    steps: list[Action] = field(factory=list)
    written: dict[Path, str] = field(factory=dict)
    """The text of the files that the script itself has written."""
    _heredocs: list[Heredoc] = field(factory=list)
    _functions: dict[str, Node] = field(factory=dict)
    _depth: int = 0
    _nodes: int = 0

    def script(self, source: str, scope: Scope, stdin: str = "") -> str:
        self._spend()
        root = parse.parse(source, self._heredocs)
        output = self._node(root, scope, stdin)
        if root.has_error:
            for argv in parse.rough_commands(parse.rejected(root)):
                known = [re.sub(r"\$\{?\w*\}?", UNKNOWN, word) for word in argv]
                self._run(["env", *known], scope, "")
        return output

    def code(self, source: str, scope: Scope) -> None:
        found = effects(source)
        self.files(scope, found.reads, found.writes)
        for script in found.scripts:
            self.script(script, scope.copy())

    def files(self, scope: Scope, reads: Iterable[str] = (), writes: Iterable[str] = ()) -> None:
        home = scope.variables.get("HOME", UNKNOWN)
        read, written = (
            tuple(locate(expand_home(name, home), scope.cwd) for name in names if name)
            for names in (reads, writes)
        )
        if read or written:
            self.steps.append(Action(cwd=scope.cwd, reads=read, writes=written))

    def _spend(self) -> None:
        self._nodes += 1
        if self._depth > MAX_DEPTH or self._nodes > MAX_NODES:
            raise UnreadableCallError(
                f"it nests over {MAX_DEPTH} deep or has over {MAX_NODES} parts"
            )

    def _node(self, node: Node, scope: Scope, stdin: str, redirects: Sequence[Node] = ()) -> str:
        self._spend()
        self._depth += 1
        try:
            return self._statement(node, scope, stdin, redirects)
        finally:
            self._depth -= 1

    def _statement(self, node: Node, scope: Scope, stdin: str, redirects: Sequence[Node]) -> str:
        children = [child for child in node.named_children if child.type != "comment"]
        own = [child for child in children if child.type in _REDIRECTS]
        children = [child for child in children if child.type not in _REDIRECTS]
        redirects = [*own, *redirects]
        match node.type:
            case "redirected_statement" if children:
                return self._node(children[0], scope, stdin, redirects)
            case "list" | "pipeline" | "negated_command" if children:
                return self._chain(node, scope, stdin, redirects)
            case "function_definition" if children:
                self._functions[text(children[0])] = children[-1]
                return ""
            case "variable_assignment":
                value = node.children_by_field_name("value")
                scope.variables[text(children[0])] = self._join(value, scope)
                return ""
        stdin, outputs, strays = self._redirect(redirects, scope, stdin)
        if node.type == "command":
            output = self._command([*children, *strays], scope, stdin)
        elif node.type == "for_statement":
            output = self._loop(node, scope, stdin)
        else:
            inner = scope.copy() if node.type in _SUBSHELLS else scope
            output = expand.bounded([self._node(child, inner, stdin) for child in children])
        for path in outputs:
            self.written[path] = expand.bounded([self.written.get(path, ""), output])
        return output

    def _chain(self, node: Node, scope: Scope, stdin: str, redirects: Sequence[Node]) -> str:
        """The grammar hangs a redirect on a whole chain; the shell gives it to the last link."""
        links = parse.links(node)
        outputs = []
        for link in links:
            piped = node.type == "pipeline"
            last = redirects if link is links[-1] else ()
            outputs.append(self._node(link, scope.copy() if piped else scope, stdin, last))
            if piped:
                stdin = outputs[-1]
        return stdin if node.type == "pipeline" else expand.bounded(outputs)

    def _loop(self, node: Node, scope: Scope, stdin: str) -> str:
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        values = self._words(node.children_by_field_name("value"), scope) or [UNKNOWN]
        outputs = []
        for value in values[:_LOOP_VALUES] if variable and body else ():
            scope.variables[text(variable or node)] = value
            outputs.append(self._node(body or node, scope, stdin))
            if self._nodes > MAX_NODES // 5:  # nested loops: one turn of each must do
                break
        return expand.bounded(outputs)

    def _redirect(
        self, redirects: Sequence[Node], scope: Scope, stdin: str
    ) -> tuple[str, list[Path], list[Node]]:
        """Gives the input, the files written, and arguments that the grammar took for targets."""
        outputs: list[Path] = []
        strays: list[Node] = []
        for redirect in redirects:
            operator = "".join(child.type for child in redirect.children if not child.is_named)
            parts = [
                c for c in redirect.named_children if c.type not in ("file_descriptor", "ERROR")
            ]
            target, *others = adjoining(parts) or [[]]
            strays += [node for word in others for node in word]
            name = self._join(target, scope)
            if operator == "<<<":
                stdin = name + "\n"
            elif found := re.fullmatch(rf"{HEREDOC}(\d{{1,6}})", name):
                stdin = self._heredoc(int(found[1]), scope)
            elif operator == "<":
                self.steps.append(Action(cwd=scope.cwd, reads=scope.paths([name])))
                stdin = self.written.get(locate(name, scope.cwd), UNKNOWN)
            elif ">" in operator and not (operator == ">&" and re.fullmatch(r"[\d-]*", name)):
                self.steps.append(Action(cwd=scope.cwd, writes=scope.paths([name])))
                outputs.append(locate(name, scope.cwd))
        return stdin, outputs, strays

    def _heredoc(self, index: int, scope: Scope) -> str:
        if index >= len(self._heredocs):
            return UNKNOWN
        heredoc = self._heredocs[index]
        for found in _SUBSTITUTION.finditer(heredoc.body if heredoc.expands else ""):
            if script := found[1] or found[2]:
                self.script(script, scope.copy())
        return heredoc.body

    def _substitute(self, scope: Scope) -> expand.Substitute:
        return lambda node: self._node(node, scope, "")

    def _join(self, word: Sequence[Node], scope: Scope) -> str:
        return expand.join(word, scope.variables, self._substitute(scope))

    def _words(self, nodes: Iterable[Node], scope: Scope) -> list[str]:
        expanded = (
            expand.expand(w, scope.variables, self._substitute(scope)) for w in adjoining(nodes)
        )
        return [word for group in expanded for word in group]

    def _command(self, parts: Sequence[Node], scope: Scope, stdin: str) -> str:
        outputs = []
        for line in parse.lines(parts):
            assignments = [part for part in line if part.type == "variable_assignment"]
            argv = self._words([part for part in line if part.type != "variable_assignment"], scope)
            inner = scope.copy() if assignments else scope
            for assignment in assignments:
                self._node(assignment, inner, "")
            outputs.append(self._run(argv, inner, stdin))
        return expand.bounded(outputs)

    def _run(self, argv: Sequence[str], scope: Scope, stdin: str) -> str:
        self._spend()
        if not argv:
            return ""
        if body := self._functions.pop(argv[0], None):  # taken out, so that recursion ends
            scope.variables |= _parameters(argv)
            output = self._node(body, scope, stdin)
            self._functions[argv[0]] = body
            return output
        if (wrapped := unwrap(argv, stdin)) is not None:
            shared = argv[0] in ("eval", "builtin", "command")
            return expand.bounded(
                [self._inner(each, scope if shared else scope.copy(), stdin) for each in wrapped]
            )
        self._record(argv, scope, stdin)
        for inner in [*side_commands(argv, stdin), *self._own_script(argv, scope)]:
            self._inner(inner, scope.copy(), "")
        if source := inline_code(argv, stdin):
            self.code(source, scope)
        return self._builtin(argv, scope, stdin) or file_access.printed(argv, stdin)

    def _inner(self, inner: Inner, scope: Scope, stdin: str) -> str:
        if inner.directory:
            scope.enter(inner.directory)
        scope.variables |= dict(each.partition("=")[::2] for each in inner.assignments)
        if inner.script is None:
            return self._run(inner.argv, scope, stdin)
        scope.variables |= _parameters(inner.argv)
        return self.script(inner.script, scope, "" if inner.script == stdin else stdin)

    def _own_script(self, argv: Sequence[str], scope: Scope) -> list[Inner]:
        """A script that this same call wrote. Those already on disk are not opened."""
        if program_name(argv[0]) in {*SHELLS, "source", "."}:
            argv = split(argv[1:], leading=True).operands
        elif "/" not in argv[0]:
            return []
        script = self.written.pop(locate(argv[0], scope.cwd), "") if argv else ""
        is_shell = not script.startswith("#!") or script.partition("\n")[0].endswith("sh")
        return [Inner(script=script, argv=argv)] if script and is_shell else []

    def _record(self, argv: Sequence[str], scope: Scope, stdin: str) -> None:
        program = program_name(argv[0])
        used = file_access.touched(tuple(argv))
        if program in ("apply_patch", "applypatch"):
            used = file_access.Touched(writes=patched_files("\n".join([*argv[1:], stdin])))
        step = Action(
            argv=tuple(argv),
            cwd=scope.cwd,
            stdin=stdin,
            reads=scope.paths(used.reads),
            writes=scope.paths(used.writes),
            removes=scope.paths(used.removes),
        )
        if program == "git" and (git_dir := scope.variables.get("GIT_DIR")):
            step = evolve(step, argv=(argv[0], f"--git-dir={git_dir}", *argv[1:]))
        if program == "tee":
            self.written |= dict.fromkeys(step.writes, stdin)
        if self.written and not stdin:  # as for `crontab FILE`
            texts = [self.written.get(locate(word, scope.cwd), "") for word in argv[1:3]]
            step = evolve(step, stdin=expand.bounded(texts))
        self.steps.append(step)

    def _builtin(self, argv: Sequence[str], scope: Scope, stdin: str) -> str:
        match [argv[0], *split(argv[1:]).operands]:
            case ["popd", *_] | ["cd", "-"]:
                scope.enter(scope.variables.get("OLDPWD", UNKNOWN))
            case ["cd" | "pushd", *target]:
                scope.enter(target[0] if target else scope.variables.get("HOME", UNKNOWN))
            case ["shift", *count]:
                given = scope.variables.get("@", "").split(expand.ITEM)
                skipped = int(count[0]) if count and re.fullmatch("[0-9]", count[0]) else 1
                scope.variables |= _parameters([UNKNOWN, *given[skipped:]])
            case ["read", name] if stdin:
                scope.variables[name] = stdin.partition("\n")[0]
            case ["read", *names]:
                scope.variables |= dict.fromkeys(names, UNKNOWN)
            case ["pwd"]:
                return str(scope.cwd)
            case ["realpath", name]:
                return str(real(locate(name, scope.cwd)))
            case ["git", "rev-parse"] if "--show-toplevel" in argv:
                return str(checkout.root) if (checkout := find_checkout(scope.cwd)) else ""
        return ""


def steps_of(script: str, cwd: Path, environ: Mapping[str, str]) -> list[Action]:
    """For a script that runs apart from the call, such as in a container or from a scheduler."""
    walk = Walk()
    walk.script(script, start(cwd, environ))
    return walk.steps


def _parameters(argv: Sequence[str]) -> dict[str, str]:
    return {
        **{str(index): word for index, word in enumerate(argv)},
        "@": expand.ITEM.join(argv[1:]),
        "*": " ".join(argv[1:]),
    }
