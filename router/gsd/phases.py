"""Find a phase's directory from what the user typed."""

import re
from pathlib import Path

from attrs import frozen

from router.errors import BadDataError, FailureKind, UsageError

NUMBER = r"\d+[a-z]?(?:\.\d+)*"
_NAME = re.compile(rf"(?:[a-z][a-z0-9_]*-)??({NUMBER})(?:[-_ ](.*))?", re.IGNORECASE)


@frozen
class Phase:
    directory: Path
    number: str
    """As the directory spells it: `03`, `12.1`, `12A`."""
    slug: str

    @property
    def planning(self) -> Path:
        """The folder with its roadmap: the project's `.planning`, or its workstream's."""
        return self.directory.parent.parent


def plain(name: str) -> str:
    """The name in lower case and without leading zeros, for comparing."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.strip().lower())


def natural(name: str) -> list[tuple[int, int, str]]:
    """A sort key that gives 2, 12, 12.1, 12A, 13."""
    return [
        (0, len(part), part) if part.isdigit() else (1, 0, part)
        for part in re.findall(r"\d+|[a-z]+", plain(name))
    ]


def phases_in(folder: Path) -> list[Phase]:
    phases = [
        Phase(directory, match[1], match[2] or "")
        for directory in (folder.iterdir() if folder.is_dir() else ())
        if (match := _NAME.fullmatch(directory.name)) and directory.is_dir()
    ]
    return sorted(phases, key=lambda phase: (natural(phase.number), phase.directory.name))


def archived_phases(planning: Path) -> list[Phase]:
    folders = sorted(planning.glob("milestones/*-phases"))
    return [phase for folder in folders for phase in phases_in(folder)]


def matching(phases: list[Phase], name: str) -> list[Phase]:
    """The phases that `name` could mean, by the most exact reading that finds any."""
    name = Path(name.strip()).name
    if exact := [phase for phase in phases if phase.directory.name == name]:
        return exact
    wanted = re.sub(r"^phase[-_ ]*(?=\d)", "", plain(name))
    for spell in (
        lambda phase: phase.directory.name,
        lambda phase: phase.number,
        lambda phase: phase.directory.name.removesuffix(f"-{phase.slug}"),
        lambda phase: f"{phase.number}-{phase.slug}",
        lambda phase: phase.slug,
    ):
        if found := [phase for phase in phases if wanted and plain(spell(phase)) == wanted]:
            return found
    coded = re.fullmatch(rf"[a-z][a-z0-9_]*-({NUMBER})", wanted)
    uncoded = [phase for phase in phases if phase.directory.name[0].isdigit()]
    return [phase for phase in uncoded if coded and plain(phase.number) == coded[1]]


def find_phase(planning: Path | None, name: str) -> Phase:
    if planning is None:
        raise BadDataError(
            FailureKind.NO_PLANNING,
            "there is no .planning directory here or above",
            fix="run this inside a GSD project, or name one with -C DIR",
        )
    phases = phases_in(planning / "phases")
    found = matching(phases, name)
    if len(found) == 1:
        return found[0]
    if found:
        raise UsageError(
            FailureKind.AMBIGUOUS_PHASE,
            f"phase {name} could be {' or '.join(phase.directory.name for phase in found)}",
            fix="give the directory's name",
        )
    raise UsageError(
        FailureKind.UNKNOWN_PHASE,
        f"there is no phase {name} in {planning / 'phases'}",
        fix=_where_else(planning, name, phases),
    )


def _where_else(planning: Path, name: str, phases: list[Phase]) -> str:
    for folder in sorted(planning.glob("workstreams/*/phases")):
        if matching(phases_in(folder), name):
            return f"it is in a workstream: modelbind --ws {folder.parent.name} execute-phase ..."
    if archived := matching(archived_phases(planning), name):
        return f"it belongs to a finished milestone, in {archived[-1].directory}"
    if phases:
        return f"choose one of {', '.join(phase.number for phase in phases)}"
    return "plan a phase with GSD first"
