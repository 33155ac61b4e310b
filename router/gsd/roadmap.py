"""Read ROADMAP.md: its phases, which are complete, and the milestone that each belongs to."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from attrs import evolve, frozen

from router.gsd.markdown import rows
from router.gsd.phases import NUMBER, natural, plain

_NUMBER = rf"(?:[a-z]+-)?(?P<number>{NUMBER})(?!\w|[.-]\d)"
_PHASE = rf"[*_~\[]*Phase +{_NUMBER}(?: ?\([^)]*\))?[:*_ \u2013\u2014-]*(?P<name>[^*\r\]]*)"
_BOX = re.compile(rf"(?i)[ \t]*[-*+] +\[(?P<tick>[ x])\] +{_PHASE}")
_PHASE_HEADING = re.compile(rf"(?i)#+ +[^\w\s]{{0,3}} ?{_PHASE}")
_ROW = re.compile(rf"(?i)[*_~\[]*(?:Phase +)?{_NUMBER}[.:*_ \u2013\u2014-]*(?P<name>[^*\]]*)")
_MILESTONE = re.compile(r"(?i)\b(?:v|Milestone +)(\d+(?:\.\d+)*)")
_RANGE = re.compile(rf"(?i)\bPhases +({NUMBER}) ?[-\u2013\u2014] ?({NUMBER})")
_HISTORY = re.compile(r"(?i)\b(shipped|archived|(completed|previous|earlier|past) milestones?)\b")
# GSD's own marks.
_CLOSED = re.compile(r"(?i)\b(closed|archived|abandoned|shipped)\b|[\u2705\U0001f5c4]")
_ACTIVE = re.compile(r"(?i)\b(started|active|wip|in progress)\b|[\U0001f6a7\U0001f504]")


@frozen(kw_only=True)
class Mention:
    """A line that stands for a phase."""

    kind: Literal["box", "heading", "row"]
    line: int
    number: str
    name: str
    milestone: str
    complete: bool | None = None
    """None for a heading, which does not say."""
    retired: bool = False


@frozen
class Entry:
    """A phase, with all the lines that stand for it."""

    mentions: Sequence[Mention]
    milestone: str

    @property
    def number(self) -> str:
        return self.mentions[0].number

    @property
    def name(self) -> str:
        first = min(self.mentions, key=lambda mention: mention.kind != "heading")
        return first.name.replace("(INSERTED)", "").strip()

    @property
    def complete(self) -> bool | None:
        """None if it has neither a box nor a row."""
        said = [mention.complete for mention in self.mentions if mention.complete is not None]
        return any(said) if said else None

    def lines(self, kind: str) -> list[int]:
        return [mention.line for mention in self.mentions if mention.kind == kind]


class Roadmap:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.shipped: set[str] = set()
        """The milestones that are over."""
        self._folded: set[str] = set()
        self._ranges: dict[str, tuple[str, str]] = {}
        self._table = dict(rows(self.lines))
        by_number: dict[str, list[Mention]] = {}
        for mention in self._mentions():
            by_number.setdefault(plain(mention.number), []).append(mention)
        self.phases = {key: self._entry(by_number[key]) for key in sorted(by_number, key=natural)}
        """By plain number, in order."""
        self._apply_ranges()
        self._place_the_rest()

    def counted(self, milestone: str) -> dict[str, Entry]:
        """The phases that make up a milestone's progress."""
        return {
            number: entry
            for number, entry in self.phases.items()
            if entry.milestone == milestone
            and not is_backlog(number)
            and not any(mention.retired for mention in entry.mentions)
        }

    def section(self, entry: Entry) -> range:
        """The lines under the phase's own heading."""
        for start in entry.lines("heading"):
            level = _level(self.lines[start])
            rest = range(start + 1, len(self.lines))
            ends = (
                at
                for at in rest
                if 0 < _level(self.lines[at]) <= level or _PHASE_HEADING.match(self.lines[at])
            )
            return range(start + 1, next(ends, len(self.lines)))
        return range(0)

    def _mentions(self) -> Iterator[Mention]:
        headings: list[tuple[int, str]] = []  # the open ones with a milestone: level, milestone
        folds: list[tuple[int, str]] = []  # each open <details>: headings before it, milestone
        in_code = False
        for at, line in enumerate(self.lines):
            in_code ^= line.lstrip().startswith("```")
            if in_code:
                continue
            if "<details" in line:
                folds.append((len(headings), ""))
            if "<summary" in line and folds:
                folds[-1] = folds[-1][0], self._note_milestone(line)
                if not _ACTIVE.search(line):
                    self._folded.add(folds[-1][1])
            inside = headings[folds[-1][0] :] if folds else headings
            around = inside[-1][1] if inside else folds[-1][1] if folds else ""
            if mention := self._mention(at, around):
                yield mention
            elif (level := _level(line)) > 1:
                floor = folds[-1][0] if folds else 0
                headings[floor:] = [one for one in inside if one[0] < level]
                if milestone := self._note_milestone(line):
                    headings.append((level, milestone))
            elif re.match(r"[-*] \W*(\[x\] \W*)?v\d", line):  # in the list of milestones
                self._note_milestone(line)
            if "</details" in line and folds:
                del headings[folds.pop()[0] :]

    def _mention(self, at: int, milestone: str) -> Mention | None:
        line, row = self.lines[at], self._table.get(at, {})
        kind: Literal["box", "heading", "row"]
        if found := _BOX.match(line):
            kind, complete = "box", found["tick"] != " "
        elif found := _PHASE_HEADING.match(line):
            kind, complete = "heading", None
        elif "status" in row and (found := _ROW.match(row.get("phase", ""))):
            kind, complete = "row", bool(re.match(r"(?i)\W*(complete|done)", row["status"]))
            milestone = milestone_in(row.get("milestone", "")) or milestone
        else:
            return None
        return Mention(
            kind=kind,
            line=at,
            number=found["number"],
            name=found["name"],
            milestone=milestone,
            complete=complete,
            retired="~~" in found.string[: found.start("number")],
        )

    def _note_milestone(self, line: str) -> str:
        """The milestone that a title names, if any. What else it says of it is kept."""
        if not (milestone := milestone_in(line)) and _HISTORY.search(line):
            self.shipped.add(milestone := "earlier")
        elif milestone:
            if _CLOSED.search(line) and not _ACTIVE.search(line):
                self.shipped.add(milestone)
            if span := _RANGE.search(line):
                self._ranges[milestone] = span[1], span[2]
        return milestone

    def _entry(self, mentions: list[Mention]) -> Entry:
        kinds = {mention.kind for mention in mentions}
        if len({(mention.kind, mention.milestone) for mention in mentions}) > len(kinds):
            # Two milestones use this number, and a phase's folder is the newer one's.
            over = (self.shipped | self._folded) - {""}
            mentions = [one for one in mentions if one.milestone not in over] or mentions
        return Entry(mentions, next((one.milestone for one in mentions if one.milestone), ""))

    def _apply_ranges(self) -> None:
        """Place phases by titles such as `v1.0 MVP - Phases 1-4`."""
        keys = {number: natural(number) for number in self.phases}
        for milestone, span in self._ranges.items():
            first, last = map(natural, span)
            within = {n: self.phases[n] for n, key in keys.items() if first <= key <= last}
            unplaced = {n: entry for n, entry in within.items() if not entry.milestone}
            # An open phase in a shipped range shows that the numbers have started again.
            is_open = any(entry.complete is False for entry in unplaced.values())
            if not (is_open and milestone in self.shipped):
                self.phases |= {n: evolve(e, milestone=milestone) for n, e in unplaced.items()}

    def _place_the_rest(self) -> None:
        """A phase that was added or inserted joins the one before it, unless that is over."""
        milestone, over = "first", self.shipped | self._folded
        for number, entry in self.phases.items():
            if entry.milestone:
                milestone = entry.milestone
            elif milestone in over and not ("." in number and entry.complete is not False):
                milestone = f"after {milestone}"
            self.phases[number] = evolve(entry, milestone=milestone)


def milestone_in(text: str) -> str:
    """The first milestone that `text` names, spelled for comparing; or ""."""
    parts = found[1].split(".") if (found := _MILESTONE.search(text)) else []
    while parts[1:] and parts[-1] == "0":
        parts.pop()
    return ".".join(parts)


def is_backlog(number: str) -> bool:
    """Whether GSD keeps this phase out of the sequence, as it does 999.x and 0.x."""
    return plain(number).partition(".")[0] in ("0", "999")


def _level(line: str) -> int:
    return len(found[1]) if (found := re.match(r"(#{1,6})\s", line)) else 0
