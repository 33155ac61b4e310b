"""Compares receipts with the checkout, so that work which has since changed does not pass."""

import codecs
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from receipts.errors import FailureKind
from receipts.gate.receipt_checks import fault
from receipts.records import Failure, Source
from receipts.schema import PhaseRecord

_CHUNK_BYTES = 2**20


def plan_hash(content: bytes) -> str:
    """SHA-256 without what a checkout or an editor adds: a BOM, CRLF, blank space at the ends."""
    lines = content.removeprefix(codecs.BOM_UTF8).strip().splitlines()
    return hashlib.sha256(b"\n".join(line.rstrip() for line in lines)).hexdigest()


def content_hash(path: Path) -> str:
    """A SHA-256 that every checkout of the file shares, or "" if there is no file.

    A link is told by its target. Of a folder, such as a submodule, only its presence counts.
    """
    digest = hashlib.sha256()
    try:
        mode = path.lstat().st_mode
        if stat.S_ISREG(mode):
            for chunk in portable_chunks(path):
                digest.update(chunk)
        else:
            digest.update(os.fsencode(path.readlink()) if stat.S_ISLNK(mode) else b"\0folder")
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return ""
    except OSError:
        return "unreadable"
    return digest.hexdigest()


def portable_chunks(path: Path) -> Iterator[bytes]:
    """A file's bytes. Text, which as in git is what has no NUL near its start, gets LF for CRLF."""
    with path.open("rb") as file:
        chunk = file.read(_CHUNK_BYTES)
        is_text = b"\0" not in chunk[:8000]
        chunk = chunk.removeprefix(codecs.BOM_UTF8) if is_text else chunk
        while chunk:
            following = file.read(_CHUNK_BYTES)
            if following and chunk.endswith(b"\r"):  # it may be half of a line end
                chunk, following = chunk[:-1], b"\r" + following
            yield chunk.replace(b"\r\n", b"\n") if is_text else chunk
            chunk = following


def checkout_fault(project: Path, phase: PhaseRecord) -> Failure | None:
    """A failure if the plan has changed since its run, or its summary is not in the checkout."""
    where = Source(file=phase.plan_file)
    try:
        plan = project / (phase.plan_file or "")
        same = plan.is_file() and plan_hash(plan.read_bytes()) == phase.plan_sha256
        # Look for the summary and not the commit: a squash or a shallow clone loses commits.
        merged = not phase.summary_file or (project / phase.summary_file).is_file()
    except OSError as error:
        return fault(
            FailureKind.PLAN_CHANGED, f"the plan cannot be read: {error.strerror}", None, where
        )
    if not same:
        fix = "restore the plan, or delete its summary and run the phase again"
        return fault(
            FailureKind.PLAN_CHANGED, "the plan has changed or gone since this run", fix, where
        )
    if not merged:
        message = f"the plan's work is not in this checkout: {phase.summary_file} is missing"
        return fault(FailureKind.UNMERGED, message, "merge the branch that holds it", where)
    return None
