"""Name the branch that GSD's `git.branching_strategy` asks for, and switch to it."""

import re

from router.config.loader import Config
from router.errors import ConfigError, FailureKind, TryLaterError
from router.gsd.phases import Phase
from router.system.files import small_text
from router.system.git import Tree


def target_branch(config: Config, phase: Phase) -> str | None:
    git = config.settings.git
    if git.branching_strategy == "none":
        return None
    template, name = git.phase_branch_template, phase.slug or "phase"
    version, milestone = _milestone(phase)
    if git.branching_strategy == "milestone":
        template, name = git.milestone_branch_template, milestone
    values = {
        "phase": phase.number,
        "milestone": version,
        "project": config.settings.project_code or "",
        "slug": re.sub(r"[\W_]+", "-", name.lower()).strip("-"),
    }
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)


def _milestone(phase: Phase) -> tuple[str, str]:
    """The version and name: from STATE.md, else the roadmap's milestone in progress."""
    planning = phase.planning
    state, road = small_text(planning / "STATE.md"), small_text(planning / "ROADMAP.md")
    if version := re.search(r"(?m)^milestone: *[\"']?([\w.-]+)", state):
        name = re.search(r"(?m)^milestone_name: *(\S.*)", state)
        return version[1], name[1] if name else "milestone"
    title = r"(v\d+(?:\.\d+)+)[: ]+([^*(\n]+)"
    found = re.search(rf"\U0001f6a7[ *]*{title}", road) or re.search(rf"(?m)^## .*?{title}", road)
    return (found[1], found[2]) if found else ("v1.0", "milestone")


def switch_to(config: Config, checkout: Tree, phase: Phase, branch: str) -> str:
    """Switch to the branch, making it if need be, and return a notice. Changes come along."""
    if checkout.ask("check-ref-format", "--branch", branch) != branch:
        fix = "correct git.phase_branch_template or git.milestone_branch_template"
        raise ConfigError(FailureKind.BAD_CONFIG, f"{branch!r} is not a valid branch name", fix=fix)
    notice, how = f"switched to {branch}", [branch]
    if not (checkout.tip(f"refs/heads/{branch}") or checkout.tip(f"refs/remotes/origin/{branch}")):
        start = _start(config, checkout, phase)
        notice, how = f"created {branch} from {start}", ["--no-track", "--create", branch, start]
    done = checkout.try_git("switch", "--quiet", "--no-overwrite-ignore", *how)
    if done.returncode:
        raise TryLaterError(
            FailureKind.CANNOT_SWITCH,
            f"the branching strategy needs {branch}: {' '.join(done.stderr.split())}",
            where=config.source("git", "branching_strategy"),
            fix="commit or stash those changes, and run the command again",
        )
    return notice


def _start(config: Config, checkout: Tree, phase: Phase) -> str:
    """Where a new branch starts: the remote's default, if that has this phase as it is here."""
    named = config.settings.git.base_branch
    for name in (
        (f"origin/{named}", named) if named else ("origin/HEAD", "origin/main", "origin/master")
    ):
        if checkout.tip(name):
            same = (
                checkout.ask("diff", "--quiet", name, "HEAD", "--", str(phase.directory))
                is not None
            )
            return name if same else "HEAD"
    return "HEAD"
