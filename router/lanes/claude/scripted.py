"""Sets up claude in a scratch home, for the demo, the drill and the tests."""

import json
from collections.abc import Sequence
from pathlib import Path

from router.lanes.base import Command, Host

DRILL_MODEL = "claude-sonnet-4-6"


def offline(host: Host, url: str) -> Command:
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "sk-ant-invented-key"}
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
    return Command(env=env | quiet)


def mcp_files(host: Host, name: str, argv: Sequence[str]) -> dict[Path, str]:
    server = {"type": "stdio", "command": argv[0], "args": argv[1:]}
    return {host.home / ".claude.json": json.dumps({"mcpServers": {name: server}})}


def mcp_tool(server: str, tool: str) -> dict[str, str]:
    return {"name": f"mcp__{server}__{tool}"}
