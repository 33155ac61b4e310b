"""Installs, updates and removes the skills. A file that the user wrote or edited is theirs."""

import hashlib
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from attrs import frozen

from receipts.storage.store import write_atomically
from router.errors import FailureKind, UsageError
from router.lanes.base import SkillPlaces
from router.skills.manifest import Manifest, close_ledger, read_ledger, write_ledger
from router.skills.registration import register, unregister
from router.skills.texts import NAMES, skill_text

Action = Literal["written", "unchanged", "kept", "removed", "registered", "unregistered"]


@frozen
class Change:
    action: Action
    path: Path


@frozen
class Target:
    """One CLI's skills, for the user or for one project."""

    cli: str
    places: SkillPlaces
    local: bool

    @property
    def folder(self) -> Path:
        return self.places.local if self.local else self.places.shared

    @property
    def registry(self) -> Path | None:
        return self.places.registry if self.local else None

    @property
    def flags(self) -> str:
        return f"--{self.cli} --{'local' if self.local else 'global'}"

    def file(self, name: str) -> Path:
        return self.folder / name / "SKILL.md"

    def text(self, name: str, program: str) -> str:
        return skill_text(name, shlex.quote(program), self.places.long_commands)


def install(target: Target, environ: Mapping[str, str]) -> Iterator[Change]:
    ledger = read_ledger(target.folder)
    # First, since this is the step that may be refused.
    if target.registry and register(target.registry, target.places.registry_key, target.folder):
        yield Change("registered", target.registry)
    ledger.program = _program(environ)
    for name in NAMES:
        path, text = target.file(name), target.text(name, ledger.program)
        present = checksum(path)
        if present == _checksum_of(text):
            yield Change("unchanged", path)
        elif present in (None, ledger.checksums.get(name)):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, text)
            yield Change("written", path)
        else:
            yield Change("kept", path)
            continue
        ledger.checksums[name] = _checksum_of(text)
        write_ledger(target.folder, ledger)


def update(target: Target, environ: Mapping[str, str]) -> Iterator[Change]:
    if not any(target.file(name).exists() for name in NAMES):
        fix = f"run `modelbind skills install {target.flags}`"
        raise UsageError(
            FailureKind.NOT_INSTALLED, f"{target.folder} has none of the skills", fix=fix
        )
    return install(target, environ)


def uninstall(target: Target, environ: Mapping[str, str]) -> Iterator[Change]:
    ledger = read_ledger(target.folder)
    if target.registry and unregister(target.registry, target.places.registry_key, target.folder):
        yield Change("unregistered", target.registry)
    for name in NAMES:
        path = target.file(name)
        if (present := checksum(path)) and present == ledger.checksums.get(name):
            path.unlink()
            with suppress(OSError):  # the user put something else in it
                path.parent.rmdir()
            yield Change("removed", path)
        elif present:
            yield Change("kept", path)
    close_ledger(target.folder, ledger)


def is_outdated(target: Target, ledger: Manifest) -> bool:
    """Whether a file is as it was written, and this version would write another."""
    return any(
        checksum(target.file(name)) == written
        and written != _checksum_of(target.text(name, ledger.program or ""))
        for name, written in ledger.checksums.items()
        if name in NAMES
    )


def checksum(path: Path) -> str | None:
    """Blind to line endings, which git may change. None if there is no file."""
    try:
        return _checksum_of(path.read_text(encoding="utf-8-sig", errors="replace"))
    except FileNotFoundError:
        return None


def _checksum_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _program(environ: Mapping[str, str]) -> str:
    """How an agent's shell reaches modelbind: by name, unless that would find nothing."""
    beside_python = Path(sys.executable).with_name("modelbind")
    # Hermes and Codex run commands in a login shell, which forgets an active virtual environment.
    on_path = (
        shutil.which("modelbind", path=environ.get("PATH", "")) and "VIRTUAL_ENV" not in environ
    )
    return "modelbind" if on_path or not beside_python.exists() else str(beside_python)
