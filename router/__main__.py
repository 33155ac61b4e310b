"""The program. It is this thin so that Ctrl-C during the imports is no traceback."""

import atexit
import gc
import os
import sys


def main() -> None:
    # Collecting, during the imports and again at exit, would take a quarter of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    try:
        from router.cli.main import app

        app(prog_name="modelbind")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
