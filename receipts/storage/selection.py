"""Narrows receipts down by run, phase, agent and time, or to the latest run."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import PurePath

from attrs import frozen

from receipts.errors import ReceiptError
from receipts.schema import PhaseRecord, Receipt
from receipts.storage.liveness import ended
from receipts.storage.store import ID_PATTERN, ReceiptOrError, matches_id

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


@frozen(kw_only=True)
class Selection:
    """The filters that a command was given. None lets every receipt through."""

    run: str | None = None
    """The id, full or short, of a receipt or of a phase run."""
    phase: str | None = None
    """A number in any spelling, or a directory."""
    agent: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def matches(self, receipt: Receipt) -> bool:
        return (
            (self.run is None or in_run(receipt, self.run))
            and (self.phase is None or _in_phase(receipt.phase, self.phase))
            and (self.agent is None or _agent_name(receipt.agent) == _agent_name(self.agent))
            and (self.since is None or receipt.started_at >= self.since)
            and (self.until is None or receipt.started_at < self.until)
        )

    def select(self, entries: Iterable[ReceiptOrError]) -> Iterator[ReceiptOrError]:
        """The matching receipts, and every error: a damaged file may have been a match."""
        return (one for one in entries if isinstance(one, ReceiptError) or self.matches(one))


def latest(entries: Iterable[ReceiptOrError], written: Mapping[str, float]) -> list[ReceiptOrError]:
    """The last run, or all of the last phase run, and any damaged file that may be part of it.

    `written` says when each phase run last saved a receipt.
    """
    last_runs: dict[str | None, list[Receipt]] = {}  # by phase, since any may be resumed
    damaged: list[ReceiptError] = []
    for entry in entries:
        if isinstance(entry, ReceiptError):
            damaged.append(entry)
            continue
        kept = last_runs.setdefault(entry.phase.directory if entry.phase else None, [])
        if kept and _run_id(entry) > _run_id(kept[0]):
            kept.clear()
        if not kept or _run_id(entry) == _run_id(kept[0]):
            kept.append(entry)
    last = max(last_runs.values(), key=lambda run: _last_active(run, written), default=[])
    began = _run_id(last[0]) if last else ""
    return [*last, *(error for error in damaged if not _predates(error, began))]


def _run_id(receipt: Receipt) -> str:
    """The id of the receipt's phase run, or its own id if it has none."""
    return receipt.phase.run_id if receipt.phase else receipt.id


def in_run(receipt: Receipt, name: str) -> bool:
    return matches_id(receipt.id, name) or matches_id(_run_id(receipt), name)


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
    name = _run_id(run[0])
    return max(written.get(name, 0), *map(ended, run)), name


def _predates(error: ReceiptError, run_id: str) -> bool:
    """Whether the damaged file's name shows that it is older than the run."""
    stem = PurePath(error.failure.where.file or "").stem if error.failure.where else ""
    return bool(re.fullmatch(ID_PATTERN, stem)) and stem < run_id


def _agent_name(name: str) -> str:
    return name.strip().lower().removeprefix("gsd-")


def _in_phase(phase: PhaseRecord | None, name: str) -> bool:
    if not phase:
        return False
    name = name.strip().rstrip("/")
    is_directory = f"/{phase.directory}".lower().endswith(f"/{name}".lower())
    return is_directory or _phase_number(phase.phase) == _phase_number(name)


def _phase_number(phase: str) -> str:
    """The number without a project code or leading zeros: `CK-03.01` is `3.1`."""
    return re.sub(r"^[a-z]{1,6}-|(?<!\d)0+(?=\d)", "", phase.lower())
