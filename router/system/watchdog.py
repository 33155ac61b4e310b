"""A second process that cleans up after a run if modelbind itself is killed.

Without it the agent would go on spending tokens, and the run's private folder would keep the
prompt and a credential.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from router.system.processes import end_marked

# A bare interpreter waits for its stdin to close, which it does when modelbind dies. Only then
# does it start this module.
_WAIT = "import posix, sys; posix.execv(sys.argv[1], [*sys.argv[1:], sys.stdin.read() or '0'])"


@contextmanager
def watchdog(marker: str, *folders: Path) -> Iterator[Callable[[int], None]]:
    """If this process dies within the block, end the run's processes and remove `folders`.

    Yields a function to call with the pid of the run's first process.
    """
    clear_up = (sys.executable, "-P", "-m", __name__, marker, *map(str, folders))
    with subprocess.Popen(
        (sys.executable, "-I", "-S", "-c", _WAIT, *clear_up),
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that it outlives a kill of our whole group
    ) as waiter:

        def tell(pid: int) -> None:
            assert waiter.stdin
            with suppress(BrokenPipeError):
                waiter.stdin.write(b"%d" % pid)

        try:
            yield tell
        finally:
            waiter.kill()


if __name__ == "__main__":
    _, marker, *folders, session = sys.argv
    end_marked(marker, int(session))
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
