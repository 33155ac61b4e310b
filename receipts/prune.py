"""The only code that deletes receipts."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from receipts.codec import load
from receipts.errors import ReceiptError
from receipts.liveness import ended, state
from receipts.store import Store


def prune(
    store: Store, before: datetime, *, dry_run: bool = False
) -> Iterator[Path | ReceiptError]:
    """Delete runs that ended before `before`. Live runs stay, as do files that cannot be read."""
    for path in store.files():
        try:
            receipt = load(path)
        except ReceiptError as error:
            yield error
            continue
        if ended(receipt) < before.timestamp() and state(receipt) not in ("running", "stalled"):
            if not dry_run:
                (store.trail / receipt.id).unlink(missing_ok=True)
                path.unlink(missing_ok=True)
            yield path
