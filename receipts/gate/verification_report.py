"""What a phase's VERIFICATION.md says that its verifier saw, and whether that is still so.

A report names it twice. GSD's fingerprint, in the front matter, is one digest of raw bytes: it
differs in a CRLF checkout, and cannot say which file changed or that one was deleted. So a comment
at the end has a hash for each file. It also keeps the verifier's own verdict.
"""

import hashlib
import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from receipts import front_matter
from receipts.errors import BadDataError
from receipts.gate.checkout_checks import content_hash, portable_chunks
from receipts.records import Record
from receipts.reports.phrases import listed

SUFFIX = "VERIFICATION.md"
_OPEN, _CLOSE = "<!-- modelbind: what the verifier saw", "-->"
_DOCUMENT = re.compile(r"(?i)(?:^|-)(?:PLAN|SUMMARY)(?:-\d.*)?\.md$")


class Seen(Record):
    """The comment at the end of a report."""

    verdict: str
    files: dict[str, str]
    """The `content_hash` of each, by its path in the project."""


@frozen
class Standing:
    """How a report whose status is `passed` stands to the checkout."""

    lapse: str | None = None
    """Why it does not count, if it does not."""
    verdict: str | None = None
    """What the verifier itself said, if that is known."""
    changed: Sequence[str] = ()
    names_content: bool = True


def path_in(directory: Path, number: str) -> Path:
    """The phase's report: the one that is there, or else the one to write."""
    usual = directory / f"{number}-{SUFFIX}"
    others = sorted(directory.glob(f"*{SUFFIX}"))
    return others[0] if others and usual not in others else usual


def is_document(name: str) -> bool:
    """Whether GSD takes a file of this name for a plan or a summary."""
    return not name.startswith(".") and bool(_DOCUMENT.search(name))


def standing(project: Path, report: Path) -> Standing:
    """Raises BadDataError if the report cannot be read."""
    text, documents = _text(report), _documents(project, report)
    if seen := _seen_in(text):
        now = _hashes(project, seen.files, documents)
        changed = sorted(path for path, found in now.items() if found != seen.files.get(path))
        if seen.verdict not in ("passed", "human_needed"):
            return Standing(f"the verifier's own verdict was {seen.verdict}", seen.verdict)
        lapse = f"the verifier did not see the present {listed(changed)}" if changed else None
        return Standing(lapse, seen.verdict, changed)
    front = front_matter.parse(text, report.name)
    if not (digest := front.remark("covered_digest")):
        return Standing("it does not name the content that was verified", names_content=False)
    covered = _covered(text)
    if new := set(documents).difference(covered):
        return Standing(f"it does not cover {listed(new)}")
    with suppress(OSError, ValueError):
        files = {path: project / path for path in covered}
        if digest in (_gsd_digest(files, line_end) for line_end in (None, b"\n", b"\r\n")):
            return Standing()
    return Standing("one of its covered_files changed after the verifier ran")


def files_named_in(report: Path) -> set[str]:
    """In either way. A report that is missing or cannot be read names none."""
    with suppress(BadDataError, OSError):
        seen = _seen_in(text := _text(report))
        return {*_covered(text), *(seen.files if seen else ())}
    return set()


def naming(project: Path, path: str, verdict: str, files: Iterable[str], checkout: Path) -> bytes:
    """The report at `path`, naming these files and the phase's documents as they are in `project`.

    `checkout` is where GSD will read it.
    """
    report = project / path
    documents = _documents(project, report)
    hashes = _hashes(project, files, documents)
    theirs = _hashes(checkout, hashes, documents)
    # Delivery leaves an unchanged file as it is, with the line ends that the user gave it.
    covered = {
        name: (checkout if theirs[name] == hashes[name] else project) / name
        for name in hashes
        if name in documents or _suits_gsd(project, name)
    }
    keys = {
        "status": f" {verdict}",
        "covered_files": "".join(f"\n  - {json.dumps(n, ensure_ascii=False)}" for n in covered),
        "covered_digest": f' "{_gsd_digest(covered)}"',
    }
    before, _, after = _split(_text(report))
    text = front_matter.with_keys(before + after, keys).rstrip()
    seen = Seen(verdict=verdict, files=hashes).model_dump_json(indent=1).replace(">", "\\u003e")
    return f"{text}\n\n{_OPEN}\n{seen}\n{_CLOSE}\n".encode()


def _text(report: Path) -> str:
    return front_matter.decode(front_matter.read(report, report.name))


def _documents(project: Path, report: Path) -> set[str]:
    files = (*report.parent.glob("*"), *report.parent.glob("plans/*"))
    found = (file for file in files if is_document(file.name) and file.is_file())
    return {file.relative_to(project).as_posix() for file in found}


def _hashes(project: Path, files: Iterable[str], documents: Collection[str]) -> dict[str, str]:
    """A document that is a link is followed, since a workspace may hold a copy in its place."""
    return {
        path: content_hash(
            Path(os.path.realpath(project / path)) if path in documents else project / path
        )
        for path in sorted({*files, *documents})
    }


def _split(text: str) -> tuple[str, str, str]:
    """The text before our last comment, in it, and after it."""
    before, found, rest = text.rpartition(_OPEN)
    inside, _, after = rest.partition(_CLOSE)
    return (before, inside, after) if found else (text, "", "")


def _seen_in(text: str) -> Seen | None:
    with suppress(ValueError):
        return Seen.model_validate_json(_split(text)[1])
    return None


def _covered(text: str) -> list[str]:
    with suppress(BadDataError):
        paths = front_matter.parse(text, "").items("covered_files", "[]")
        return [posixpath.normpath(path.replace("\\", "/")) for path in paths]
    return []


def _suits_gsd(project: Path, path: str) -> bool:
    """GSD calls a report stale unless each of its files is a regular one inside the project."""
    file = project / path
    return not (path.startswith("../") or "\\" in path or file.is_symlink()) and file.is_file()


def _gsd_digest(files: Mapping[str, Path], line_end: bytes | None = None) -> str:
    """GSD's `covered_digest`. With `line_end`, as if the text files had been checked out so."""
    digest = hashlib.sha256(b"v1\n")
    for name in sorted(files, key=lambda name: name.encode("utf-16-be")):  # as JavaScript sorts
        if not files[name].is_file():
            raise FileNotFoundError(name)
        one = hashlib.sha256()
        with files[name].open("rb") as file:
            if line_end and b"\0" not in file.peek()[:8000]:
                for chunk in portable_chunks(files[name]):
                    one.update(chunk.replace(b"\n", line_end))
            else:
                one = hashlib.file_digest(file, "sha256")
        digest.update(f"{name}\n{one.hexdigest()}\n".encode())
    return f"v1:sha256:{digest.hexdigest()}"
