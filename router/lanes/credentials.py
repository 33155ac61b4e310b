"""The credentials that an agent could come across in a run, on any lane."""

from receipts.redaction.patterns import credential_values
from router.config.loader import Config
from router.lanes.base import Host
from router.lanes.registry import CLIS


def credentials_of(config: Config) -> frozenset[str]:
    """Return those in the environment, in the lanes' settings and in the CLIs' own files."""
    lanes = config.settings.lanes.values()
    found: set[str] = set()
    for added in ({}, *(lane.env for lane in lanes if lane.env)):
        host = Host(cwd=config.project, environ={**config.environ, **added})
        keys = [{"API_KEY": host.environ.get(lane.key_env or "", "")} for lane in lanes]
        stored = [spec.adapter.secrets(host) for spec in CLIS.values()]
        found.update(*map(credential_values, (host.environ, *keys, *stored)))
    return frozenset(found)
