import asyncio
import signal
import time
from contextlib import suppress

import pytest

from router.system.cancellation import until_signalled


def test_a_signal_that_meets_an_expiring_time_out_is_not_lost():
    async def work():
        with suppress(TimeoutError):
            async with asyncio.timeout(0.001):
                signal.raise_signal(signal.SIGTERM)
                time.sleep(0.01)
                await asyncio.sleep(1)
        await asyncio.sleep(1)

    with pytest.raises(KeyboardInterrupt):
        until_signalled(work())


def test_a_second_signal_does_not_cut_the_clean_up_short():
    cleaned = []

    async def work():
        try:
            signal.raise_signal(signal.SIGTERM)
            await asyncio.sleep(10)
        finally:
            signal.raise_signal(signal.SIGTERM)
            await asyncio.sleep(0.05)
            cleaned.append(True)

    with pytest.raises(KeyboardInterrupt):
        until_signalled(work())
    assert cleaned
