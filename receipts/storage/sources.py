"""Where receipts are read from: the store, ids, files, folders, job logs and standard input."""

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
from receipts.storage.store import ID_SHAPE, Entry, Store, answers_to, load, unopenable

Sources = Sequence[str | os.PathLike[str]]

_LOG_SUFFIXES = (".log", ".txt")


def read(sources: Sources, store: Store) -> Iterator[Entry]:
    """Each receipt once, in no order. With no sources, those of the store."""
    if not sources:
        return store.scan()
    names = dict.fromkeys(os.fspath(source) for source in sources)
    return _distinct(chain.from_iterable(_source(name, store) for name in names))


def select(
    sources: Sources, store: Store, scope: Selection, *, only_latest: bool
) -> Iterable[Entry]:
    """What is in scope. Where that is a run or a phase, its lost receipts count too."""
    ids = [str(name) for name in sources if is_id(name)]
    lost, written = [], dict[str, float]()
    for trace in store.traces() if only_latest or ids or scope.run or scope.phase else ():
        run = trace.phase.run_id
        if not sources or any(answers_to(run, name) for name in ids):
            written[run] = max(written.get(run, 0), trace.written)
            if not store.path(trace.id).exists():
                lost.append(trace.stand_in())
    entries = scope.select(chain(read(sources, store), lost))
    return latest(entries, written) if only_latest else entries


def newest_first(sources: Sources, store: Store) -> Iterator[Entry]:
    if not sources:
        return store.newest_first()
    entries = read(sources, store)
    return iter(
        sorted(entries, key=lambda e: e.id if isinstance(e, Receipt) else "~", reverse=True)
    )


def is_id(source: str | os.PathLike[str]) -> bool:
    return isinstance(source, str) and bool(
        re.fullmatch(f"(?i){ID_SHAPE}|[0-9a-f]{{8}}", source.strip()) and not os.path.exists(source)  # noqa: PTH110
    )


def _source(name: str, store: Store) -> Iterator[Entry]:
    try:
        if name == "-":
            yield from _at_least_one(_log(sys.stdin.buffer, "stdin"), "stdin")
        elif is_id(name):
            yield from _named(name.strip(), store)
        else:
            yield from _at_least_one(_folder(name) if os.path.isdir(name) else _file(name), name)  # noqa: PTH112
    except ReceiptError as error:
        yield error


def _named(name: str, store: Store) -> Iterator[Entry]:
    try:
        yield store.get(name)
    except ReceiptError as error:
        if error.failure.kind != FailureKind.MISSING_RECEIPT:
            raise
        phase_run: list[Entry] = [receipt for receipt in store if in_run(receipt, name)]
        yield from phase_run or [error]


def _at_least_one(entries: Iterator[Entry], name: str) -> Iterator[Entry]:
    """A job that left nothing must not go unnoticed among jobs that did."""
    yield next(entries, None) or ReceiptError(
        FailureKind.MISSING_RECEIPT,
        "holds no receipts",
        fix="name a .json receipt, a folder of them (unzipped), or the raw UTF-8 log of a CI job; "
        "if this is one, the job stopped before its first run, so look for `error:` in it",
        where=Source(file=name),
    )
    yield from entries


def _folder(folder: str) -> Iterator[Entry]:
    if (store := Store(folder)).folder.is_dir():  # a project: its other JSON is not ours
        yield from store.scan()
        return
    if os.path.basename(os.path.abspath(folder)) == store.root.name:  # noqa: PTH100, PTH119
        yield from Store(f"{folder}/..").scan()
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


def _file(path: str) -> Iterator[Entry]:
    try:
        if path.lower().endswith(".json"):
            yield load(path)
        else:
            with open(path, "rb") as file:  # noqa: PTH123
                yield from _log(file, path)
    except OSError as error:
        yield unopenable(error, path)
    except ReceiptError as error:
        yield error


def _log(stream: BinaryIO, name: str) -> Iterator[Entry]:
    """Never taken for a bare receipt, however it starts: an agent's answer could start so."""
    with io.TextIOWrapper(stream, "utf-8-sig", errors="replace") as text:
        yield from job_log.read(text, name)


def _distinct(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Drop exact copies, and the unfinished form of a run whose end is also here."""
    copies: set[int] = set()
    finished: set[int] = set()
    unfinished: dict[str, Receipt] = {}
    for entry in entries:
        if isinstance(entry, ReceiptError):
            yield entry
        elif entry.outcome == "running":
            unfinished[entry.id] = entry
        elif (digest := hash(entry.model_dump_json())) not in copies:
            copies.add(digest)
            finished.add(hash(entry.id))
            yield entry
    yield from (receipt for receipt in unfinished.values() if hash(receipt.id) not in finished)
