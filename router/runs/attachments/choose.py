"""Which attachments join a run. The tap is imported only for a run that wants it."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager

from attrs import evolve

from receipts.schema import Receipt
from router.config.loader import Config
from router.lanes.base import Launch
from router.runs.attachments import guard_hook
from router.runs.attachments.base import Abort, Attachment
from router.runs.prepare import Prepared
from router.runs.request import Request


def attaching(
    config: Config, request: Request, prepared: Prepared, receipt: Receipt, abort: Abort
) -> Iterator[AbstractAsyncContextManager[Attachment]]:
    from router.runs.attachments.guards import guarding

    yield guarding(config, request, prepared, receipt, abort)
    if _wants_tap(config, request):
        from router.runs.attachments.wire import tapping

        yield tapping(config, request, prepared, receipt, abort)


def previewed(config: Config, request: Request, prepared: Prepared) -> Launch:
    launch = guard_hook.previewed(config, prepared)
    if not _wants_tap(config, request):
        return launch
    from router.runs.attachments import wire

    return wire.previewed(evolve(prepared, launch=launch), rehearse=request.rehearse)


def _wants_tap(config: Config, request: Request) -> bool:
    return request.rehearse or (request.proof or config.settings.proof) == "wire"
