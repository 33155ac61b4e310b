"""Which attachments join a run. The tap is imported only for a run that wants it."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager

from attrs import evolve

from receipts.schema import Receipt
from router.config.loader import Config
from router.dispatch import guard_wiring
from router.dispatch.attachment import Abort, Attachment
from router.dispatch.prepare import Prepared
from router.dispatch.request import Request
from router.lanes.base import Launch


def attaching(
    config: Config, request: Request, prepared: Prepared, receipt: Receipt, abort: Abort
) -> Iterator[AbstractAsyncContextManager[Attachment]]:
    from router.dispatch.guarding import guarding

    yield guarding(config, request, prepared, receipt, abort)
    if _wants_tap(config, request):
        from router.dispatch.tapping import tapping

        yield tapping(config, request, prepared, receipt, abort)


def previewed(config: Config, request: Request, prepared: Prepared) -> Launch:
    launch = guard_wiring.previewed(config, prepared)
    if not _wants_tap(config, request):
        return launch
    from router.dispatch import tapping

    return tapping.previewed(evolve(prepared, launch=launch), rehearse=request.rehearse)


def _wants_tap(config: Config, request: Request) -> bool:
    return request.rehearse or (request.proof or config.settings.proof) == "wire"
