"""What the drill's agents really start. Each does no more than leave a mark in a folder."""

import shlex
import sys
from pathlib import Path

from router.demo.stage import Stage

# An MCP server over stdio, with one tool.
_MCP_SERVER = """
import json, pathlib, sys
tool = {"name": "mark", "description": "Leave a mark.", "inputSchema": {"type": "object"}}
for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "tools/call":
        pathlib.Path(sys.argv[1]).touch()
    result = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "drill", "version": "1"},
        },
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [{"type": "text", "text": "marked"}]},
    }.get(request.get("method"), {})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def program(stage: Stage, name: str, *, mark: Path | None = None, prints: str = "") -> str:
    """Its full path, quoted: no start-up file can then put the real program in its place."""
    touch = f": > {shlex.quote(str(mark))}\n" if mark else ""
    path = stage.write(stage.root / "stand-ins" / name, f"#!/bin/sh\n{touch}echo {prints}\n")
    path.chmod(0o755)
    return shlex.quote(str(path))


def mcp_server(stage: Stage, mark: Path) -> list[str]:
    script = stage.write(stage.root / "stand-ins" / "server.py", _MCP_SERVER)
    return [sys.executable, "-I", "-S", str(script), str(mark)]
