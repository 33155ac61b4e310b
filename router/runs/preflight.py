"""Check before a run that its CLI is installed, new enough and logged in. Refuse only if sure."""

import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from receipts.records import Record
from receipts.redaction.terminal import without_colour
from receipts.storage.store import write_atomically
from router.config.loader import Config
from router.errors import ConfigError, DeniedError, FailureKind, UnavailableError
from router.lanes.base import Host, RiskySetting
from router.lanes.routing import Lane
from router.runs.confine import shut_cache
from router.runs.prepare import Prepared
from router.runs.scratch import write_command_files
from router.system import git
from router.system.environment import with_changes
from router.system.files import short_hash

PROBE_SECONDS = 60
# A probe expires, because a version manager's shim stays the same when its program changes.
CACHE_SECONDS = 24 * 3600


class Installed(Record):
    """A CLI's program, with the version and flags that its `--version` and `--help` print."""

    path: str
    version: str | None
    flags: frozenset[str]


def preflight(config: Config, prepared: Prepared) -> Installed:
    lane, launch, adapter = prepared.route.via, prepared.launch, prepared.route.adapter
    found = installed(lane, launch)
    needed = {word.partition("=")[0] for word in prepared.command.argv if word.startswith("--")}
    # A help text with no flags in it says nothing about this version.
    if found.flags and (missing := sorted(needed - found.flags)):
        raise UnavailableError(
            FailureKind.CLI_TOO_OLD,
            f"{lane.program} {found.version or 'here'} lacks {', '.join(missing)}",
            fix=f"upgrade it: {lane.spec.install}",
        )
    if launch.key_env and not launch.environ.get(launch.key_env):
        raise DeniedError(
            FailureKind.NOT_LOGGED_IN,
            f"the {lane.name} lane takes its credential from {launch.key_env}, which is not set",
            where=config.source("lanes", lane.name, "key_env"),
            fix=f"export {launch.key_env}",
        )
    for setting in adapter.risky_settings(launch):
        if setting.handling == "refused":
            _require_untracked(setting, config)
    confirm = prepared.login.confirm
    if confirm and _run(found.path, confirm, launch.cwd, launch.environ).returncode == 1:
        raise DeniedError(
            FailureKind.NOT_LOGGED_IN, f"{lane.program} is not logged in", fix=adapter.login_fix
        )
    return found


def _require_untracked(setting: RiskySetting, config: Config) -> None:
    """Accept the setting only in an untracked file, which the user wrote and no clone brought."""
    file = Path(setting.where.file or "")
    untracked = git.try_git(file.parent, "ls-files", "--others", file.name, environ=config.environ)
    if not untracked.stdout:
        raise ConfigError(
            FailureKind.UNTRUSTED_CONFIG,
            f"this {setting.effect}",
            where=setting.where,
            fix="if you trust that host, give the variable the same value in your environment",
        )


def installed(lane: Lane, host: Host, *, write_cache: bool = True) -> Installed:
    """Find and probe the lane's program. The result is cached for each binary."""
    path = shutil.which(Path(lane.program).expanduser(), path=host.environ.get("PATH"))
    if path is None:
        fix = f"install it: {lane.spec.install}"
        raise UnavailableError(
            FailureKind.MISSING_CLI, f"{lane.program} is not installed or on PATH", fix=fix
        )
    binary = Path(path).absolute()
    stat = binary.stat()
    identity = f"{lane.cli_name} {binary} {binary.resolve()} {stat.st_mtime_ns} {stat.st_size}"
    cached = shut_cache(host.environ) / f"cli-{short_hash(identity, 16)}.json"
    with suppress(OSError, ValidationError):
        if time.time() - cached.stat().st_mtime < CACHE_SECONDS:
            return Installed.model_validate_json(cached.read_bytes())
    found = _probe(lane, str(binary), host)
    if write_cache:
        with suppress(OSError):  # a read-only home only makes the next run slower
            write_atomically(cached, found.model_dump_json())
    return found


def _probe(lane: Lane, program: str, host: Host) -> Installed:
    with tempfile.TemporaryDirectory(prefix="modelbind-", ignore_cleanup_errors=True) as scratch:
        probe = lane.spec.adapter.help_command(host, Path(scratch))
        write_command_files(probe)
        environ = with_changes(host.environ, probe.env)
        version = _run(program, ("--version",), Path(scratch), environ)
        if version.returncode:
            last_line = version.stderr.strip().rpartition("\n")[2]
            raise UnavailableError(
                FailureKind.BROKEN_CLI,
                f"`{program} --version` exited {version.returncode}: {last_line}",
                fix=f"install it again: {lane.spec.install}",
            )
        usage = without_colour(_run(program, probe.argv, Path(scratch), environ).stdout)
    number = re.search(r"\d+\.\d+\.\d+[\w.+-]*", version.stdout)
    flags = frozenset(re.findall(r"(?<![\w-])--[a-zA-Z][\w-]*", usage))
    return Installed(path=program, version=number[0] if number else None, flags=flags)


def _run(
    program: str, arguments: tuple[str, ...], cwd: Path, environ: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [program, *arguments],
            cwd=cwd,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        message = f"{program} does not start: {error}"
        raise UnavailableError(FailureKind.BROKEN_CLI, message, fix="install it again") from None
