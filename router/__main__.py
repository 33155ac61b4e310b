"""The program's entry point. It is thin, so that Ctrl-C during the imports prints no traceback."""

import os
import sys


def main() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    status: int | str | None = 0
    try:
        try:
            from router.cli.main import app

            app(prog_name="modelbind")
        except SystemExit as ended:
            status = ended.code
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except OSError as error:  # the output cannot be written
        if not (status or isinstance(error, BrokenPipeError)):
            print(f"error: {error}", file=sys.stderr)
        # Python would try to flush it again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = status or 1
    sys.exit(status)


if __name__ == "__main__":
    main()
