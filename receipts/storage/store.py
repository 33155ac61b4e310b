"""A project's receipts: one file for each run, named so that they sort by time."""

import codecs
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from receipts.errors import FailureKind, ReceiptError
from receipts.records import Source
from receipts.redaction.redact import redacted
from receipts.schema import SCHEMA, Receipt
from receipts.storage.liveness import ended, state
from receipts.storage.phase_index import Trace

LARGEST = 16 << 20
"""Bytes in one receipt: room for some 30,000 model calls."""

Entry = Receipt | ReceiptError
"""Readers yield damage as a value, so that one bad file does not hide the others."""


def load(path: str | PathLike[str]) -> Receipt:
    """Read one receipt file, or raise ReceiptError."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(LARGEST + 1)
    except OSError as error:
        raise unopenable(error, str(path)) from None
    return parse(data, str(path))


def parse(data: bytes, file: str, line: int | None = None) -> Receipt:
    if len(data) > LARGEST:
        raise damaged(f"larger than the limit of {LARGEST >> 20} MB", file, line)
    try:
        receipt = Receipt.model_validate_json(data.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        raise _invalid(error, file, line) from None
    if not _in_range(receipt):
        raise damaged("a date, a duration or a token count is out of range", file, line)
    return receipt


def _in_range(receipt: Receipt) -> bool:
    """Readers do arithmetic on these, which must not overflow."""
    dates = receipt.started_at, receipt.failure.retry_at if receipt.failure else None
    numbers = receipt.duration_s or 0, *(vars(receipt.usage).values() if receipt.usage else ())
    return all(1 < date.year < 9999 for date in dates if date) and max(map(abs, numbers)) < 2**63


def _invalid(error: ValidationError, file: str, line: int | None) -> ReceiptError:
    first = error.errors()[0]
    if first["loc"] == ("schema",) and type(first["input"]) is int and first["input"] > SCHEMA:
        return ReceiptError(
            FailureKind.NEWER_SCHEMA,
            f"this receipt has schema {first['input']}, and this modelbind reads up to {SCHEMA}",
            fix="upgrade modelbind",
            where=Source(file=file, line=line),
        )
    key = ".".join(map(str, first["loc"]))
    return damaged(f"{key}: {first['msg']}" if key else first["msg"], file, line)


def unopenable(error: OSError, file: str) -> ReceiptError:
    kind = (
        FailureKind.MISSING_RECEIPT
        if isinstance(error, FileNotFoundError)
        else FailureKind.UNREADABLE_RECEIPT
    )
    return ReceiptError(kind, str(error.strerror), fix="check the path", where=Source(file=file))


def damaged(why: str, file: str, line: int | None = None) -> ReceiptError:
    return ReceiptError(
        FailureKind.UNREADABLE_RECEIPT,
        f"not a readable receipt ({why})",
        fix="download the job's raw log" if line else "fetch it again as UTF-8, or delete it",
        where=Source(file=file, line=line),
    )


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
            raise ReceiptError(FailureKind.BAD_ID, f"{receipt_id!r} is not a receipt id")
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
                FailureKind.MISSING_RECEIPT,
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
                if error.failure.kind != FailureKind.MISSING_RECEIPT:  # pruned since it was listed
                    yield error


def write_atomically(path: Path, text: str | bytes) -> None:
    """Readers see the old file or the new one, even after a crash. The file keeps its mode."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        mode = path.stat().st_mode if path.exists() else None
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        with draft.open("wb") as file:
            if mode is not None:
                draft.chmod(mode)
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def prune(
    store: Store, before: datetime, *, dry_run: bool = False
) -> Iterator[Path | ReceiptError]:
    """Delete runs that ended before `before`. Live runs stay, as do files that cannot be read."""
    for path in store.files():
        try:
            receipt = load(path)
        except ReceiptError as error:
            yield error
            continue
        if ended(receipt) < before.timestamp() and state(receipt) not in ("running", "stalled"):
            if not dry_run:
                (store.trail / receipt.id).unlink(missing_ok=True)
                path.unlink(missing_ok=True)
            yield path
