"""Reads and writes a project's receipts: one file for each run, named to sort by time."""

import codecs
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import AwareDatetime, ValidationError

from receipts.errors import Exit, FailureKind, ReceiptError
from receipts.proof import blank_layers
from receipts.records import Failure, Record, Source
from receipts.redaction.redact import redacted
from receipts.schema import SCHEMA, Id, PhaseRecord, Receipt
from receipts.storage.liveness import ended, state

MAX_RECEIPT_BYTES = 16 << 20
"""Room for some 30,000 model calls."""

ID_PATTERN = r"\d{8}T\d{12}-[0-9a-f]{8}"

ReceiptOrError = Receipt | ReceiptError
"""Readers yield errors and do not raise them, so that one bad file does not hide the others."""


def load(path: str | os.PathLike[str]) -> Receipt:
    """Read one receipt file, or raise ReceiptError."""
    try:
        with Path(path).open("rb") as file:
            # `read` reserves all that it is asked for, which costs more than the parsing.
            size = os.fstat(file.fileno()).st_size or MAX_RECEIPT_BYTES  # a device has none
            data = file.read(min(size, MAX_RECEIPT_BYTES) + 1)
    except OSError as error:
        raise unopenable(error, str(path)) from None
    return parse(data, str(path))


def parse(data: bytes, file: str, line: int | None = None) -> Receipt:
    if len(data) > MAX_RECEIPT_BYTES:
        raise damaged(f"larger than the limit of {MAX_RECEIPT_BYTES >> 20} MB", file, line)
    try:
        receipt = Receipt.model_validate_json(data.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        raise _invalid(error, file, line) from None
    if not _in_range(receipt):
        raise damaged("a date, a duration or a token count is out of range", file, line)
    return receipt


def _in_range(receipt: Receipt) -> bool:
    """Whether dates and numbers are small enough for readers to do arithmetic on them."""
    dates = [receipt.started_at, receipt.failure and receipt.failure.retry_at]
    numbers = [receipt.duration_s or 0, *dict(receipt.usage or {}).values()]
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
    is_missing = isinstance(error, FileNotFoundError)
    kind = FailureKind.MISSING_RECEIPT if is_missing else FailureKind.UNREADABLE_RECEIPT
    return ReceiptError(kind, str(error.strerror), fix="check the path", where=Source(file=file))


def damaged(why: str, file: str, line: int | None = None) -> ReceiptError:
    return ReceiptError(
        FailureKind.UNREADABLE_RECEIPT,
        f"not a readable receipt ({why})",
        fix="download the job's raw log" if line else "fetch it again as UTF-8, or delete it",
        where=Source(file=file, line=line),
    )


def new_id() -> str:
    """The time in UTC to the microsecond, then eight random digits that serve as a short id."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{os.urandom(4).hex()}"


def time_of(full: str) -> datetime:
    """When `new_id` made this id."""
    return datetime.strptime(full.partition("-")[0], "%Y%m%dT%H%M%S%f").replace(tzinfo=UTC)


def short_id(full: str) -> str:
    return full.rpartition("-")[2]


def matches_id(full: str, given: str) -> bool:
    """Whether the user's `given` is this id, in full or short form."""
    return given.strip().lower() in (full.lower(), short_id(full).lower())


class IndexEntry(Record):
    """A summary of one phase receipt, stored apart from it so that its loss can be noticed.

    Without the index, losing a phase's last run would bring back the verdict of the run before.
    Nor would a resume count as the latest run if it only reviewed earlier work again.
    """

    id: Id
    agent: str
    started_at: AwareDatetime
    phase: PhaseRecord
    written: float
    """When the receipt was last saved, in epoch seconds."""

    def placeholder(self) -> Receipt:
        """A failed receipt that takes the place of the lost one."""
        failure = Failure(
            kind=FailureKind.MISSING_RECEIPT,
            message=f"the receipt {self.id} is gone from the store",
            fix="put it back, or run the phase again; a plan is redone once its summary is deleted",
            exit_code=Exit.WRONG_MODEL,
        )
        return Receipt(**dict(self), outcome="failed", failure=failure, layers=blank_layers())


class Store:
    """The receipts in a project's `.modelbind/` folder. Reading them creates nothing."""

    def __init__(self, project: str | os.PathLike[str]) -> None:
        self.root = Path(project, ".modelbind")
        self.folder = self.root / "receipts"
        self.index_folder = self.root / "trail"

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
        """Write a redacted copy of the receipt, in place of any earlier one with its id."""
        path, receipt = self.path(receipt.id), redacted(receipt, environ)
        self.create()
        write_atomically(path, receipt.model_dump_json(indent=2) + "\n")
        if receipt.phase:
            entry = IndexEntry(**dict(receipt), written=time.time())
            write_atomically(self.index_folder / receipt.id, entry.model_dump_json())
        return path

    def remove(self, receipt_id: str) -> None:
        path = self.path(receipt_id)
        (self.index_folder / receipt_id).unlink(missing_ok=True)
        path.unlink(missing_ok=True)

    def get(self, receipt_id: str) -> Receipt:
        """The receipt with this full or short id."""
        if (path := self.path(receipt_id)).exists():
            return load(path)
        paths = [path for path in self.files() if matches_id(path.stem, receipt_id)]
        if len(paths) != 1:
            raise ReceiptError(
                FailureKind.MISSING_RECEIPT,
                f"{len(paths) or 'no'} receipts have the id {receipt_id} in {self.folder}",
                fix="take a full id from `modelbind receipts list --json`",
            )
        return load(paths[0])

    def __iter__(self) -> Iterator[Receipt]:
        """The readable receipts, newest first."""
        return (entry for entry in self.newest_first() if isinstance(entry, Receipt))

    def newest_first(self) -> Iterator[ReceiptOrError]:
        """Each file's receipt or error. A file is opened only when the caller gets to it."""
        for path in self.files():
            try:
                yield load(path)
            except ReceiptError as error:
                if error.failure.kind != FailureKind.MISSING_RECEIPT:  # pruned since it was listed
                    yield error

    def files(self) -> Iterator[Path]:
        """The receipt files, newest first."""
        try:
            names = os.listdir(self.folder)  # noqa: PTH208 (names sort far faster than paths)
        except FileNotFoundError:
            return
        for name in sorted(names, reverse=True):
            if name.endswith(".json") and not name.startswith("."):
                yield self.folder / name

    def phase_index(self) -> Iterator[IndexEntry]:
        """The readable index entries, in no order."""
        for path in self.index_folder.glob("[!.]*"):
            with suppress(OSError, ValueError):
                yield IndexEntry.model_validate_json(path.read_bytes())


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace a file so that readers see the old content or the new, even after a crash.

    Text is written as UTF-8, missing folders are made, and an existing file keeps its mode.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        mode = path.stat().st_mode if path.exists() else None
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        with draft.open("wb") as file:
            if mode is not None:
                draft.chmod(mode)
            file.write(content.encode() if isinstance(content, str) else content)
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
                (store.index_folder / receipt.id).unlink(missing_ok=True)
                path.unlink(missing_ok=True)
            yield path
