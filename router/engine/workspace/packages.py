"""Find a project's own packages: the folders that have a manifest, or Python tests."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath
from typing import Literal

from attrs import evolve, frozen

from router.errors import UnavailableError
from router.system.files import small_text
from router.system.git import submodule_paths, try_git
from router.system.lenient_json import items, read, read_toml, table, text

Language = Literal["python", "node", "rust", "go", "other"]

# A copy of one of these would still point into the user's checkout. Set-up makes them anew.
DEPENDENCY_FOLDERS = frozenset({"node_modules", ".venv", "venv"})
TEST_FOLDERS = frozenset({"test", "tests", "__tests__"})
INSTALLABLE = ("pyproject.toml", "setup.py")
MANIFESTS: dict[Language, tuple[str, ...]] = {
    "python": (*INSTALLABLE, "Pipfile", "requirements.txt"),
    "node": ("package.json", "pnpm-workspace.yaml"),
    "rust": ("Cargo.toml",),
    "go": ("go.mod",),
    "other": ("Gemfile.lock", "composer.lock", "mix.lock"),
}
_DEEPEST = 3
_NOT_THE_PRODUCT = re.compile(
    r"[._].*|\{\{.*|(test|spec|fixture|example|sample|demo|template|doc|script|vendor)s?|e2e|fuzz"
    r"|test[-_]?data|bench(marks?|es)?|playgrounds?|vendored|third[-_]?party|external|deps"
    r"|archived?|build|dist|target|site-packages",
    re.IGNORECASE,
)
# What lies directly in one of these is a package, whatever its name.
_PACKAGE_HOLDERS = frozenset({"packages", "apps", "libs", "services", "crates"})


@frozen
class Package:
    folder: str
    """Relative to the project, whose own folder is `.`."""
    language: Language
    workspace: str | None = None
    """The folder of the npm, pnpm, Yarn, uv or Cargo workspace that it is a member of."""
    has_manifest: bool = True
    python_tests: tuple[str, ...] = ()
    """Its own, without those of the packages inside it."""


@frozen
class Survey:
    root: Path
    files: frozenset[str]
    packages: tuple[Package, ...] = ()
    """Each comes after its workspace, and after the Node packages that it depends on."""

    def has(self, folder: str, *names: str) -> bool:
        paths = (joined(folder, name) for name in names)
        return any(path in self.files and (self.root / path).is_file() for path in paths)

    def any_in(self, folder: str, suffix: str) -> bool:
        return any(path.endswith(suffix) and holds(folder, path) for path in self.files)


def survey(
    root: Path, nested: Iterable[str], environ: Mapping[str, str], *, untracked: bool
) -> Survey:
    """The files and packages at `root` and in its `nested` repositories.

    Without `untracked`, only what git tracks counts, so a checkout and its clone are alike.
    """
    files = set(_files(root, environ, untracked))
    for folder in map(posixpath.normpath, nested):
        if not folder.startswith(("/", "..")):
            files.update(joined(folder, path) for path in _files(root / folder, environ, untracked))
    found = Survey(root, frozenset(files))
    packages = _with_python_tests(found, list(_with_manifests(found)))
    packages = [evolve(one, workspace=_workspace_of(found, one)) for one in packages]
    return evolve(found, packages=_in_order(root, packages))


def folders_on_disk(root: Path, depth: int = _DEEPEST) -> list[Path]:
    """`root` and the folders below it that could be packages, nearest first. Git is not asked."""
    level = found = [root]
    for _ in range(depth):
        level = [
            folder / name
            for folder in level
            for name in _subfolders(folder)
            if _is_product(folder.name, name)
        ]
        found = found + level
    return found


def joined(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


def holds(folder: str, path: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")


def matches(path: str, pattern: str) -> bool:
    """Match as workspaces do: `*` stays within one folder, and `**` does not."""
    pattern = posixpath.normpath(pattern)
    is_as_deep = "**" in pattern or path.count("/") == pattern.count("/")
    return is_as_deep and fnmatchcase(path, pattern.replace("**/", "*"))


def foreign_repositories(found: Survey) -> list[str]:
    """The submodules whose files are not the project's own."""
    return [path for path in submodule_paths(found.root) if not found.any_in(path, ".py")]


def _files(folder: Path, environ: Mapping[str, str], untracked: bool) -> Iterable[str]:
    # An agent may have written this repository's config, and git is not confined here. These are
    # the two ways in which listing files could start a program: a monitor, and a lazy fetch.
    command, environ = ("-c", "core.fsmonitor=", "ls-files"), {**environ, "GIT_ALLOW_PROTOCOL": ""}
    flags = ("--cached", "--others", "--exclude-standard") if untracked else ()
    with suppress(UnavailableError):
        if listed := try_git(folder, *command, "-z", *flags, environ=environ).stdout:
            return listed.split("\0")[:-1]
    return _walk(folder)


def _walk(root: Path) -> Iterator[str]:
    """For a folder of which git knows nothing."""
    for folder, subfolders, names in os.walk(root):
        here = os.path.relpath(folder, root)
        wanted = (name for name in subfolders if name[0] != "." and name not in DEPENDENCY_FOLDERS)
        subfolders[:] = wanted if here.count("/") < _DEEPEST else ()
        yield from (joined(here, name) for name in names)


def _subfolders(folder: Path) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
    return []


def _is_product(parent: str, name: str) -> bool:
    if name in DEPENDENCY_FOLDERS:
        return False
    return parent in _PACKAGE_HOLDERS or not _NOT_THE_PRODUCT.fullmatch(name)


def _lies_in_product(parts: tuple[str, ...]) -> bool:
    return all(map(_is_product, ("", *parts), parts))


def _with_manifests(found: Survey) -> Iterator[Package]:
    names = {name for group in MANIFESTS.values() for name in group}
    split = (path.rpartition("/") for path in found.files)
    for folder in sorted({folder or "." for folder, _, name in split if name in names}):
        parts = PurePosixPath(folder).parts
        if len(parts) > _DEEPEST or not _lies_in_product(parts):
            continue
        for language, manifests in MANIFESTS.items():
            # A folder that Python imports is part of a package, whatever else lies in it.
            is_module = language == "python" and parts and found.has(folder, "__init__.py")
            if found.has(folder, *(INSTALLABLE if is_module else manifests)):
                yield Package(folder, language)


def _with_python_tests(found: Survey, packages: list[Package]) -> list[Package]:
    """Give each test to the innermost Python package. One outside all of them implies a package."""
    python = {one.folder for one in packages if one.language == "python"}
    tests: dict[str, list[str]] = {}
    for path in sorted(path for path in found.files if path.endswith(".py")):
        if not re.fullmatch(r"test_.*|.*_test|tests", posixpath.basename(path)[:-3]):
            continue
        file = PurePosixPath(path)
        parts = file.parent.parts
        above = parts[: next((n for n, it in enumerate(parts) if it in TEST_FOLDERS), len(parts))]
        owner = next((str(it) for it in file.parents if str(it) in python), None)
        if not _lies_in_product(above) or not (found.root / path).is_file():
            continue
        if not owner and "def test" in small_text(found.root / path):
            owner = import_root(found, "/".join(above) or ".") if above != parts else "."
        if owner:
            tests.setdefault(owner, []).append(path)
    implied = [Package(folder, "python", has_manifest=False) for folder in tests.keys() - python]
    return [
        evolve(one, python_tests=tuple(tests.get(one.folder, ())))
        if one.language == "python"
        else one
        for one in (*packages, *implied)
    ]


def import_root(found: Survey, folder: str) -> str:
    """The nearest folder, from this one upwards, that is not itself a Python module."""
    while folder != "." and found.has(folder, "__init__.py"):
        folder = posixpath.dirname(folder) or "."
    return folder


def _workspace_of(found: Survey, package: Package) -> str | None:
    for above in map(str, PurePosixPath(package.folder).parents):
        patterns = workspace_patterns(found, above, package.language)
        path = posixpath.relpath(package.folder, above)
        hits = [pattern for pattern in patterns if matches(path, pattern.removeprefix("!"))]
        if hits and not any(pattern.startswith("!") for pattern in hits):
            return above
    return None


def workspace_patterns(found: Survey, folder: str, language: Language) -> list[str]:
    """The members of the workspace in `folder`, if there is one. `!` marks what is left out."""
    place = found.root / folder
    members, excluded = [], []
    if language == "node" and found.has(folder, "pnpm-workspace.yaml"):
        members = _pnpm_members(small_text(place / "pnpm-workspace.yaml"))
    elif language == "node":
        package = read(place / "package.json")
        members = items(package, "workspaces") or items(package, "workspaces", "packages")
    elif language == "python" and found.has(folder, "uv.lock"):
        workspace = table(read_toml(place / "pyproject.toml"), "tool", "uv", "workspace")
        members, excluded = items(workspace, "members"), items(workspace, "exclude")
    elif language == "rust" and "workspace" in (cargo := read_toml(place / "Cargo.toml")):
        # Path dependencies are members without being listed.
        members, excluded = ["**"], items(cargo, "workspace", "exclude")
    return [*map(str, members), *(f"!{name}{rest}" for name in excluded for rest in ("", "/**"))]


def _pnpm_members(source: str) -> list[str]:
    listed = re.search(r"(?m)^packages *:(.*(?:\n(?:[ \t#\]-].*)?)*)", source)
    words = re.findall(r"[^\s,'\"\[\]]+", re.sub("#.*", "", listed[1] if listed else ""))
    return [word for word in words if word != "-"]


def _in_order(root: Path, packages: list[Package]) -> tuple[Package, ...]:
    languages = list(MANIFESTS)
    packages.sort(key=lambda one: (PurePosixPath(one.folder).parts, languages.index(one.language)))
    node = {
        one: read(root / one.folder / "package.json")
        for one in packages
        if one.language == "node" and one.folder != "."
    }
    named = {text(manifest, "name"): one for one, manifest in node.items()}
    needs = {
        one: [
            named[name]
            for key in ("dependencies", "devDependencies")
            for name in table(manifest, key)
            if name in named and named[name].workspace != one.folder
        ]
        for one, manifest in node.items()
    }
    rank = dict.fromkeys(packages, 0)
    with suppress(CycleError):
        for one in TopologicalSorter(needs).static_order():
            rank[one] = max((rank[other] + 1 for other in needs[one]), default=0)
    return tuple(sorted(packages, key=rank.__getitem__))
