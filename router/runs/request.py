"""What a caller asks of one run, and what it gets back."""

from collections.abc import Callable
from pathlib import Path
from types import UnionType
from typing import Any, get_args

from attrs import Attribute, field, frozen

from receipts.records import Source
from receipts.schema import PhaseRecord, Receipt
from router.config.settings import MAX_SECONDS, Access, Proof

Validator = Callable[[object, "Attribute[Any]", object], None]


def of_type(expected: type | UnionType) -> Validator:
    """Checks an option's type. Unlike `isinstance`, it does not take a bool for a number."""
    takes_bool = expected in (bool, bool | None)
    return option_that(
        lambda value: isinstance(value, expected) and (takes_bool or not isinstance(value, bool)),
        str(getattr(expected, "__name__", expected)),
    )


def one_of(*choices: object) -> Validator:
    return option_that(choices.__contains__, f"one of {choices}")


def option_that(is_valid: Callable[[Any], bool], expected: str) -> Validator:
    """A validator that raises ValueError, so that a mistyped option is never taken for none."""

    def check(_: object, option: "Attribute[Any]", value: object) -> None:
        if not is_valid(value):
            raise ValueError(f"{option.name!r} must be {expected} (got {value!r})")

    return check


_SECONDS = [
    of_type(int | float | None),
    option_that(
        lambda value: value is None or 0 < value <= MAX_SECONDS, "above 0, and at most 30 days"
    ),
]


@frozen(kw_only=True)
class Request:
    """One run. A field left at None takes its value from the config."""

    agent: str = field(validator=of_type(str))
    prompt: str = field(validator=of_type(str))
    cwd: str | Path | None = field(default=None, validator=of_type(str | Path | None))
    model: str | None = field(default=None, validator=of_type(str | None))
    model_source: Source | None = None
    """Where `model` was set, if not by a flag."""
    parent_model: str | None = field(default=None, validator=of_type(str | None))
    lane: str | None = field(default=None, validator=of_type(str | None))
    attempt: int = field(default=0, validator=of_type(int))
    effort: str | None = field(default=None, validator=of_type(str | None))
    access: Access | None = field(default=None, validator=one_of(*get_args(Access), None))
    proof: Proof | None = field(default=None, validator=one_of(*get_args(Proof), None))
    rehearse: bool = field(default=False, validator=of_type(bool))
    sandbox: bool = field(default=False, validator=of_type(bool))
    timeout: float | None = field(default=None, validator=_SECONDS)
    idle_timeout: float | None = field(default=None, validator=_SECONDS)
    transcript: str | Path | None = field(default=None, validator=of_type(str | Path | None))
    phase: PhaseRecord | None = None
    """The receipt's `phase` record, if the run is an attempt at one of the engine's tasks."""
    files: tuple[str, ...] = ()
    """The files, folders and `*` patterns that its task lists, relative to `cwd`."""
    reviewed_later: bool = False
    """The caller will review the work, so after a clean finish the outcome stays `running`."""
    waits_for_lane: bool = False
    """Wait for a place on a lane that is at its cap, where other runs are refused."""


@frozen
class Run:
    """A run that has ended. Any refusal or failure is in `receipt.failure`."""

    receipt: Receipt
    answer: str = ""

    @property
    def exit_code(self) -> int:
        return self.receipt.failure.exit_code if self.receipt.failure else 0
