"""Refusals. Each says what is wrong, where, and the fix; its type decides the exit code."""

from datetime import datetime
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


MESSAGE_LIMIT = 500

# kind: (what happened, exit code, the fix)
KINDS: dict[str, tuple[str, Exit, str | None]] = {
    "auth": ("the credential was rejected", Exit.DENIED, None),
    "billing": ("the account cannot pay for this run", Exit.DENIED, "check its plan or credit"),
    "rate-limit": ("the provider's rate limit was hit", Exit.TRY_LATER, "run it again later"),
    "unknown-model": (
        "the provider does not know this model",
        Exit.FAILED,
        "check its spelling, and that the account may use it",
    ),
    "network": (
        "the provider could not be reached",
        Exit.FAILED,
        "check the network, proxy and base URL; `modelbind doctor` shows where they are set",
    ),
    "provider-error": ("the provider gave an error", Exit.FAILED, None),
    "denied-tools": (
        "the agent stopped after a tool call was denied",
        Exit.FAILED,
        "reword the task, or widen `access`, the guards or the CLI's own permissions",
    ),
    "empty-answer": ("the model's answer was empty", Exit.FAILED, None),
    "cut-answer": ("the answer was cut short", Exit.FAILED, None),
    "limit-reached": ("the agent ran into a limit of the CLI's", Exit.FAILED, "split the task"),
    "cli-error": ("the CLI failed", Exit.FAILED, "run it with --transcript FILE to see its output"),
    "system": ("the run could not be carried out", Exit.FAILED, None),
    "timeout": ("the run took too long", Exit.FAILED, "raise --timeout"),
    "idle": ("the CLI went silent", Exit.FAILED, "raise --idle-timeout"),
    "interrupted": ("the run was interrupted", Exit.INTERRUPTED, None),
    "wrong-model": (
        "wrong model",
        Exit.WRONG_MODEL,
        "look for the cause with `modelbind doctor`; if both names mean one model, "
        "list them under `equivalent_models`",
    ),
}


def failure(kind: str, detail: str = "", *, retry_at: datetime | None = None) -> Failure:
    summary, exit_code, fix = KINDS[kind]
    # Cut between words: half a secret would no longer be recognised, and redacted.
    words = detail[:MESSAGE_LIMIT].split()
    detail = " ".join([*words[:-1], "..."] if len(detail) > MESSAGE_LIMIT else words)
    message = f"{summary}: {detail}" if detail else summary
    return Failure(kind=kind, message=message, exit_code=exit_code, fix=fix, retry_at=retry_at)


def kind_of_status(status: int | None) -> str:
    """The kind of failure that an HTTP status means; None is no response at all."""
    known = {401: "auth", 402: "billing", 403: "auth", 404: "unknown-model", 429: "rate-limit"}
    return "network" if status is None else known.get(status, "provider-error")


def unfinished(exit_code: int, last_words: str) -> Failure:
    """For a CLI that ended without a clean final event, or with one and a bad exit code."""
    how = f"it exited {exit_code}" if exit_code else "it exited 0 without a final event"
    return failure("cli-error", f"{how}; {last_words}" if last_words else how)
