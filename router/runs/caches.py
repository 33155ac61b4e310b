"""The package caches that confined work may fill, and the variables that keep tools to them."""

import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from router.config.locations import cache_folder, home
from router.system.files import real, small_text

# Under the home folder: the variable that moves the cache, and the program that fills it.
_CACHES = {
    ".cache": ("XDG_CACHE_HOME", ""),
    ".cache/pip": ("PIP_CACHE_DIR", ""),
    ".cache/uv": ("UV_CACHE_DIR", ""),
    ".local/share/uv/python": ("UV_PYTHON_INSTALL_DIR", "uv"),
    ".npm": ("npm_config_cache", "npm"),
    ".yarn/berry": ("", "yarn"),
    ".bun/install/cache": ("BUN_INSTALL_CACHE_DIR", "bun"),
    "go/pkg/mod": ("GOMODCACHE", "go"),
    "go/pkg/sumdb": ("", "go"),
    ".m2/repository": ("", "mvn"),
    ".nuget/packages": ("NUGET_PACKAGES", "dotnet"),
    "Library/Caches": ("", ""),
    "Library/Keychains": ("", ""),
    "Library/Developer/Xcode/DerivedData": ("", "xcodebuild"),
}
# The same for folders that also hold programs or settings, with the parts that are caches.
_TOOL_HOMES = {
    ".cargo": ("CARGO_HOME", "cargo", "registry git"),
    # Most projects bring their own `gradlew`, so Java is the sign that it may be used.
    ".gradle": (
        "GRADLE_USER_HOME",
        "java",
        "caches wrapper jdks native daemon workers notifications .tmp kotlin-profile",
    ),
}
# Up to version 10 pnpm reads the second, and since then the first.
_PNPM_STORE = ("pnpm_config_store_dir", "npm_config_store_dir")
_NO_DAEMON = "-Dorg.gradle.daemon=false"
_PNPM_STORE_KEY = re.compile(r"^(store-dir|storeDir)\b", re.MULTILINE)


def cache_folders(environ: Mapping[str, str]) -> tuple[Path, ...]:
    """With their links resolved."""
    return tuple(_located(frozenset(environ.items())))


def make_cache_folders(environ: Mapping[str, str]) -> None:
    """A folder can be granted only if it exists, so make those of the installed programs."""
    for path, is_needed in _located(frozenset(environ.items())).items():
        with suppress(OSError):
            if is_needed and not path.exists():
                path.mkdir(parents=True)


def temporary_folder(environ: Mapping[str, str]) -> Path:
    """For where TMPDIR holds the user's home or checkout, and so cannot be granted."""
    return cache_folder(environ) / "tmp"


def cache_variables(project: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Keep tools from the folders that hold the user's programs, which stay shut."""
    ours = cache_folder(environ)
    variables = {
        "UV_TOOL_DIR": str(ours / "uv-tools"),  # `uvx` locks it
        "PNPM_HOME": str(ours / "pnpm"),  # for the version of pnpm that a project pins
    }
    # A daemon would serve every workspace, and the user, with the confinement that it started in.
    if _NO_DAEMON not in (options := environ.get("GRADLE_OPTS", "")):
        variables["GRADLE_OPTS"] = f"{options} {_NO_DAEMON}".strip()
    # The store stays the user's, since pnpm refuses a `node_modules` that came from another.
    if (store := _pnpm_store(environ)).is_dir() and not _names_pnpm_store(project, environ):
        variables |= dict.fromkeys(_PNPM_STORE, str(store))
        if (project / "package-lock.json").exists() and not (project / "pnpm-lock.yaml").exists():
            del variables["npm_config_store_dir"]  # npm would warn of it on every command
    return variables


@lru_cache(maxsize=8)  # a phase asks for each command that it confines
def _located(variables: frozenset[tuple[str, str]]) -> Mapping[Path, bool]:
    """Each cache, and whether its program is installed."""
    environ = dict(variables)
    return {
        real(path): bool(program and shutil.which(program, path=environ.get("PATH")))
        for path, program in _caches(environ)
    }


def _caches(environ: Mapping[str, str]) -> Iterator[tuple[Path, str]]:
    users = home(environ)
    for name, (variable, program) in _CACHES.items():
        yield Path(environ.get(variable) or users / name), program
    for name, (variable, program, parts) in _TOOL_HOMES.items():
        folder = Path(environ.get(variable) or users / name)
        yield from ((folder / part, program) for part in parts.split())
    yield _pnpm_store(environ), "pnpm"
    yield temporary_folder(environ), "sh"


def _pnpm_store(environ: Mapping[str, str]) -> Path:
    if named := next(filter(None, map(environ.get, _PNPM_STORE)), None):
        return Path(named)
    default = home(environ) / ("Library" if sys.platform == "darwin" else ".local/share")
    data = Path(environ.get("XDG_DATA_HOME") or default)
    return Path(environ.get("PNPM_HOME") or data / "pnpm", "store")


def _names_pnpm_store(project: Path, environ: Mapping[str, str]) -> bool:
    """Whether a settings file chooses the store. A variable would override it."""
    default = home(environ) / ("Library/Preferences" if sys.platform == "darwin" else ".config")
    own = Path(environ.get("XDG_CONFIG_HOME") or default, "pnpm")
    files = (own / "rc", own / "config.yaml", home(environ) / ".npmrc")
    projects = (project / ".npmrc", project / "pnpm-workspace.yaml")
    return any(_PNPM_STORE_KEY.search(small_text(file)) for file in (*files, *projects))
