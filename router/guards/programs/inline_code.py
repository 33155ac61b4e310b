"""Find the commands and files that a snippet of code names literally. Computed ones are missed."""

import ast
import re
import shlex
import threading
import warnings
from collections.abc import Sequence

from attrs import define, field

from router.guards.programs.arguments import split
from router.guards.tool_call import UNKNOWN, UnreadableCallError, program_name

MAX_CODE = 1024 * 1024
_PARSING = threading.Lock()  # neither catch_warnings nor 3.11's ast.parse is thread-safe
_RUNS = re.compile(
    r"system|popen|Popen|run|call|check_call|check_output|get(status)?output|terminal"
    r"|exec(File|a|_command)?(Sync)?|spawn(Sync)?|shell_exec|create_subprocess_shell"
)
_READS = re.compile(r"open|read(_text|_bytes|_file|lines|File|FileSync)?|file_get_contents")
_WRITES = re.compile(
    r"write(_text|_bytes|_file)|(write|append)File(Sync)?|touch|rmtree|(unlink|rm)(Sync)?"
    r"|file_put_contents"
)
_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|`(?:[^`\\]|\\.)*+`"""
_CALL_OR_STRING = re.compile(
    rf"\b(\w++)\s*+\(?\s*+(?:\{{\s*+(?:cmd|command):)?((?:[\s\[]*+(?:{_STRING})[\s,]*+)++)|{_STRING}"
)
INLINE_OPTIONS = {
    "python": "-c",
    "node": "-e -p --eval --print",
    "bun": "-e --eval",
    "ruby": "-e",
    "perl": "-e -E",
    "php": "-r",
}


@define
class CodeEffects:
    """The shell scripts that a snippet runs, and the files that it reads and writes."""

    scripts: list[str] = field(factory=list)
    reads: list[str] = field(factory=list)
    writes: list[str] = field(factory=list)

    def add_call(self, function: str, strings: Sequence[str], mode: str = "") -> None:
        if not strings:
            return
        if _RUNS.fullmatch(function):
            self.scripts.append(strings[0] if len(strings) == 1 else shlex.join(strings))
        elif _WRITES.fullmatch(function) or (function == "open" and set(mode) & set("wax+")):
            self.writes.append(strings[0])
        elif _READS.fullmatch(function):
            self.reads.append(strings[0])


def inline_code(argv: Sequence[str], stdin: str) -> str:
    """The program that an interpreter is given in its arguments or its input."""
    program, words = program_name(argv[0]).rstrip("0123456789."), argv[1:]
    if program in ("awk", "gawk", "mawk"):
        return "\n".join(word for word in words if "system(" in word)
    if program not in INLINE_OPTIONS:
        return ""
    names = INLINE_OPTIONS[program]
    arguments = split(words, f"{names} -m", leading=True)
    reads_input = arguments.operands[:1] in ((), ("-",)) and not arguments.has("-m")
    return "\n".join(arguments.values(names)) or (stdin if reads_input else "")


def effects(code: str) -> CodeEffects:
    found = CodeEffects()
    if tree := _parse_python(code):
        _read_python(tree, found)
    else:
        _read_other_language(code, found)
    return found


def is_python(code: str) -> bool:
    return _parse_python(code) is not None


def _parse_python(code: str) -> ast.AST | None:
    if len(code) > MAX_CODE:
        raise UnreadableCallError("its code is over 1 MB")
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):
            return ast.parse(code.strip())
    except (SyntaxError, ValueError, MemoryError):
        return None


def _read_other_language(code: str, found: CodeEffects) -> None:
    """Find the calls whose first arguments are string literals."""
    for match in _CALL_OR_STRING.finditer(code):
        if match[1]:
            strings = [each[1:-1] for each in re.findall(_STRING, match[2])]
            found.add_call(match[1], strings, "".join(strings[1:2]))


def _read_python(tree: ast.AST, found: CodeEffects) -> None:
    names = {
        target.id: node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        function = _function_name(call)
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        arguments = call.args or [given[k] for k in ("args", "command", "path") if k in given]
        if arguments and isinstance(options := arguments[0], ast.Dict):  # JavaScript: {cmd: "ls"}
            keys = [ast.unparse(key).strip("'") if key else "" for key in options.keys]
            pairs = zip(keys, options.values, strict=True)
            arguments = [value for key, value in pairs if key in ("cmd", "command")]
        if isinstance(call.func, ast.Attribute):
            owner = ast.unparse(call.func.value) if function in ("remove", "open") else ""
            if owner == "os" and function == "remove":
                function = "unlink"
            elif function in ("read", "readlines"):  # of a file that `open` has accounted for
                continue
            elif (path := _literal(call.func.value, names)) != UNKNOWN:  # Path("x").read_text()
                arguments = [ast.Constant(path), *call.args]
        if arguments:
            first = arguments[0]
            first = names.get(first.id, first) if isinstance(first, ast.Name) else first
            items = first.elts if isinstance(first, ast.List | ast.Tuple) else [first]
            strings = [_literal(item, names) for item in items]
            if _RUNS.fullmatch(function) and arguments[1:] and isinstance(arguments[1], ast.List):
                strings += [_literal(item, names) for item in arguments[1].elts]  # JavaScript
            mode = arguments[1] if arguments[1:] else given.get("mode")
            found.add_call(function, strings, _literal(mode, names) if mode else "")


def _function_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _literal(node: ast.expr, names: dict[str, ast.expr]) -> str:
    """The string or path that an expression stands for, given the variables in `names`."""
    match node:
        case ast.Constant(value=str(value)):
            return value
        case ast.Name(id=name) if name in names:
            return _literal(names[name], {})
        case ast.JoinedStr(values=parts):
            return "".join(_literal(part, names) for part in parts)
        case ast.FormattedValue(value=inner):
            return _literal(inner, names)
        case ast.BinOp(left=left, op=ast.Add() | ast.Div() as operator, right=right):
            joint = "/" if isinstance(operator, ast.Div) else ""
            return _literal(left, names) + joint + _literal(right, names)
        case ast.Call(args=[]) if _function_name(node) == "home":
            return "~"
        case ast.Call(func=ast.Attribute(attr="split" | "expanduser", value=inner), args=[]):
            return _literal(inner, names)
        case ast.Call(args=parts) if _function_name(node) in (
            "Path",
            "join",
            "expanduser",
            "split",
        ):
            return "/".join(_literal(part, names) for part in parts) or "."
    return UNKNOWN
