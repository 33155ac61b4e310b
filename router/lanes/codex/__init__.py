"""`codex exec`, as measured on codex-cli 0.177.4."""

from router.lanes.codex.command import command, offline, probe
from router.lanes.codex.events import CodexReader as reader
from router.lanes.codex.settings import CREDENTIALS, hazards, login

__all__ = ["CREDENTIALS", "command", "hazards", "login", "offline", "probe", "reader"]

INSTALL = "npm install -g @openai/codex"
LOGIN_FIX = "run `codex login`, or set CODEX_API_KEY (`codex exec` ignores OPENAI_API_KEY)"
EFFORTS: tuple[str, ...] = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")
