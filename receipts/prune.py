"""The only code that deletes receipts."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from receipts.codec import load
from receipts.errors import ReceiptError
from receipts.liveness import state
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
        ended = receipt.started_at.timestamp() + (receipt.duration_s or 0)
        if ended < before.timestamp() and state(receipt) not in ("running", "stalled"):
            if not dry_run:
                path.unlink(missing_ok=True)
            yield path
