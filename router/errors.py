"""Refusals. Each says what is wrong, where, and the fix; its type decides the exit code."""

from enum import IntEnum
from typing import ClassVar

from receipts.schema import Failure, Source


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    BAD_DATA = 65
    UNAVAILABLE = 69
    TRIPWIRE = 70
    TRY_LATER = 75
    WRONG_MODEL = 76
    DENIED = 77
    BAD_CONFIG = 78
    INTERRUPTED = 130


class ModelbindError(Exception):
    """`kind` is a stable name for programs, such as `unknown-agent`."""

    exit_code: ClassVar[Exit] = Exit.FAILED

    def __init__(
        self, kind: str, message: str, *, fix: str | None = None, where: Source | None = None
    ) -> None:
        super().__init__(f"{where}: {message}" if where else message)
        self.failure = Failure(
            kind=kind, message=message, fix=fix, where=where, exit_code=self.exit_code
        )


class UsageError(ModelbindError):
    exit_code = Exit.USAGE


class PlanError(ModelbindError):
    exit_code = Exit.BAD_DATA


class UnavailableError(ModelbindError):
    exit_code = Exit.UNAVAILABLE


class TryLaterError(ModelbindError):
    exit_code = Exit.TRY_LATER


class DeniedError(ModelbindError):
    exit_code = Exit.DENIED


class ConfigError(ModelbindError):
    exit_code = Exit.BAD_CONFIG
