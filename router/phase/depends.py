"""Work out which plan a `depends_on` entry means."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from router.phase.locate import NUMBER, Phase, archived_phases, matching, phases_in, plain
from router.phase.plans import names_in, short_id, stems, summaries_in


class Names:
    """Every way to spell the plans of one phase."""

    def __init__(self, phase: Phase, plan_ids: Iterable[str]) -> None:
        self.phase = phase
        self.by_stem: dict[str, list[str]] = {}
        self.by_short_id: dict[str, list[str]] = {}
        self.by_number: dict[str, list[str]] = {}
        for plan in plan_ids:
            self.by_stem.setdefault(plain(plan), []).append(plan)
            tail = plain(plan).removeprefix(f"{plain(phase.number)}-")
            numbers = {tail, tail.partition("-")[0]}
            if short := short_id(plan):
                self.by_short_id.setdefault(short, []).append(plan)
                numbers.add(short.partition("-")[2])
            for number in numbers:
                self.by_number.setdefault(number, []).append(plan)

    def find(self, entry: str, asker: str | None = None) -> list[str]:
        """The plans that `entry` could mean. More than one is ambiguous."""
        folder, name = _split(entry)
        if folder and not matching([self.phase], folder):
            return []
        dotted = re.sub(rf"^{re.escape(plain(self.phase.number))}\.(?=\d+$)", "", name)
        return (
            self.by_stem.get(name)
            or self.by_short_id.get(short_id(name) or "")
            # `01` in plan 02-01 means phase 1, not the plan itself.
            or [plan for plan in self.by_number.get(dotted, ()) if plan != asker]
        )


class OtherPhases:
    def __init__(self, phase: Phase) -> None:
        self.phase = phase

    @cached_property
    def _phases(self) -> tuple[list[Phase], list[Phase]]:
        folder: Path = self.phase.directory.parent
        current = [phase for phase in phases_in(folder) if phase != self.phase]
        return current, archived_phases(folder.parent)

    def finished(self, entry: str) -> bool | None:
        """Whether the other phase, or its plan, is done. None if `entry` names neither."""
        folder, name = _split(entry)
        number = re.match(rf"({NUMBER})-", name)
        for phases in self._phases:
            if not folder and len(whole := matching(phases, name)) == 1:
                plans = stems(names_in(whole[0].directory), "PLAN")
                return bool(plans) and plans.keys() <= summaries_in(whole[0].directory).keys()
            for phase in matching(phases, folder or (number[1] if number else "")):
                found = Names(phase, stems(names_in(phase.directory), "PLAN")).find(name)
                if len(found) == 1 and plain(phase.number) != plain(self.phase.number):
                    return found[0] in summaries_in(phase.directory)
        return None


def _split(entry: str) -> tuple[str, str]:
    """The directory, if any, and the plan's name without file suffix or trailing note."""
    text = re.sub(r"^(plan|phase)[ -](?=\d)", _keep_phase, plain(entry).strip("`@\u201c\u201d"))
    words = text.split()
    # `03-01 (the schema)` is one name and a note; `03-01 03-02` is not.
    path = words[0] if len(words) > 1 and words[1][0] in "(-\u2013\u2014" else text
    folder, _, name = path.replace("\\", "/").rstrip("/").rpartition("/")
    return folder.removeprefix("."), re.sub(r"(-plan|-summary)?(\.md)?$", "", name, count=1)


def _keep_phase(match: re.Match[str]) -> str:
    return "phase-" if match[1] == "phase" else ""
