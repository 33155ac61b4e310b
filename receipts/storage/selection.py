"""Which receipts a command is about."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import PurePath

from attrs import frozen

from receipts.errors import ReceiptError
from receipts.schema import PhaseRecord, Receipt
from receipts.storage.liveness import ended
from receipts.storage.store import ID_SHAPE, Entry, answers_to

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


@frozen(kw_only=True)
class Selection:
    run: str | None = None
    """The id, full or short, of a receipt or of a phase run."""
    phase: str | None = None
    """A number in any spelling, or a directory."""
    agent: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def holds(self, receipt: Receipt) -> bool:
        return (
            (self.run is None or in_run(receipt, self.run))
            and (self.phase is None or _in_phase(receipt.phase, self.phase))
            and (self.agent is None or _agent(receipt.agent) == _agent(self.agent))
            and (self.since is None or receipt.started_at >= self.since)
            and (self.until is None or receipt.started_at < self.until)
        )

    def select(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Damaged files stay in: nobody can tell what they were about."""
        return (entry for entry in entries if not isinstance(entry, Receipt) or self.holds(entry))


def latest(entries: Iterable[Entry], written: Mapping[str, float]) -> list[Entry]:
    """The last run, or all of the last phase run, and any damaged file that may be part of it.

    `written` says when each phase run last saved a receipt.
    """
    last_runs: dict[str | None, list[Receipt]] = {}  # of each phase, since any may be resumed
    damaged: list[ReceiptError] = []
    for entry in entries:
        if isinstance(entry, ReceiptError):
            damaged.append(entry)
            continue
        kept = last_runs.setdefault(entry.phase.directory if entry.phase else None, [])
        if kept and run_of(entry) > run_of(kept[0]):
            kept.clear()
        if not kept or run_of(entry) == run_of(kept[0]):
            kept.append(entry)
    last = max(last_runs.values(), key=lambda run: _last_active(run, written), default=[])
    began = run_of(last[0]) if last else ""
    return [*last, *(error for error in damaged if not _predates(error, began))]


def run_of(receipt: Receipt) -> str:
    return receipt.phase.run_id if receipt.phase else receipt.id


def in_run(receipt: Receipt, name: str) -> bool:
    return answers_to(receipt.id, name) or answers_to(run_of(receipt), name)


def parse_time(text: str) -> datetime:
    """An age such as `36h`, or an ISO date or time, which is in UTC unless it says otherwise."""
    text = text.strip()
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.lower()):
            return datetime.now(UTC) - timedelta(seconds=float(age[1]) * _UNIT_SECONDS[age[2]])
        when = datetime.fromisoformat(text.upper())
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is neither an age (90m, 12h, 30d, 2w) nor a date (2026-03-14T09:00)"
        ) from None
    return when if when.tzinfo else when.replace(tzinfo=UTC)


def _last_active(run: list[Receipt], written: Mapping[str, float]) -> tuple[float, str]:
    name = run_of(run[0])
    return max(written.get(name, 0), *map(ended, run)), name


def _predates(error: ReceiptError, run_id: str) -> bool:
    stem = PurePath(error.failure.where.file or "").stem if error.failure.where else ""
    return bool(re.fullmatch(ID_SHAPE, stem)) and stem < run_id


def _agent(name: str) -> str:
    return name.strip().lower().removeprefix("gsd-")


def _in_phase(phase: PhaseRecord | None, name: str) -> bool:
    if not phase:
        return False
    name = name.strip().rstrip("/")
    return _number(phase.phase) == _number(name) or (
        f"/{phase.directory}".lower().endswith(f"/{name}".lower())
    )


@lru_cache(maxsize=256)
def _number(phase: str) -> str:
    """`CK-03.01` and `3.1` are one phase."""
    return re.sub(r"^[a-z]{1,6}-|(?<!\d)0+(?=\d)", "", phase.lower())
