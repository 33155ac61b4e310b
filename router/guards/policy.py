"""Which guards are enabled, and the settings and environment that they check a call against."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import field, frozen

from router.config.loader import Config
from router.config.locations import home
from router.config.settings import GuardKeys
from router.config.unknown_keys import suggest
from router.errors import ConfigError, FailureKind, UnavailableError
from router.system.confinement import Area
from router.system.git import try_git
from router.system.listed_files import ListedFiles

GUARDS = (
    "block-edit-on-main",
    "block-read-secrets",
    "block-backend-tier",
    "block-docker-privesc",
    "block-rogue-claude-schedule",
    "block-merged-pr-commit",
    "external-write-fence",
)
DENY_PATHS = "deny-paths"
READ_ONLY = "read-only"
OUTSIDE_WORKSPACE = "outside-workspace"
HELPER_TIMEOUT = 10


@frozen(kw_only=True)
class GuardPolicy:
    """All that a rule knows besides the call itself."""

    enabled: tuple[str, ...]
    keys: GuardKeys
    """`deny_paths` joins the lists of all config files. `mcp_allow` is the user's list alone."""
    projects_mcp_allow: Sequence[str] | None = None
    """The project's `mcp_allow`. A tool must be on both, so a project can only allow less."""
    project: Path
    environ: Mapping[str, str] = field(repr=False)
    run_directory: Path | None = None
    """The run's working directory. The agent may edit that checkout even on its main branch."""
    started: float | None = None
    """When the run began. The agent may likewise edit any repository that was made later."""
    area: Area | None = None
    """Where the operating system lets the run write. None if it does not confine the run."""
    listed: ListedFiles = field(factory=ListedFiles)
    """The files that the run's task lists."""
    opened: tuple[Path, ...] = ()
    """The folders that the CLI's sandbox would keep shut, but for the listed files in them."""

    @property
    def home(self) -> Path:
        return home(self.environ)

    def git_output(self, cwd: Path, *args: str) -> str | None:
        """What git prints, or None if it is missing, slow or fails."""
        try:
            done = try_git(cwd, *args, environ=self._helper_environ, timeout=HELPER_TIMEOUT)
        except (OSError, UnavailableError, subprocess.TimeoutExpired):
            return None
        return None if done.returncode else done.stdout.strip()

    def helper_output(self, cwd: Path, *argv: str) -> str | None:
        """What another program, such as `gh`, prints, or None if it is missing, slow or fails."""
        try:
            return subprocess.run(
                argv,
                cwd=cwd,
                env=self._helper_environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=HELPER_TIMEOUT,
                check=True,
            ).stdout.strip()
        except (OSError, subprocess.SubprocessError):
            return None

    @property
    def _helper_environ(self) -> dict[str, str]:
        return {name: value for name, value in self.environ.items() if not name.startswith("GIT_")}


def _enabled(config: Config, keys: GuardKeys) -> tuple[str, ...]:
    names = (*GUARDS, DENY_PATHS)
    disabled = {name.strip().lower() for name in keys.disabled}
    for unknown in sorted(disabled - {*names, "all"}):
        raise ConfigError(
            FailureKind.UNKNOWN_GUARD,
            f"there is no guard named {unknown!r}",
            fix=suggest(unknown, [*names, "all"]),
            where=config.source("guards", "disabled"),
        )
    wanted = names if keys.deny_paths else GUARDS
    return () if "all" in disabled else tuple(name for name in wanted if name not in disabled)


def policy_for(config: Config) -> GuardPolicy:
    """The policy for a config. A project's lists tighten the user's and do not replace them."""
    paths = [path for entry in config.entries("guards", "deny_paths") for path in entry.value]
    mcp = {entry.file.trusted: entry.value for entry in config.entries("guards", "mcp_allow")}
    keys = config.settings.guards.model_copy(
        update={"deny_paths": tuple(paths), "mcp_allow": mcp.get(True)}
    )
    return GuardPolicy(
        enabled=_enabled(config, keys),
        keys=keys,
        projects_mcp_allow=mcp.get(False),
        project=config.project,
        environ=config.environ,
    )
