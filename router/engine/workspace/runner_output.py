"""Read a test command's output: whether anything ran, and why it may have failed."""

import posixpath
import re

from receipts.reports.phrases import listed
from router.engine.workspace.packages import DEPENDENCY_FOLDERS
from router.engine.workspace.provided import provided_settings
from router.system.git import Tree
from router.system.shell import TAIL_LINES, ShellResult

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PYTHON_FOUND_NONE = 5
_PYTEST_NONE = r"=* ?(no tests ran|(\d+ (deselected|skipped|warnings?),? ?)+) in \d.*"
# What a runner says when it has nothing to run, and the exit code that it then gives besides 0.
_NONE_FOUND = {
    _PYTEST_NONE: _PYTHON_FOUND_NONE,
    r"Ran 0 tests in .*": _PYTHON_FOUND_NONE,
    r"No (tests|test files) found, exiting with code 1": 1,  # Jest, Vitest
    r"No (tests|test files) found, exiting with code 0": 0,
    r"Error: (No test files found.*|no test specified)": 1,  # Mocha, npm
    r"0 passing .*": 0,  # Mocha
    r"\S tests 0": 0,  # node --test
    r"(\?|ok)\s.*\[no (test files|tests to run)\]": 0,  # Go
    r"no packages to test": 1,
    r"running 0 tests": 0,  # Cargo
    r"make: Nothing to be done for .tests?.\.": 0,
    r"(?i)(error: )?no (unit )?tests?( (yet|specified|configured|defined|available))*\W*": 0,
}
_RAN_OR_BROKE = re.compile(
    r"\b[1-9]\d* (x?passed|x?failed|passing|failing|errors?)\b|\b(Ran|running) [1-9]\d* test"
    r"|^\S tests [1-9]|^(not )?ok\s(?!.*\[no tests to run\])|^(FAIL|ERROR|Traceback|panic:)",
    re.MULTILINE,
)
_NOT_THERE = re.compile(
    r"(?i)no such file|not ?found|ENOENT|does(n't| not) exist|no module named|cannot import"
    r"|(cannot|can't|could not|unable to|failed to) (find|open|read|load|resolve)|missing"
)
_NO_MODULE = re.compile(
    r"(?:No module named|Can ?not find (?:module|package|dependency)) '?([^\s']+)"
)
_NO_PROGRAM = re.compile(r"(?m)([\w.-]+): (?:command )?not found$|^make: ([\w.-]+): No such file")
_NO_SERVICE = re.compile(
    r"(?i)connection ?refused|ECONNREFUSED|(can't|cannot|could not) (connect|reach)"
    r"|could not translate host name|ServerSelection\w*Error"
)
_CACHES = DEPENDENCY_FOLDERS | {"__pycache__", ".pytest_cache", ".modelbind"}


def ran_no_tests(ended: ShellResult) -> bool:
    """Whether a test command found nothing to run, whatever its exit code."""
    lines = [line.strip() for line in _COLOUR.sub("", ended.whole or ended.tail).splitlines()]
    output = "\n".join(lines)
    by_make = re.search(r"\*\*\* \[.*\] Error (\d+)$", output, re.MULTILINE)
    code = int(by_make[1]) if by_make and ended.code else ended.code
    # In output that was cut off, tests may have run: each package of a project reports for itself.
    may_hide_tests = not ended.whole and len(lines) >= TAIL_LINES and code != _PYTHON_FOUND_NONE
    if may_hide_tests or _RAN_OR_BROKE.search(output):
        return False
    return any(
        code in (0, usual) and re.fullmatch(pattern, line)
        for pattern, usual in _NONE_FOUND.items()
        for line in lines
    )


def likely_cause(ended: ShellResult, checkout: Tree) -> str:
    """One sentence on why a command fails in a fresh clone of `checkout`, and what to do."""
    if ended.code is None:
        return "It ran out of time: raise `workflow.test_gate_timeout`, unless it waits for input."
    output, dirty = _COLOUR.sub("", ended.tail), checkout.dirty("normal")
    others = checkout.fields("ls-files", "-z", "--others", "--directory")
    paths = {path for path in others if _CACHES.isdisjoint(path.split("/"))}
    absent = sorted(paths - set(provided_settings(checkout)))
    module, program = _NO_MODULE.search(output), _NO_PROGRAM.search(output)
    if named := _named_in(output, absent, module[1] if module else ""):
        return _left_behind(named, named.rstrip("/") in dirty)
    if missing := module or program:
        name = missing[missing.lastindex or 0]
        return f"`{name}` is not installed in a fresh clone: install it in `worktree.setup`."
    if _NO_SERVICE.search(output):
        return "It needs a service, such as a database, that is not running: start it."
    settings = (path for path in absent if re.search(r"(^|/)\.env[^/]*$|\.env$", path))
    if file := next(settings, None):
        return _left_behind(file, file in dirty)
    if changed := [path for path in dirty if not re.match(r"\.[^/]+(/|$)|.*\.md$", path)]:
        return f"A clone lacks your uncommitted changes to {listed(changed)}: commit them."
    return "It probably fails in your checkout too: run it there, and fix what fails."


def _named_in(output: str, paths: list[str], module: str) -> str | None:
    """The first of these files and folders that the output calls missing."""
    complaints = "\n".join(filter(_NOT_THERE.search, output.splitlines()))
    words = set(re.findall(r"[\w.@-]*\w/?", complaints))
    imported = posixpath.basename(module) if "/" in module else module.rpartition(".")[2]
    for path in paths:
        name = posixpath.basename(path.rstrip("/")) + ("/" if path.endswith("/") else "")
        if name in words or (imported and imported == posixpath.splitext(name.rstrip("/"))[0]):
            return path
    return None


def _left_behind(path: str, is_untracked: bool) -> str:
    if is_untracked:
        cure = "commit it, or have git ignore it and name it in `.worktreeinclude`"
        return f"A clone lacks `{path}`, which is not committed: {cure}."
    cure = "name it in `.worktreeinclude`, or make it in `worktree.setup`"
    return f"A clone lacks `{path}`, which git ignores: {cure}."
