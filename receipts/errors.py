"""The one exception of this package."""

from receipts.schema import Failure, Source

BAD_DATA = 65
NOT_PROVEN = 76


class ReceiptError(Exception):
    """A receipt that cannot be found or read. `failure` says what, where, and the fix."""

    def __init__(
        self, kind: str, message: str, *, fix: str | None = None, where: Source | None = None
    ) -> None:
        super().__init__(f"{where}: {message}" if where else message)
        self.failure = Failure(kind=kind, message=message, fix=fix, where=where, exit_code=BAD_DATA)
