"""The branch that GSD's `git.branching_strategy` names for a phase."""

import re

from router.config.loader import Config
from router.gsd.phases import Phase
from router.system.files import small_text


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
    planning = phase.directory.parent.parent
    state, road = small_text(planning / "STATE.md"), small_text(planning / "ROADMAP.md")
    if version := re.search(r"(?m)^milestone: *[\"']?([\w.-]+)", state):
        name = re.search(r"(?m)^milestone_name: *(\S.*)", state)
        return version[1], name[1] if name else "milestone"
    title = r"(v\d+(?:\.\d+)+)[: ]+([^*(\n]+)"
    found = re.search(rf"\U0001f6a7[ *]*{title}", road) or re.search(rf"(?m)^## .*?{title}", road)
    return (found[1], found[2]) if found else ("v1.0", "milestone")
