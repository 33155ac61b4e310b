"""Resolve which model a coding agent uses, run it there, and keep a receipt."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from router.api import dispatch as dispatch
    from router.api import execute_phase as execute_phase
    from router.api import preview as preview
    from router.binding.resolver import resolve as resolve
    from router.config.loader import load_config as load_config
    from router.errors import ModelbindError as ModelbindError

_HOMES = {
    "load_config": "router.config.loader",
    "resolve": "router.binding.resolver",
    "preview": "router.api",
    "dispatch": "router.api",
    "execute_phase": "router.api",
    "ModelbindError": "router.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'router' has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(_HOMES[name]), name)
    return found
