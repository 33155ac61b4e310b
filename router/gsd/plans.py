"""Plans and their summaries, as they lie in a phase's directory."""

import posixpath
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from attrs import frozen

from receipts import front_matter
from receipts.front_matter import FrontMatter
from receipts.gate.checkout_checks import plan_hash
from receipts.schema import Source
from router.config.loader import Config
from router.config.locations import PLANNING
from router.errors import FailureKind, PlanError
from router.gsd.phases import (
    NUMBER,
    Phase,
    archived_phases,
    find_phase,
    matching,
    natural,
    phases_in,
    plain,
)

MAX_PLANS = 5000
VERIFICATION = "verification"
"""The id under which the verifier's work goes through the same steps as a plan's."""

_SHORT_ID = re.compile(rf"(?:[a-z][a-z0-9_]*-)?({NUMBER}-\d+[a-z]?(?:\.\d+)*)(?:-.*)?")
_NESTED_NAME = re.compile(r"(?:[^.].*-)?PLAN-\d(?!.*(?:OUTLINE|SUMMARY|pre-bounce)\.md).*\.md")
_FAILED_CHECK = re.compile(
    r"(?m)^[#>*_ \t-]{0,20}(?i:self[-_ ]?check)(?:[^\w\n]{0,12}(?i:fail)|\W{0,20}FAILED(?!\W*0\b))"
)


@frozen(kw_only=True)
class Plan:
    id: str
    file: str
    """Relative to the project, like every path here."""
    output: str
    """The SUMMARY that the executor must write."""
    front: FrontMatter
    sha256: str = ""
    wave: str | None = None
    depends_on: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """All that it may change or delete."""
    deletes: bool = False
    autonomous: bool = True
    gap_closure: bool = False
    cross_ai: bool = False
    superseded: bool = False
    model: str | None = None
    tasks: int = 1

    def declares(self, path: str) -> bool:
        return any(covers(entry, path) for entry in self.files)


def covers(entry: str, path: str) -> bool:
    """Whether a plan's entry names `path`. Only `*` is a wildcard: brackets are route names."""
    if "*" in entry:
        pattern = re.sub(r"([\[?])", r"[\1]", entry).replace("**/", "*")
        return fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*")
    return entry in (path, ".") or path.startswith(f"{entry}/")


def is_planning(path: str) -> bool:
    return covers(PLANNING, path)


def short_id(stem: str) -> str | None:
    """`3-1` for `03-01-auth`."""
    match = _SHORT_ID.fullmatch(plain(stem))
    return match[1] if match else None


def stems(names: Iterable[str], kind: str) -> dict[str, str]:
    """File names by stem, for PLAN or SUMMARY. A bare `PLAN.md` has the stem `PLAN`."""
    # Another case counts only after a number: `test-plan.md` is not a plan.
    pattern = re.compile(rf"(?:([^.].*)-)?{kind}\.(?i:md)|(\d[\d.-]*)-(?i:{kind}\.md)")
    matches = filter(None, map(pattern.fullmatch, sorted(names)))
    return {match[1] or match[2] or "PLAN": match[0] for match in matches}


def summary_names(plan_ids: Collection[str], names: Iterable[str]) -> dict[str, str]:
    """For each plan that has one, its summary: by stem, else by a short id of that plan alone."""
    summaries = stems(names, "SUMMARY")
    found = {plan: summaries.pop(plan) for plan in plan_ids if plan in summaries}
    owners: dict[str, list[str]] = {}
    for plan in plan_ids if summaries else ():
        owners.setdefault(short_id(plan) or plain(plan), []).append(plan)
    for stem, name in summaries.items():
        if len(plans := owners.get(short_id(stem) or plain(stem), [])) == 1:
            found.setdefault(plans[0], name)
    return found


def names_in(directory: Path) -> list[str]:
    return [path.name for path in directory.iterdir()] if directory.is_dir() else []


def summaries_in(directory: Path) -> dict[str, Path]:
    names = names_in(directory)
    found = summary_names(stems(names, "PLAN"), names)
    return {plan: directory / name for plan, name in found.items()}


def objection(summary: Path) -> str | None:
    """What a summary itself says against its plan being done."""
    text = front_matter.decode(front_matter.read(summary, summary.name))
    if _FAILED_CHECK.search(text):
        return "a failed self-check"
    return "status: halted" if status_of(summary) == "halted" else None


def status_of(report: Path) -> str | None:
    """The `status` of a summary or a verification report; None if it cannot be read."""
    try:
        return front_matter.status_in(report)
    except (PlanError, FileNotFoundError):
        return None


def read_plans(project: Path, phase: Phase) -> list[Plan]:
    files = stems(names_in(phase.directory), "PLAN")
    folder = phase.directory.relative_to(project).as_posix()
    if len(files) > MAX_PLANS:
        message = f"{folder} holds more than {MAX_PLANS} plans"
        raise PlanError(FailureKind.BAD_PLAN, message, fix="split the phase")
    for stem in files.keys() & {VERIFICATION, "integration"}:
        message = f"{folder}/{files[stem]} has a name that modelbind uses for its own branch"
        raise PlanError(
            FailureKind.BAD_PLAN, message, fix=f"rename it to {phase.number}-{files[stem]}"
        )
    _refuse_nested(phase, folder)
    return [_read(project, folder, stem, files[stem]) for stem in sorted(files, key=natural)]


def plans_of(config: Config, name: str) -> tuple[str, list[str]]:
    """A phase's directory, and the ids of the plans that should ever run."""
    phase = find_phase(config.planning, name)
    ids = [plan.id for plan in read_plans(config.project, phase) if not plan.superseded]
    return phase.directory.relative_to(config.project).as_posix(), ids


def _refuse_nested(phase: Phase, folder: str) -> None:
    """GSD counts these as plans, but does not run them. Passed over, they would look done."""
    names = names_in(phase.directory / "plans")
    strays = [*filter(_NESTED_NAME.fullmatch, names), *stems(names, "PLAN").values()]
    if strays:
        raise PlanError(
            FailureKind.BAD_PLAN,
            "plans in a nested folder cannot be run",
            fix=f"move each plan and summary up to {folder}, named like {phase.number}-01-PLAN.md",
            where=Source(file=f"{folder}/plans/{min(strays)}"),
        )


def _read(project: Path, folder: str, stem: str, name: str) -> Plan:
    file = f"{folder}/{name}"
    data = front_matter.read(project / file, file)
    text = front_matter.decode(data)
    front = front_matter.parse(text, file)
    entries = [
        entry
        for key in ("files_modified", "files_deleted")
        for entry in front.items(key, '["src/app.py"]')
    ]
    return Plan(
        id=stem,
        file=file,
        output=f"{folder}/{name[: -len('PLAN.md')]}SUMMARY.md",
        front=front,
        sha256=plan_hash(data),
        wave=_wave(front),
        depends_on=tuple(front.items("depends_on", '["03-01", "03-02"]')),
        files=tuple(dict.fromkeys(filter(None, (_path(entry, project) for entry in entries)))),
        deletes=bool(front.items("files_deleted", "[]")),
        autonomous=front.flag("autonomous", True),
        gap_closure=front.flag("gap_closure", False),
        cross_ai=front.flag("cross_ai", False),
        superseded=front.remark("status").startswith("superseded"),
        model=front.text("model", "claude-opus-4-7"),
        tasks=max(1, len(re.findall(r"<task[\s>]", text))),
    )


def wave_name(text: str) -> str | None:
    match = re.fullmatch(r"(?:w(?:ave)?[ -]?)??(\d{1,9}(?:\.\d+)?[a-z]?|[a-z])", plain(text))
    return match[1].removesuffix(".0").upper() if match else None


def _wave(front: FrontMatter) -> str | None:
    text = front.text("wave", "2")
    if text and not wave_name(text):
        raise front.unreadable("wave", f"expected a number or a letter, not {text!r}", "2")
    return wave_name(text) if text else None


def _path(entry: str, project: Path) -> str:
    without_note = re.split(r"\s(?:\(|[-\u2013\u2014]+\s)", entry)[0]
    path = without_note.strip(" `\u201c\u201d\u2018\u2019").replace("\\", "/")
    return path and posixpath.normpath(path).removeprefix(f"{project.as_posix()}/")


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
