"""What a run's CLI finds around it: variables, a login, and the git directories."""

from collections.abc import Mapping
from pathlib import Path

from receipts.storage.job_log import in_ci
from router.config.loader import Config
from router.dispatch.git import REPOSITORY_VARIABLES
from router.lanes.base import Host, Login
from router.lanes.registry import CLIS
from router.lanes.routing import PARENT_VARIABLE, Lane, Route

Changes = Mapping[str, str | None]

MARKER = "MODELBIND_RUNS"
# Through these files a process can set variables and outputs for the rest of a CI job.
_JOB_FILES = ("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")


def marked(environ: Mapping[str, str], run_id: str) -> dict[str, str]:
    """`environ` with this run added to the marker, so that an outer run still finds its own."""
    return {**environ, MARKER: " ".join([*environ.get(MARKER, "").split(), run_id])}


def with_changes(environ: Mapping[str, str], changes: Changes) -> dict[str, str]:
    return {name: value for name, value in {**environ, **changes}.items() if value is not None}


def child_changes(config: Config, route: Route, login: Login, run_id: str) -> Changes:
    keys = route.via.keys
    withheld = {*_JOB_FILES, *REPOSITORY_VARIABLES, *login.withheld}
    if keys.base_url:
        withheld.update(name for cli in CLIS.values() for name in cli.adapter.CREDENTIALS)
        withheld.update(lane.key_env for lane in config.settings.lanes.values() if lane.key_env)
        withheld.discard(keys.key_env or "")
    return {
        **dict.fromkeys(withheld),
        **keys.env,
        PARENT_VARIABLE: route.model,
        MARKER: marked(config.environ, run_id)[MARKER],
    }


def login_of(config: Config, lane: Lane, cwd: Path, *, trusts_project: bool = True) -> Login:
    if lane.keys.base_url:
        return Login(mode="custom")
    auth = config.settings.auth
    prefer_stored = auth == "login" or (auth == "auto" and not in_ci(config.environ))
    host = Host(cwd=cwd, environ={**config.environ, **lane.keys.env}, trusts_project=trusts_project)
    return lane.cli.adapter.login(host, prefer_stored)
