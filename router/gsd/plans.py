"""Read the plans and summaries in a phase's directory."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from attrs import frozen

from receipts import front_matter
from receipts.front_matter import FrontMatter
from receipts.gate.checkout_checks import plan_hash
from receipts.records import Source
from router.config.loader import Config
from router.config.locations import PLANNING
from router.engine.task import RESERVED_IDS, Task, covers
from router.errors import BadDataError, FailureKind
from router.gsd.listed_files import listed_files
from router.gsd.phases import (
    NUMBER,
    Phase,
    find_phase,
    natural,
    plain,
)
from router.gsd.project_paths import ProjectPaths
from router.gsd.red_steps import leaves_tests_red
from router.gsd.steps import read_steps
from router.gsd.summaries import objection_in

MAX_PLANS = 5000
MAX_CHECKS = 200

_SHORT_ID = re.compile(rf"(?:[a-z][a-z0-9_]*-)?({NUMBER}-\d+[a-z]?(?:\.\d+)*)(?:-.*)?")
_NESTED_NAME = re.compile(r"(?:[^.].*-)?PLAN-\d(?!.*(?:OUTLINE|SUMMARY|pre-bounce)\.md).*\.md")


@frozen(kw_only=True)
class Plan:
    """A PLAN.md file."""

    task: Task
    """The plan as the engine sees it, but for its place in the order."""
    front: FrontMatter
    wave: str | None = None
    depends_on: tuple[str, ...] = ()
    """As the plan spells them."""
    promises: tuple[str, ...] = ()
    """Its listed files and its checks, as it spells them."""
    autonomous: bool = True
    gap_closure: bool = False
    cross_ai: bool = False
    superseded: bool = False

    @property
    def id(self) -> str:
        return self.task.id


def is_planning(path: str) -> bool:
    return covers(PLANNING, path)


def short_plan_id(stem: str) -> str | None:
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
    """Match summaries to plans: by stem, or else by a short id that only one plan has."""
    summaries = stems(names, "SUMMARY")
    found = {plan: summaries.pop(plan) for plan in plan_ids if plan in summaries}
    owners: dict[str, list[str]] = {}
    for plan in plan_ids if summaries else ():
        owners.setdefault(short_plan_id(plan) or plain(plan), []).append(plan)
    for stem, name in summaries.items():
        if len(plans := owners.get(short_plan_id(stem) or plain(stem), [])) == 1:
            found.setdefault(plans[0], name)
    return found


def names_in(directory: Path) -> list[str]:
    return [path.name for path in directory.iterdir()] if directory.is_dir() else []


def summaries_in(directory: Path) -> dict[str, Path]:
    names = names_in(directory)
    found = summary_names(stems(names, "PLAN"), names)
    return {plan: directory / name for plan, name in found.items()}


def objection(summary: Path) -> str | None:
    """What the summary reports that means its plan is not done, if anything."""
    return objection_in(front_matter.decode(front_matter.read(summary, summary.name)))


def status_of(report: Path) -> str | None:
    """The `status` of a summary or a verification report; None if it cannot be read."""
    try:
        return front_matter.status_in(report)
    except (BadDataError, FileNotFoundError):
        return None


def read_plans(project: Path, phase: Phase) -> list[Plan]:
    files = stems(names_in(phase.directory), "PLAN")
    folder = phase.directory.relative_to(project).as_posix()
    if len(files) > MAX_PLANS:
        message = f"{folder} holds more than {MAX_PLANS} plans"
        raise BadDataError(FailureKind.BAD_PLAN, message, fix="split the phase")
    for stem in files.keys() & RESERVED_IDS:
        message = f"{folder}/{files[stem]} has a name that modelbind uses for its own branch"
        raise BadDataError(
            FailureKind.BAD_PLAN, message, fix=f"rename it to {phase.number}-{files[stem]}"
        )
    _refuse_nested(phase, folder)
    return [read_plan(project, folder, stem, files[stem]) for stem in sorted(files, key=natural)]


def plans_of(config: Config, name: str) -> tuple[str, list[str]]:
    """A phase's directory, and the ids of the plans that should ever run."""
    phase = find_phase(config.planning, name)
    ids = [plan.id for plan in read_plans(config.project, phase) if not plan.superseded]
    return phase.directory.relative_to(config.project).as_posix(), ids


def _refuse_nested(phase: Phase, folder: str) -> None:
    """Refuse plans in a `plans/` subfolder. If they were skipped, the phase would look done."""
    names = names_in(phase.directory / "plans")
    nested = [*filter(_NESTED_NAME.fullmatch, names), *stems(names, "PLAN").values()]
    if nested:
        raise BadDataError(
            FailureKind.BAD_PLAN,
            "plans in a nested folder cannot be run",
            fix=f"move each plan and summary up to {folder}, named like {phase.number}-01-PLAN.md",
            where=Source(file=f"{folder}/plans/{min(nested)}"),
        )


def read_plan(project: Path, folder: str, stem: str, name: str) -> Plan:
    file = f"{folder}/{name}"
    data = front_matter.read(project / file, file)
    text = front_matter.decode(data)
    if not text.strip():
        fix = "write the plan, or delete the file"
        raise BadDataError(
            FailureKind.BAD_PLAN, "the plan is empty", fix=fix, where=Source(file=file)
        )
    front = front_matter.parse(text, file)
    modified = front.items("files_modified", '["src/app.py"]')
    deleted = front.items("files_deleted", '["src/app.py"]')
    objective, steps = read_steps(text)
    commands = [command for step in steps for command in step.commands]
    if len(commands) > MAX_CHECKS:
        message = f"the plan has more than {MAX_CHECKS} checks"
        raise BadDataError(FailureKind.BAD_PLAN, message, fix="split it", where=Source(file=file))
    paths = ProjectPaths(project, file, text, [*modified, *deleted], commands)
    files, deletes = listed_files(modified, deleted, paths)
    if commands:
        from router.gsd.checks import checks_of  # it loads the shell's grammar

        checks, is_left_red = checks_of(objective, steps, paths)
    else:
        checks, is_left_red = (), leaves_tests_red(objective, steps)
    model = front.text("model", "claude-opus-4-7")
    task = Task(
        id=stem,
        agent="gsd-executor",
        files=files,
        deletes=deletes,
        checks=checks,
        leaves_tests_red=is_left_red,
        model=model,
        model_source=front.where("model") if model else None,
        weight=max(1, len(re.findall(r"<task[\s>]", text))),
        file=file,
        sha256=plan_hash(data),
        output=f"{folder}/{name[: -len('PLAN.md')]}SUMMARY.md",
    )
    return Plan(
        task=task,
        front=front,
        wave=_wave(front),
        depends_on=tuple(front.items("depends_on", '["03-01", "03-02"]')),
        promises=(*modified, *deleted, *commands),
        autonomous=front.flag("autonomous", True),
        gap_closure=front.flag("gap_closure", False),
        cross_ai=front.flag("cross_ai", False),
        superseded=front.remark("status").startswith("superseded"),
    )


def wave_name(text: str) -> str | None:
    """`2` for `Wave 02`, or `B` for `b`. None if the text names no wave."""
    match = re.fullmatch(r"(?:w(?:ave)?[ -]?)??(\d{1,9}(?:\.\d+)?[a-z]?|[a-z])", plain(text))
    return match[1].removesuffix(".0").upper() if match else None


def _wave(front: FrontMatter) -> str | None:
    text = front.text("wave", "2")
    if text and not wave_name(text):
        raise front.unreadable("wave", f"expected a number or a letter, not {text!r}", "2")
    return wave_name(text) if text else None
