"""The program. It is this thin so that Ctrl-C during the imports is no traceback."""

import atexit
import gc
import os
import sys


def main() -> None:
    # Collecting during the imports would take a quarter of a short command.
    gc.set_threshold(100_000)
    status: list[int] = []
    atexit.register(_leave, status)  # the first to register runs last
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    try:
        _run()
    except SystemExit as ended:
        status += [ended.code] if isinstance(ended.code, int) else []
        raise


def _run() -> None:
    try:
        from router.cli.main import app

        app(prog_name="modelbind")
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:  # as when the help cannot be written
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)


def _leave(status: list[int]) -> None:
    """Skip taking every module apart, which is slow."""
    for code in status:
        try:
            sys.stdout.flush()
        except OSError as error:
            if not (code or isinstance(error, BrokenPipeError)):
                print(f"error: {error}", file=sys.stderr)
            code = code or 1
        os._exit(code)


if __name__ == "__main__":
    main()
