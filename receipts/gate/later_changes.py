"""Finds the files that have changed since a plan's merge, and which plan changed them, if any."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from attrs import frozen

from receipts.gate.checkout_checks import content_hash
from receipts.reports.phrases import listed
from receipts.schema import PhaseRecord, Receipt
from receipts.storage.liveness import ended
from receipts.storage.store import Store


@frozen
class _Merge:
    phase: PhaseRecord
    started: float
    recorded: float


class LaterChanges:
    """Compares the checkout with the merges of these receipts, and of all in its own store."""

    def __init__(self, project: Path, receipts: Iterable[Receipt]) -> None:
        self._project = project
        merges = {
            one.id: _Merge(one.phase, one.started_at.timestamp(), ended(one))
            for one in receipts
            if one.phase
        }
        for entry in Store(project).phase_index():
            merges[entry.id] = _Merge(entry.phase, entry.started_at.timestamp(), entry.written)
        self._by_path: dict[str, list[_Merge]] = defaultdict(list)
        for merge in merges.values():
            for path in merge.phase.files if merge.phase.merge_commit else ():
                self._by_path[path].append(merge)

    def author(self, path: str, phase: PhaseRecord) -> PhaseRecord | None:
        """The plan whose merge left the file as it is now; by preference, one of this phase."""
        merges, now = self._by_path[path], content_hash(self._project / path)
        # Receipts do not tell in which order plans that ran side by side were merged.
        newest = max(merges, key=lambda merge: merge.started, default=None)
        last = (m.phase for m in merges if newest and (m is newest or m.recorded >= newest.started))
        authors = [one for one in last if one.files[path] == now]
        return max(authors, key=lambda one: one.directory == phase.directory, default=None)

    def since_merge(self, phase: PhaseRecord) -> str | None:
        """What became of the plan's files, other than by its own phase."""
        changes: dict[str, list[str]] = defaultdict(list)
        for path, how in self._changes(phase):
            changes[how].append(path)
        return "; ".join(f"{how}: {listed(paths)}" for how, paths in changes.items()) or None

    def in_phase(self, phase: PhaseRecord) -> set[str]:
        """The files that are no longer as the phase's plans left them."""
        merges = (merge.phase for merges in self._by_path.values() for merge in merges)
        own = {id(one): one for one in merges if one.directory == phase.directory}
        return {path for one in own.values() for path, _ in self._changes(one)}

    def _changes(self, phase: PhaseRecord) -> Iterator[tuple[str, str]]:
        for path in phase.files:
            author = self.author(path, phase)
            if not author:
                is_there = content_hash(self._project / path)
                yield path, f"{'changed' if is_there else 'deleted'} since its merge"
            elif author.directory != phase.directory:
                yield path, f"changed since by {author.plan}"
