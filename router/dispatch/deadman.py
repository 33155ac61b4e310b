"""Clears up after a modelbind that is killed outright.

Else the agent would go on spending tokens, and its folder would keep the prompt and a credential.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from router.dispatch.processes import end_run

# The pipe closes when we die. Until then a bare interpreter waits, with nothing imported.
_WAIT = "import posix, sys; posix.read(0, 1); posix.execv(sys.argv[1], sys.argv[1:])"


@contextmanager
def deadman(run_id: str, scratch: Path) -> Iterator[None]:
    clear_up = (sys.executable, "-P", "-m", __name__, run_id, scratch)
    with subprocess.Popen(
        (sys.executable, "-I", "-S", "-c", _WAIT, *clear_up),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that it outlives a kill of our whole group
    ) as waiter:
        try:
            yield
        finally:
            waiter.kill()


if __name__ == "__main__":
    end_run(sys.argv[1])
    shutil.rmtree(sys.argv[2])
