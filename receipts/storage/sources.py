"""Reads receipts from the store, ids, files, folders, job logs and standard input."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import BinaryIO

from receipts.errors import FailureKind, ReceiptError
from receipts.records import Source
from receipts.schema import Receipt
from receipts.storage import job_log
from receipts.storage.selection import Selection, in_run, latest
from receipts.storage.store import ID_PATTERN, ReceiptOrError, Store, load, matches_id, unopenable

Sources = Sequence[str | os.PathLike[str]]

_LOG_SUFFIXES = (".log", ".txt")


def read(sources: Sources, store: Store) -> Iterator[ReceiptOrError]:
    """Each receipt in the sources once, in no order. With no sources, those of the store."""
    if not sources:
        return store.newest_first()
    names = dict.fromkeys(os.fspath(source) for source in sources)
    return _distinct(chain.from_iterable(_source(name, store) for name in names))


def select(
    sources: Sources, store: Store, scope: Selection, *, only_latest: bool
) -> Iterable[ReceiptOrError]:
    """The receipts in scope. For a run or a phase, each lost receipt is there as a failure."""
    ids = [str(name) for name in sources if is_id(name)]
    lost: list[Receipt] = []
    written: dict[str, float] = {}
    if only_latest or ids or scope.run or scope.phase:
        for indexed in store.phase_index():
            run = indexed.phase.run_id
            if not sources or any(matches_id(run, name) for name in ids):
                written[run] = max(written.get(run, 0), indexed.written)
                if not store.path(indexed.id).exists():
                    lost.append(indexed.placeholder())
    entries = scope.select(chain(read(sources, store), lost))
    return latest(entries, written) if only_latest else entries


def newest_first(sources: Sources, store: Store) -> Iterable[ReceiptOrError]:
    """As `read`, but sorted. Errors from the sources come first."""
    if not sources:
        return store.newest_first()
    entries = list(read(sources, store))
    errors = [entry for entry in entries if isinstance(entry, ReceiptError)]
    receipts = [entry for entry in entries if isinstance(entry, Receipt)]
    return [*errors, *sorted(receipts, key=lambda receipt: receipt.id, reverse=True)]


def is_id(source: str | os.PathLike[str]) -> bool:
    """Whether the source is a full or short id. A file of the same name takes precedence."""
    if not isinstance(source, str) or os.path.exists(source):  # noqa: PTH110 (Path.exists can raise)
        return False
    return bool(re.fullmatch(f"(?i){ID_PATTERN}|[0-9a-f]{{8}}", source.strip()))


def _source(name: str, store: Store) -> Iterator[ReceiptOrError]:
    try:
        if name == "-":
            yield from _at_least_one(_log(sys.stdin.buffer, "stdin"), "stdin")
        elif is_id(name):
            yield from _by_id(name.strip(), store)
        else:
            is_folder = os.path.isdir(name)  # noqa: PTH112 (Path.is_dir can raise)
            yield from _at_least_one(_folder(name) if is_folder else _file(name), name)
    except ReceiptError as error:
        yield error


def _by_id(name: str, store: Store) -> Iterator[ReceiptOrError]:
    try:
        yield store.get(name)
    except ReceiptError as error:
        if error.failure.kind != FailureKind.MISSING_RECEIPT:
            raise
        phase_run: list[ReceiptOrError] = [receipt for receipt in store if in_run(receipt, name)]
        yield from phase_run or [error]


def _at_least_one(entries: Iterator[ReceiptOrError], name: str) -> Iterator[ReceiptOrError]:
    """The entries, or an error if there are none, so that other sources cannot hide that."""
    yield next(entries, None) or ReceiptError(
        FailureKind.MISSING_RECEIPT,
        "holds no receipts",
        fix="name a .json receipt, a folder of them (unzipped), or the raw UTF-8 log of a CI job; "
        "if this is one, the job stopped before its first run, so look for `error:` in it",
        where=Source(file=name),
    )
    yield from entries


def _folder(folder: str) -> Iterator[ReceiptOrError]:
    if (store := Store(folder)).folder.is_dir():  # a project: its other JSON is not ours
        yield from store.newest_first()
        return
    if os.path.basename(os.path.abspath(folder)) == store.root.name:  # noqa: PTH100, PTH119
        yield from Store(f"{folder}/..").newest_first()
        return
    try:
        with os.scandir(folder) as files:
            for file in files:
                if file.name.startswith("."):
                    continue
                if file.is_dir(follow_symlinks=False):
                    yield from _folder(file.path)
                elif file.name.lower().endswith((".json", *_LOG_SUFFIXES)):
                    yield from _file(file.path)
    except OSError as error:
        yield unopenable(error, folder)


def _file(path: str) -> Iterator[ReceiptOrError]:
    try:
        if path.lower().endswith(".json"):
            yield load(path)
        else:
            with open(path, "rb") as file:  # noqa: PTH123 (Path("") is a folder)
                yield from _log(file, path)
    except OSError as error:
        yield unopenable(error, path)
    except ReceiptError as error:
        yield error


def _log(stream: BinaryIO, name: str) -> Iterator[ReceiptOrError]:
    """The framed receipts of a log. Bare JSON is not accepted: an agent could have printed it."""
    with io.TextIOWrapper(stream, "utf-8-sig", errors="replace") as text:
        yield from job_log.read(text, name)


def _distinct(entries: Iterable[ReceiptOrError]) -> Iterator[ReceiptOrError]:
    """Drop exact copies, and the unfinished form of a run whose end is also here."""
    copies: set[int] = set()
    finished: set[str] = set()
    unfinished: dict[str, Receipt] = {}
    for entry in entries:
        if isinstance(entry, ReceiptError):
            yield entry
        elif entry.outcome == "running":
            unfinished[entry.id] = entry
        elif (digest := hash(entry.model_dump_json())) not in copies:
            copies.add(digest)
            finished.add(entry.id)
            yield entry
    yield from (receipt for receipt in unfinished.values() if receipt.id not in finished)
