"""Sets up codex in a scratch home, for the demo, the drill and the tests."""

import json
from collections.abc import Sequence
from pathlib import Path

from router.lanes.base import Command, Host
from router.lanes.codex import settings as own

DRILL_MODEL = "gpt-5.5"


def offline(host: Host, url: str) -> Command:
    quiet = (
        "check_for_update_on_startup",
        "analytics.enabled",
        "features.plugins",
        "features.apps",
    )
    config = f'openai_base_url = "{url}/v1"\n' + "".join(f"{key} = false\n" for key in quiet)
    return Command(
        env={"CODEX_API_KEY": "sk-invented-codex-key"},
        files={own.home(host) / "config.toml": config},
    )


def mcp_files(host: Host, name: str, argv: Sequence[str]) -> dict[Path, str]:
    config = own.home(host) / "config.toml"
    server = {"command": argv[0], "args": argv[1:], "default_tools_approval_mode": "approve"}
    lines = (f"mcp_servers.{name}.{key} = {json.dumps(value)}\n" for key, value in server.items())
    return {config: "".join(lines) + config.read_text()}


def mcp_tool(server: str, tool: str) -> dict[str, str]:
    return {"namespace": f"mcp__{server}", "name": tool}
