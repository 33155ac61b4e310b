"""Cancellation that lets clean-up finish, and signals turned into such a cancellation."""

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


async def in_thread(work: Callable[P, T], *args: P.args, **options: P.kwargs) -> T:
    """Call a blocking function in a thread.

    Unlike with `asyncio.to_thread`, a cancellation waits for the call to return. Otherwise git
    could still be changing a checkout while the clean-up puts it back.
    """
    # A future and not a task, which `asyncio.run` would cancel as it shuts down.
    call = asyncio.get_running_loop().run_in_executor(None, lambda: work(*args, **options))
    try:
        return await asyncio.shield(call)
    except asyncio.CancelledError:
        await _wait_out(call)
        raise


def in_background(work: Callable[P, T], *args: P.args, **options: P.kwargs) -> asyncio.Future[T]:
    """Call a blocking function that nothing need wait for: no cancellation, nor Python's exit."""
    call: Future[T] = Future()
    call.set_running_or_notify_cancel()

    def run() -> None:
        try:
            call.set_result(work(*args, **options))
        except BaseException as error:
            call.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(call)


async def cancelled_once(work: Coroutine[Any, Any, T]) -> T:
    """Await `work`. Only the first cancellation reaches it, so that its clean-up runs whole."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()
        await _wait_out(task)
        raise


def until_signalled(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` in a new event loop. A signal cancels it, and KeyboardInterrupt follows."""
    if _has_running_loop():
        work.close()
        raise RuntimeError("in async code, await router.adispatch or router.aexecute_phase")
    on_main_thread = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as under nohup, stays ignored.
    handlers = {
        number: handler
        for number in STOP_SIGNALS
        if on_main_thread and (handler := signal.getsignal(number)) != signal.SIG_IGN
    }

    async def main() -> T:
        task = asyncio.current_task()
        assert task
        for number in handlers:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await cancelled_once(work)

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


async def _wait_out(future: asyncio.Future[T]) -> None:
    """Wait until `future` is done, through any further cancellations, and discard its result."""
    while not future.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([future])
    if not future.cancelled():
        future.exception()  # or asyncio would log it as never retrieved


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
