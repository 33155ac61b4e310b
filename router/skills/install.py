"""Installs, updates and removes the skills. Files that the user wrote or edited are kept."""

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
from router.skills.manifest import Manifest, read_manifest, remove_manifest, write_manifest
from router.skills.registration import register, unregister
from router.skills.texts import NAMES, skill_text

Action = Literal["written", "unchanged", "kept", "removed", "registered", "unregistered"]


@frozen
class FileChange:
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


def install(target: Target, environ: Mapping[str, str]) -> Iterator[FileChange]:
    manifest = read_manifest(target.folder)
    # First, since this is the step that may be refused.
    if target.registry and register(target.registry, target.places.registry_key, target.folder):
        yield FileChange("registered", target.registry)
    manifest.program = _program(environ)
    for name in NAMES:
        path, text = target.file(name), target.text(name, manifest.program)
        present = _file_checksum(path)
        if present == _checksum_of(text):
            yield FileChange("unchanged", path)
        elif present in (None, manifest.checksums.get(name)):
            write_atomically(path, text)
            yield FileChange("written", path)
        else:
            yield FileChange("kept", path)
            continue
        manifest.checksums[name] = _checksum_of(text)
        write_manifest(target.folder, manifest)


def update(target: Target, environ: Mapping[str, str]) -> Iterator[FileChange]:
    if not any(target.file(name).exists() for name in NAMES):
        fix = f"run `modelbind skills install {target.flags}`"
        raise UsageError(
            FailureKind.NOT_INSTALLED, f"{target.folder} has none of the skills", fix=fix
        )
    return install(target, environ)


def uninstall(target: Target, environ: Mapping[str, str]) -> Iterator[FileChange]:
    manifest = read_manifest(target.folder)
    if target.registry and unregister(target.registry, target.places.registry_key, target.folder):
        yield FileChange("unregistered", target.registry)
    for name in NAMES:
        path = target.file(name)
        if (present := _file_checksum(path)) and present == manifest.checksums.get(name):
            path.unlink()
            with suppress(OSError):  # the user put something else in it
                path.parent.rmdir()
            yield FileChange("removed", path)
        elif present:
            yield FileChange("kept", path)
    remove_manifest(target.folder, manifest)


def is_outdated(target: Target, manifest: Manifest) -> bool:
    """Whether any unedited skill differs from what this version would write."""
    return any(
        _file_checksum(target.file(name)) == written
        and written != _checksum_of(target.text(name, manifest.program or ""))
        for name, written in manifest.checksums.items()
        if name in NAMES
    )


def _file_checksum(path: Path) -> str | None:
    """The file's checksum, ignoring line endings, which git may change. None if it is absent."""
    try:
        return _checksum_of(path.read_text(encoding="utf-8-sig", errors="replace"))
    except FileNotFoundError:
        return None


def _checksum_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _program(environ: Mapping[str, str]) -> str:
    """The command for modelbind in an agent's shell: its name if on PATH, else its full path."""
    beside_python = Path(sys.executable).with_name("modelbind")
    # Hermes and Codex run commands in a login shell, which forgets an active virtual environment.
    if "VIRTUAL_ENV" not in environ and shutil.which("modelbind", path=environ.get("PATH", "")):
        return "modelbind"
    return str(beside_python) if beside_python.exists() else "modelbind"
