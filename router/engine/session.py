"""What all the attempts of one run share."""

from attrs import Factory, frozen

from router.config.loader import Config
from router.engine.binder import TaskBinder
from router.engine.report import Board
from router.engine.source import TaskSource
from router.engine.task_receipts import TaskReceipts
from router.engine.workspace.integration import Integration
from router.engine.workspace.merge_commits import Work
from router.engine.workspace.merger import Merger


@frozen(kw_only=True)
class Session:
    config: Config
    source: TaskSource
    board: Board
    binder: TaskBinder
    receipts: TaskReceipts
    integration: Integration
    merger: Merger
    reviewed: dict[str, Work] = Factory(dict)
    """By task, the last work that passed its review."""
