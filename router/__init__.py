"""Resolve which model a coding agent uses, run it there, and keep a receipt.

Each public name is imported on first use, so that a command loads only the code that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from receipts.records import Failure as Failure
    from receipts.schema import Receipt as Receipt
    from router.api import adispatch as adispatch
    from router.api import aexecute_phase as aexecute_phase
    from router.api import dispatch as dispatch
    from router.api import execute_phase as execute_phase
    from router.api import preview as preview
    from router.binding.resolver import Binding as Binding
    from router.binding.resolver import resolve as resolve
    from router.config.loader import Config as Config
    from router.config.loader import load_config as load_config
    from router.engine.report import Report as Report
    from router.engine.report import TaskChanged as TaskChanged
    from router.engine.task import Status as Status
    from router.engine.task import Task as Task
    from router.engine.task import TaskState as TaskState
    from router.errors import Exit as Exit
    from router.errors import FailureKind as FailureKind
    from router.errors import ModelbindError as ModelbindError
    from router.events import AgentSpoke as AgentSpoke
    from router.events import Event as Event
    from router.events import ModelSeen as ModelSeen
    from router.events import Notice as Notice
    from router.events import RunFinished as RunFinished
    from router.events import RunStarted as RunStarted
    from router.events import ToolStarted as ToolStarted
    from router.runs.preview import Preview as Preview
    from router.runs.request import Run as Run

_NAMES = {
    "receipts.records": "Failure",
    "receipts.schema": "Receipt",
    "router.api": "adispatch aexecute_phase dispatch execute_phase preview",
    "router.binding.resolver": "Binding resolve",
    "router.config.loader": "Config load_config",
    "router.engine.report": "Report TaskChanged",
    "router.engine.task": "Status Task TaskState",
    "router.errors": "Exit FailureKind ModelbindError",
    "router.events": "AgentSpoke Event ModelSeen Notice RunFinished RunStarted ToolStarted",
    "router.runs.preview": "Preview",
    "router.runs.request": "Run",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'router' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
