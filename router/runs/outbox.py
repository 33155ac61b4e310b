"""Carry the receipts of nested runs out of their parent's confinement, which shuts the store."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from receipts.schema import Receipt
from receipts.storage.store import Store
from router.config.loader import Config

OUTBOX = "MODELBIND_OUTBOX"
"""A folder in which a nested run leaves a copy of its receipt."""


def store(config: Config, receipt: Receipt) -> None:
    if outbox := config.environ.get(OUTBOX):
        with suppress(OSError):  # the parent may have ended
            Store(outbox).save(receipt, config.environ)
            with suppress(OSError):
                Store(config.project).save(receipt, config.environ)
            return
    Store(config.project).save(receipt, config.environ)


def left_in(outbox: Path, config: Config) -> Iterator[Receipt]:
    """The receipts that the store lacks. None may replace another, or speak for a phase."""
    ours = Store(config.project)
    return (it for it in Store(outbox) if not (it.phase or ours.path(it.id).exists()))
