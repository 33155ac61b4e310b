"""Start a program that can write only under some paths: `landlock.py PATH... -- PROGRAM ARG...`.

It runs in a bare interpreter, so it imports nothing but the standard library. The numbers are
those of linux/landlock.h, and are the same on every architecture.
"""

import ctypes
import os
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_VERSION, _PATH_BENEATH, _NO_NEW_PRIVS = 1, 1, 38
_WRITE_FILE, _REMOVE_AND_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
# Before version 2 (Linux 5.19), no file could be moved to another folder.
_OLDEST_VERSION = 2
_SIGPIPE, _SIGXFSZ = 13, 25

_libc = ctypes.CDLL(None, use_errno=True)


class _PathRule(ctypes.Structure):
    _pack_, _layout_ = 1, "ms"
    _fields_ = (("allowed", ctypes.c_uint64), ("parent", ctypes.c_int32))


def restrict(writable: list[str]) -> None:
    version = _checked(_libc.syscall(_CREATE_RULESET, None, 0, _VERSION))
    if version < _OLDEST_VERSION:
        raise OSError("it needs Linux 5.19")
    on_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    on_folders = on_files | _REMOVE_AND_MAKE | _MOVE
    handled = ctypes.c_uint64(on_folders)
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, ctypes.byref(handled), 8, 0))
    for path in filter(os.path.exists, writable):
        allowed = on_folders if os.path.isdir(path) else on_files  # noqa: PTH112
        rule = _PathRule(allowed, os.open(path, os.O_PATH))
        _checked(_libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, ctypes.byref(rule), 0))
    _checked(_libc.prctl(_NO_NEW_PRIVS, 1, 0, 0, 0))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(os.strerror(ctypes.get_errno()))
    return result


def main(arguments: list[str]) -> None:
    split = arguments.index("--")
    restrict(arguments[:split])
    for number in (_SIGPIPE, _SIGXFSZ):  # Python ignores these, and the program would inherit that
        _libc.signal(number, None)
    os.execvp(arguments[split + 1], arguments[split + 1 :])


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except OSError as error:
        sys.exit(f"modelbind: cannot start under Landlock: {error}")
