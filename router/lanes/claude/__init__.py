"""`claude -p`, as measured on Claude Code 2.1.358."""

from router.lanes.claude.command import command, offline, probe
from router.lanes.claude.events import ClaudeReader as reader
from router.lanes.claude.settings import CREDENTIALS, hazards, login

__all__ = ["CREDENTIALS", "command", "hazards", "login", "offline", "probe", "reader"]

INSTALL = "npm install -g @anthropic-ai/claude-code"
LOGIN_FIX = "run `claude auth login`, or set ANTHROPIC_API_KEY"
EFFORTS: tuple[str, ...] = ("low", "medium", "high", "xhigh", "max")
