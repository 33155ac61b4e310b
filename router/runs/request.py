"""What a caller asks of one run, and what it gets back."""

from collections.abc import Callable
from pathlib import Path
from types import UnionType
from typing import Any, get_args

from attrs import Attribute, field, frozen
from attrs.validators import in_, optional

from receipts.records import Source
from receipts.schema import PhaseRecord, Receipt
from router.config.settings import Access, Proof


def of_type(expected: type | UnionType) -> Callable[[object, "Attribute[Any]", object], None]:
    """A validator like attrs' `instance_of`, but it raises ValueError, and no bool is a number."""

    def check(_: object, option: "Attribute[Any]", value: object) -> None:
        is_stray_bool = isinstance(value, bool) and expected not in (bool, bool | None)
        if is_stray_bool or not isinstance(value, expected):
            name = getattr(expected, "__name__", expected)
            raise ValueError(f"{option.name!r} must be {name} (got {value!r})")

    return check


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
    access: Access | None = field(default=None, validator=optional(in_(get_args(Access))))
    proof: Proof | None = field(default=None, validator=optional(in_(get_args(Proof))))
    rehearse: bool = field(default=False, validator=of_type(bool))
    sandbox: bool = field(default=False, validator=of_type(bool))
    timeout: float | None = field(default=None, validator=of_type(int | float | None))
    idle_timeout: float | None = field(default=None, validator=of_type(int | float | None))
    transcript: str | Path | None = field(default=None, validator=of_type(str | Path | None))
    phase: PhaseRecord | None = None
    """For a task of the engine's, what its receipt says of the task and of the whole."""
    judged_later: bool = False
    """The caller will judge the work, so after a clean finish the outcome stays `running`."""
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
