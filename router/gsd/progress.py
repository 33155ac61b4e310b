"""Write the phase's progress into GSD's tracking files. This is their only writer."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

from router.config.loader import Config
from router.engine.state import Report, Status
from router.engine.workspace import documents
from router.engine.workspace.choose import commits_docs
from router.engine.workspace.merger import Merger
from router.engine.workspace.repository import Tree
from router.gsd.phases import phases_in
from router.gsd.plans import summaries_in
from router.gsd.tracking import Progress, updated

FILES = ("STATE.md", "ROADMAP.md", "REQUIREMENTS.md")


def commit_progress(config: Config, merger: Merger, report: Report) -> None:
    """For the files that git holds: one commit on the integration branch."""
    integration = merger.integration
    main = integration.repo.main
    if not commits_docs(config, integration.repo):
        return
    held = _held(main, report)
    dirty = held & documents.uncommitted(main)
    stale = _changes(main, held, report).keys()
    for path in sorted(dirty & stale):
        report.notices.append(f"{path} has uncommitted changes, so its progress was not updated")
    if not stale - dirty:
        return
    tip = integration.tip()
    bench = merger.bench(tip)
    changes = {p: data for p, data in _changes(bench, held, report).items() if p not in dirty}
    if changes:
        _write(bench.project, changes)
        message = f"docs(phase-{report.phase.number}): update tracking"
        bench.on_paths("commit", "--quiet", "--no-verify", "-m", message, paths=changes)
        integration.advance(bench.git("rev-parse", "HEAD"), tip)


def write_progress(config: Config, merger: Merger, report: Report) -> None:
    """For the files that are not committed: straight into the user's checkout."""
    repo = merger.integration.repo
    held = _held(repo.main, report) if commits_docs(config, repo) else set()
    changes = _changes(repo.main, _paths(repo.main, report), report)
    _write(repo.main.project, {path: data for path, data in changes.items() if path not in held})


def _paths(main: Tree, report: Report) -> list[str]:
    planning = report.phase.directory.parent.parent.relative_to(main.project)
    return [str(planning / name) for name in FILES]


def _held(main: Tree, report: Report) -> set[str]:
    return set(main.fields("ls-files", "-z", "--", *_paths(main, report)))


def _changes(tree: Tree, paths: Iterable[str], report: Report) -> dict[str, bytes]:
    # Through bytes, so that line ends, a BOM and anything that is not UTF-8 all stay.
    by_name = {Path(path).name: path for path in paths if (tree.project / path).is_file()}
    old = {
        name: (tree.project / path).read_bytes().decode(errors="surrogateescape")
        for name, path in by_name.items()
    }
    new = updated(old, _progress(report))
    changed = (name for name in old if new[name] != old[name])
    return {by_name[name]: new[name].encode(errors="surrogateescape") for name in changed}


def _write(project: Path, changes: dict[str, bytes]) -> None:
    for path, data in changes.items():
        documents.put((project / path).resolve(), data)


def _progress(report: Report) -> Progress:
    done = {job.id for job in report.plans if job.status == Status.DONE}
    others = (phase for phase in phases_in(report.phase.directory.parent) if phase != report.phase)
    return Progress(
        phase=report.phase,
        plans=[job.id for job in report.plans if job.status != Status.SUPERSEDED],
        done=done,
        verified=report.verdict == "passed",
        has_gaps=report.verdict == "gaps_found",
        today=date.today().isoformat(),
        plans_done_overall=len(done) + sum(len(summaries_in(one.directory)) for one in others),
    )
