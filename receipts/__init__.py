"""Receipts: what ran, on which model, and how far that is proven."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from receipts.errors import ReceiptError
    from receipts.gate.verify import Verdict, verify
    from receipts.records import Policy
    from receipts.schema import Receipt
    from receipts.storage.store import Store, load

__all__ = ["Policy", "Receipt", "ReceiptError", "Store", "Verdict", "load", "verify"]

# Each is imported on first use, since `router` needs only a part of this package to start.
_MODULES = {
    "Policy": "records",
    "Receipt": "schema",
    "ReceiptError": "errors",
    "Store": "storage.store",
    "Verdict": "gate.verify",
    "load": "storage.store",
    "verify": "gate.verify",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'receipts' has no attribute {name!r}")
    return getattr(import_module(f"receipts.{_MODULES[name]}"), name)
