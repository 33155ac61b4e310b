"""The refusals that modelbind raises, and the failures of a run, worded alike on every lane."""

from datetime import datetime

from receipts.errors import BadDataError, Exit, FailureKind, ModelbindError
from receipts.records import Failure

__all__ = ["BadDataError", "Exit", "FailureKind", "ModelbindError"]


class UsageError(ModelbindError):
    exit_code = Exit.USAGE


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
KINDS: dict[FailureKind, tuple[str, Exit, str | None]] = {
    FailureKind.AUTH: ("the credential was rejected", Exit.DENIED, None),
    FailureKind.BILLING: (
        "the account cannot pay for this run",
        Exit.DENIED,
        "check its plan or credit",
    ),
    FailureKind.RATE_LIMIT: (
        "the provider's rate limit was hit",
        Exit.TRY_LATER,
        "run it again later",
    ),
    FailureKind.UNKNOWN_MODEL: (
        "the provider does not know this model",
        Exit.FAILED,
        "check its spelling, and that the account may use it",
    ),
    FailureKind.NETWORK: (
        "the provider could not be reached",
        Exit.FAILED,
        "check the network, proxy and base URL; `modelbind doctor` shows where they are set",
    ),
    FailureKind.PROVIDER_ERROR: ("the provider gave an error", Exit.FAILED, None),
    FailureKind.DENIED_TOOLS: (
        "the agent stopped after a tool call was denied",
        Exit.FAILED,
        "reword the task, or widen `access`, `writable`, the guards or the CLI's own permissions",
    ),
    FailureKind.EMPTY_ANSWER: ("the model's answer was empty", Exit.FAILED, None),
    FailureKind.CUT_ANSWER: ("the answer was cut short", Exit.FAILED, None),
    FailureKind.LIMIT_REACHED: (
        "the agent ran into a limit of the CLI's",
        Exit.FAILED,
        "split the task",
    ),
    FailureKind.CLI_ERROR: (
        "the CLI failed",
        Exit.FAILED,
        "run it with --transcript FILE to see its output",
    ),
    FailureKind.SYSTEM: ("the run could not be carried out", Exit.FAILED, None),
    FailureKind.TIMEOUT: ("the run took too long", Exit.FAILED, "raise --timeout"),
    FailureKind.IDLE: ("the CLI went silent", Exit.FAILED, "raise --idle-timeout"),
    FailureKind.INTERRUPTED: ("the run was interrupted", Exit.INTERRUPTED, None),
    FailureKind.WRONG_MODEL: (
        "wrong model",
        Exit.WRONG_MODEL,
        "look for the cause with `modelbind doctor`; if both names mean one model, "
        "list them under `equivalent_models` in your own config",
    ),
}


def failure(kind: FailureKind, detail: str = "", *, retry_at: datetime | None = None) -> Failure:
    """The failure of a run that started, in the usual words for its kind."""
    summary, exit_code, fix = KINDS[kind]
    # Cut between words: half a secret would no longer be recognised, and redacted.
    words = detail[:MESSAGE_LIMIT].split()
    detail = " ".join([*words[:-1], "..."] if len(detail) > MESSAGE_LIMIT else words)
    message = f"{summary}: {detail}" if detail else summary
    return Failure(kind=kind, message=message, exit_code=exit_code, fix=fix, retry_at=retry_at)


def system_failure(error: OSError, fix: str | None = None) -> Failure:
    """The failure for an error of the operating system, such as a full disk."""
    return Failure(kind=FailureKind.SYSTEM, message=str(error), fix=fix, exit_code=Exit.FAILED)


def kind_of_status(status: int | None) -> FailureKind:
    """The kind of failure that an HTTP status means; None is no response at all."""
    known = {
        401: FailureKind.AUTH,
        402: FailureKind.BILLING,
        403: FailureKind.AUTH,
        404: FailureKind.UNKNOWN_MODEL,
        429: FailureKind.RATE_LIMIT,
    }
    return FailureKind.NETWORK if status is None else known.get(status, FailureKind.PROVIDER_ERROR)


def unfinished(exit_code: int, last_words: str) -> Failure:
    """The failure of a CLI that ended without a clean final event, or with a bad exit code."""
    how = f"it exited {exit_code}" if exit_code else "it exited 0 without a final event"
    return failure(FailureKind.CLI_ERROR, f"{how}; {last_words}" if last_words else how)
