"""Put the user's checkout on the branch that the branching strategy names, as GSD does."""

from router.config.loader import Config
from router.engine.workspace.repository import Tree
from router.errors import ConfigError, FailureKind, TryLaterError
from router.gsd.phases import Phase


def switch_to(config: Config, main: Tree, phase: Phase, branch: str) -> str:
    """Uncommitted changes come along, or git refuses. Returns a notice."""
    if main.ask("check-ref-format", "--branch", branch) != branch:
        fix = "correct git.phase_branch_template or git.milestone_branch_template"
        raise ConfigError(FailureKind.BAD_CONFIG, f"{branch!r} is not a valid branch name", fix=fix)
    notice, how = f"switched to {branch}", [branch]
    if not (main.tip(f"refs/heads/{branch}") or main.tip(f"refs/remotes/origin/{branch}")):
        start = _start(config, main, phase)
        notice, how = f"created {branch} from {start}", ["--no-track", "--create", branch, start]
    done = main.attempt("switch", "--quiet", "--no-overwrite-ignore", *how)
    if done.returncode:
        raise TryLaterError(
            FailureKind.CANNOT_SWITCH,
            f"the branching strategy needs {branch}: {' '.join(done.stderr.split())}",
            where=config.source("git", "branching_strategy"),
            fix="commit or stash those changes, and run the command again",
        )
    return notice


def _start(config: Config, main: Tree, phase: Phase) -> str:
    """The remote's default branch, unless it lacks this phase as it is committed here."""
    named = config.settings.git.base_branch
    for name in (
        (f"origin/{named}", named) if named else ("origin/HEAD", "origin/main", "origin/master")
    ):
        if main.tip(name):
            same = main.ask("diff", "--quiet", name, "HEAD", "--", str(phase.directory)) is not None
            return name if same else "HEAD"
    return "HEAD"
