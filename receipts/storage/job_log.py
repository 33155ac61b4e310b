"""Prints receipts to a CI job's log, which outlives the runner, and reads them back.

A receipt is printed as a frame: one or more lines of this form.

    modelbind-receipt "<id>" <part>/<parts> <base64 of the compressed JSON>

Encoded, a receipt survives a runner's masking of `{` or a model's name. Short lines survive
log drivers that split long ones. `inert` breaks the marker, so an agent cannot print a frame.
"""

import base64
import os
import re
import sys
import zlib
from collections.abc import Iterator, Mapping
from typing import TextIO

from receipts.errors import ReceiptError
from receipts.redaction.redact import redacted
from receipts.redaction.terminal import FRAME_MARKER
from receipts.reports.text import show
from receipts.schema import Receipt
from receipts.storage.store import MAX_RECEIPT_BYTES, ReceiptOrError, damaged, parse

_PART_LENGTH = 2000
_LONGEST_LINE = 1 << 16
_FRAME = re.escape(FRAME_MARKER) + r'([\w.-]{1,128})" ([0-9]{1,5})/([0-9]{1,5}) ([\w+/=]+)'
_CI_VARIABLES = ("CI", "GITHUB_ACTIONS", "GITLAB_CI", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION")


def in_ci(environ: Mapping[str, str] = os.environ) -> bool:
    values = (environ.get(name, "").strip().lower() for name in _CI_VARIABLES)
    return any(value not in ("", "0", "false", "no") for value in values)


def announce(receipt: Receipt, environ: Mapping[str, str] = os.environ) -> None:
    """In CI, print the receipt to stderr for people, then framed for `receipts verify`."""
    if in_ci(environ) and receipt.outcome != "previewed":
        sys.stdout.flush()
        text = f"\n{show(redacted(receipt, environ))}\n{frame(receipt, environ)}"
        print(text, file=sys.stderr, flush=True)


def announce_start(receipt: Receipt, environ: Mapping[str, str] = os.environ) -> None:
    """In CI, frame the unfinished receipt, so that a job killed during this run fails the gate."""
    if in_ci(environ):
        print(frame(receipt, environ), file=sys.stderr, flush=True)


def frame(receipt: Receipt, environ: Mapping[str, str] = os.environ) -> str:
    """The redacted receipt as log lines. Print them as they are: `inert` would break them."""
    document = redacted(receipt, environ).model_dump_json().encode()
    payload = base64.b64encode(zlib.compress(document, 9)).decode()
    parts = [payload[at : at + _PART_LENGTH] for at in range(0, len(payload), _PART_LENGTH)]
    return "\n".join(
        f'{FRAME_MARKER}{receipt.id}" {number}/{len(parts)} {part}'
        for number, part in enumerate(parts, 1)
    )


def read(log: TextIO, name: str) -> Iterator[ReceiptOrError]:
    """The framed receipts of a log of any size, whatever its lines are prefixed with."""
    incomplete: dict[str, tuple[int, list[str]]] = {}
    for number, line in _marked_lines(log):
        if not (found := re.search(_FRAME, line)):
            yield damaged("its frame is broken", name, number)
            continue
        receipt_id, part, total, payload = found.groups()
        first_line, parts = incomplete.pop(receipt_id, (number, []))
        parts.append(payload)
        if int(part) != len(parts) or len(parts) * _PART_LENGTH > MAX_RECEIPT_BYTES:
            yield damaged("a line of its frame is missing", name, first_line)
        elif part == total:
            yield _decode("".join(parts), name, first_line)
        else:
            incomplete[receipt_id] = first_line, parts
    for first_line, _ in incomplete.values():
        yield damaged("the log ends before its frame does", name, first_line)


def _marked_lines(log: TextIO) -> Iterator[tuple[int, str]]:
    number = 1
    while line := log.readline(_LONGEST_LINE):
        if FRAME_MARKER in line:
            yield number, line
        number += line.endswith("\n")


def _decode(payload: str, name: str, line: int) -> ReceiptOrError:
    inflater = zlib.decompressobj()
    try:
        document = inflater.decompress(base64.b64decode(payload), MAX_RECEIPT_BYTES + 1)
        if not inflater.eof and len(document) <= MAX_RECEIPT_BYTES:
            return damaged("its frame is cut short", name, line)
        return parse(document, name, line)
    except (ValueError, zlib.error):
        return damaged("its frame was cut, masked or altered", name, line)
    except ReceiptError as error:
        return error
