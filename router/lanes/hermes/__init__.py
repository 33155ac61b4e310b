"""`hermes chat`, as measured on Hermes Agent 0.19.0."""

from router.lanes.hermes.command import command, offline, probe
from router.lanes.hermes.events import HermesReader as reader
from router.lanes.hermes.settings import hazards, login

__all__ = ["command", "hazards", "login", "offline", "probe", "reader"]

INSTALL = "pipx install 'hermes-agent[anthropic]'"
LOGIN_FIX = "run `hermes model` to choose a provider and log in"
CREDENTIALS: tuple[str, ...] = ("OPENROUTER_API_KEY", "ANTHROPIC_TOKEN")
EFFORTS: tuple[str, ...] = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")
