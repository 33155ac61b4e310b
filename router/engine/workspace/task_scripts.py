"""A folder's own `build` or `test` script, and the packages that it takes care of."""

import os
import posixpath
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from attrs import frozen

from router.engine.workspace.packages import Language, Package, Survey, holds, joined, matches
from router.system.files import small_text
from router.system.lenient_json import read, table, text

_RECIPE_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
}
_PROGRAMS: dict[Language, set[str]] = {
    "python": {"python", "python3", "pytest", "tox", "nox", "uv", "poetry", "pdm", "hatch"},
    "node": {"npm", "npx", "pnpm", "yarn", "bun", "node", "jest", "vitest", "mocha"},
    "rust": {"cargo"},
    "go": {"go", "gotestsum"},
}
# These reach every member of a workspace, or search the whole tree for tests.
_FOR_ALL_MEMBERS = {"--workspaces", "-ws", "--ws", "workspaces", "turbo", "nx", "lerna", "cargo"}
_SEARCHERS = {"jest", "vitest", "pytest"}
_NARROWS = re.compile(r"\b(include|exclude|roots|rootDir|test(paths|Match|Regex|PathIgnore\w+))\b")
_WORD = re.compile(r"[\w@.*/:-]+")
_DEFINITION = re.compile(r"(?m)^@?([\w.-]++)[^\n:=]*+[:=](.*(?:\n(?:[ \t#].*)?)*)")


@frozen
class Script:
    command: str
    folder: str
    words: frozenset[str]
    """Those of its own text, and of the scripts, targets and variables that it uses."""
    language: Language | None = None
    """None for Make and just, which serve any."""

    def covers(self, found: Survey, package: Package, step: str) -> bool:
        """Whether running this script builds or tests that package. In doubt, it does not."""
        if package.folder == self.folder:
            programs = {posixpath.basename(word) for word in self.words}
            used = {language for language, names in _PROGRAMS.items() if names & programs}
            return package.language in {*used, self.language} or not (used or self.language)
        if self._names(found, package):
            return True
        if package.workspace != self.folder or self.language not in (None, package.language):
            return False
        if self.words & _FOR_ALL_MEMBERS or (
            "pnpm" in self.words and self.words & {"-r", "--recursive"}
        ):
            return True
        members = (one for one in found.packages if one.workspace == self.folder)
        picks_some = any(self._names(found, one) for one in members)
        return not picks_some and (step == "build" or self._searches_everywhere(found))

    def _searches_everywhere(self, found: Survey) -> bool:
        """Whether it starts a runner that is not told where to look for tests."""
        place = found.root / self.folder
        files = (*place.glob("jest.config.*"), *place.glob("vite*.config.*"))
        settings = "".join(
            map(small_text, (*files, place / "pytest.ini", place / "pyproject.toml"))
        )
        settings += " ".join(table(read(place / "package.json"), "jest"))
        folders = {path.partition("/")[0] for path in self.words} - {"", ".", ".."}
        has_path = any(os.path.isdir(place / name) for name in folders)  # noqa: PTH112
        is_narrowed = has_path or (_NARROWS.search(settings) and "projects" not in settings)
        return bool(self.words & _SEARCHERS) and not is_narrowed

    def _names(self, found: Survey, package: Package) -> bool:
        if not holds(self.folder, package.folder):
            return False
        path = posixpath.relpath(package.folder, self.folder)
        name = text(read(found.root / package.folder / "package.json"), "name")
        places = {posixpath.normpath(word) for word in self.words if word.strip("*./")}
        return (bool(package.workspace) and name in self.words) or any(
            holds(path, place) or matches(path, place) for place in places
        )


def recipe(found: Survey, folder: str, step: str) -> Script | None:
    """The Make or just target of that name."""
    for tool, names in _RECIPE_FILES.items():
        name = next((name for name in names if found.has(folder, name)), None)
        source = small_text(found.root / folder / name) if name else ""
        if re.search(rf"(?m)^@?{step} *:(?!=)", source):
            bodies: dict[str, list[str]] = {}
            for target, body in _DEFINITION.findall(re.sub("#.*", "", source)):
                bodies.setdefault(target, []).append(body)
            texts = {target: " ".join(parts) for target, parts in bodies.items()}
            return Script(f"{tool} {step}", folder, _words(found, folder, texts, step))
    return None


def node_script(found: Survey, folder: str, step: str, manager: str) -> Script | None:
    """That script of `package.json`, unless it only prints, as npm's placeholder does."""
    scripts = table(read(found.root / folder / "package.json"), "scripts")
    texts = {name: body for name, body in scripts.items() if isinstance(body, str)}
    unquoted = re.sub(r""""[^"]*"|'[^']*'""", "", texts.get(step, ""))
    programs = {part.split()[0] for part in re.split(r"[;&|\n]", unquoted) if part.strip()}
    if not texts.get(step, "").strip() or (programs and programs <= {"echo", "exit"}):
        return None
    command = "npm test" if (manager, step) == ("npm", "test") else f"{manager} run {step}"
    return Script(command, folder, _words(found, folder, texts, step), "node")


def _words(found: Survey, folder: str, texts: Mapping[str, str], start: str) -> frozenset[str]:
    words: set[str] = set()
    unread, waiting = dict(texts), [start]
    while waiting:
        name = waiting.pop().removeprefix("npm:")
        # `run-s test:*` runs several scripts.
        names = [it for it in unread if fnmatchcase(it, name)] if ":*" in name else [name]
        source = " ".join(unread.pop(it, "") for it in names)
        if name.endswith(".sh") and found.has(folder, file := posixpath.normpath(name)):
            source = re.sub("#.*", "", small_text(found.root / joined(folder, file)))
        new = set(_WORD.findall(re.sub(r"\becho [^;&|\n]*", "", source))) - words
        words |= new
        waiting += new
    return frozenset(words)
