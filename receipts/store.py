"""A project's receipts: one file for each run, named so that they sort by time."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from receipts.codec import Entry, load
from receipts.errors import ReceiptError
from receipts.redact import redacted
from receipts.schema import Receipt
from receipts.trail import Trace

ID_SHAPE = r"\d{8}T\d{12}-[0-9a-f]{8}"


def new_id() -> str:
    """The time in UTC to the microsecond, then eight random digits that serve as a short id."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{os.urandom(4).hex()}"


def short_id(full: str) -> str:
    return full.rpartition("-")[2]


def answers_to(full: str, given: str) -> bool:
    return given.strip().lower() in (full.lower(), short_id(full).lower())


class Store:
    """Reading never writes, not even where the store does not exist yet."""

    def __init__(self, project: str | os.PathLike[str]) -> None:
        self.root = Path(project, ".modelbind")
        self.folder = self.root / "receipts"
        self.trail = self.root / "trail"

    def path(self, receipt_id: str) -> Path:
        if not re.fullmatch(r"\w[\w.-]{0,127}", receipt_id):
            raise ReceiptError("bad-id", f"{receipt_id!r} is not a receipt id")
        return self.folder / f"{receipt_id}.json"

    def create(self) -> None:
        """Make `.modelbind/`, which ignores itself in git."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.root / ".gitignore").exists():
            write_atomically(self.root / ".gitignore", "*\n")

    def save(self, receipt: Receipt, environ: Mapping[str, str] = os.environ) -> Path:
        path, receipt = self.path(receipt.id), redacted(receipt, environ)
        self.create()
        write_atomically(path, receipt.model_dump_json(indent=2) + "\n")
        if receipt.phase:
            self.trail.mkdir(exist_ok=True)
            trace = Trace(**dict(receipt), written=time.time())
            write_atomically(self.trail / receipt.id, trace.model_dump_json())
        return path

    def get(self, receipt_id: str) -> Receipt:
        """The receipt with this full or short id."""
        if (path := self.path(receipt_id)).exists():
            return load(path)
        names = [name for name in self._names() if answers_to(name[:-5], receipt_id)]
        if len(names) != 1:
            raise ReceiptError(
                "missing-receipt",
                f"{len(names) or 'no'} receipts have the id {receipt_id} in {self.folder}",
                fix="take a full id from `modelbind receipts list --json`",
            )
        return load(self.folder / names[0])

    def __iter__(self) -> Iterator[Receipt]:
        """The readable receipts, newest first."""
        return (entry for entry in self.newest_first() if isinstance(entry, Receipt))

    def newest_first(self) -> Iterator[Entry]:
        """Each file is opened only when its receipt is asked for."""
        return self._read(sorted(self._names(), reverse=True))

    def scan(self) -> Iterator[Entry]:
        """Every file in no order, in flat memory."""
        return self._read(self._names())

    def files(self) -> Iterator[Path]:
        return (self.folder / name for name in self._names())

    def traces(self) -> Iterator[Trace]:
        for path in self.trail.glob("[!.]*"):
            with suppress(OSError, ValueError):
                yield Trace.model_validate_json(path.read_bytes())

    def _names(self) -> Iterator[str]:
        try:
            files = os.scandir(self.folder)
        except FileNotFoundError:
            return
        with files:
            for file in files:
                if (name := file.name).endswith(".json") and name[0] != ".":
                    yield name

    def _read(self, names: Iterable[str]) -> Iterator[Entry]:
        for name in names:
            try:
                yield load(f"{self.folder}/{name}")
            except ReceiptError as error:
                if error.failure.kind != "missing-receipt":  # pruned since it was listed
                    yield error


def write_atomically(path: Path, text: str) -> None:
    """Readers see the old file or the new one, even after a crash. The file keeps its mode."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        mode = path.stat().st_mode if path.exists() else None
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        with draft.open("w", encoding="utf-8", newline="") as file:
            if mode is not None:
                draft.chmod(mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
