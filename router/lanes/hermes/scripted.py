"""Sets up Hermes in a scratch home, for the demo, the drill and the tests."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from router.lanes.base import Command, Host
from router.lanes.hermes import settings as own
from router.system.lenient_json import read

DRILL_MODEL = "scripted"


def offline(host: Host, url: str) -> Command:
    model = {"provider": "custom", "base_url": f"{url}/v1", "api_key": "invented-hermes-key"}
    config = {"model": model | {"default": "scripted-default", "context_length": 1_000_000}}
    checked = {"ts": time.time(), "behind": 0, "rev": None, "ver": "0.19.0"}
    return Command(
        env={"TIRITH_ENABLED": "0", "HERMES_DISABLE_LAZY_INSTALLS": "1"},
        files={
            own.home(host) / "config.yaml": json.dumps(config, indent=2),
            own.home(host) / ".update_check": json.dumps(checked),
        },
    )


def mcp_files(host: Host, name: str, argv: Sequence[str]) -> dict[Path, str]:
    config = own.home(host) / "config.yaml"
    servers = {"mcp_servers": {name: {"command": argv[0], "args": argv[1:]}}}
    return {config: json.dumps(read(config) | servers)}


def mcp_tool(server: str, tool: str) -> dict[str, str]:
    return {"name": f"mcp__{server}__{tool}"}
