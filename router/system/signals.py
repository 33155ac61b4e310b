"""Ctrl-C, SIGTERM and a closed terminal, as one cancellation."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def until_signalled(work: Coroutine[Any, Any, T]) -> T:
    """Run `work`. A signal cancels it, once, and KeyboardInterrupt follows its clean-up."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as under nohup, stays ignored.
    before = {
        number: handler
        for number in STOP_SIGNALS
        if on_main_thread and (handler := signal.getsignal(number)) != signal.SIG_IGN
    }

    async def main() -> T:
        task = asyncio.ensure_future(work)
        # Not `task.cancelling()`, which is also true while a time-out of the task's own expires.
        cancel_once = cache(task.cancel)
        for number in before:
            asyncio.get_running_loop().add_signal_handler(number, cancel_once)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
