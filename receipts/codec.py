"""A receipt as bytes, and back."""

import codecs
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from receipts.errors import ReceiptError
from receipts.schema import SCHEMA, Receipt, Source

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
            "newer-schema",
            f"this receipt has schema {first['input']}, and this modelbind reads up to {SCHEMA}",
            fix="upgrade modelbind",
            where=Source(file=file, line=line),
        )
    key = ".".join(map(str, first["loc"]))
    return damaged(f"{key}: {first['msg']}" if key else first["msg"], file, line)


def unopenable(error: OSError, file: str) -> ReceiptError:
    kind = "missing-receipt" if isinstance(error, FileNotFoundError) else "unreadable-receipt"
    return ReceiptError(kind, str(error.strerror), fix="check the path", where=Source(file=file))


def damaged(why: str, file: str, line: int | None = None) -> ReceiptError:
    return ReceiptError(
        "unreadable-receipt",
        f"not a readable receipt ({why})",
        fix="download the job's raw log" if line else "fetch it again as UTF-8, or delete it",
        where=Source(file=file, line=line),
    )
