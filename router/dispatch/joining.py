"""Which attachments join a run."""

from contextlib import AbstractAsyncContextManager

from receipts.schema import Receipt
from router.config.loader import Config
from router.dispatch.attachment import Abort, Attachment
from router.dispatch.prepare import Prepared
from router.dispatch.request import Request
from router.lanes.adapter import Launch


def attaching(
    config: Config, request: Request, prepared: Prepared, receipt: Receipt, abort: Abort
) -> list[AbstractAsyncContextManager[Attachment]]:
    return []


def previewed(config: Config, request: Request, prepared: Prepared) -> Launch:
    return prepared.launch
