"""attrs validators for the public API's options, so that a mistyped value is never ignored."""

from collections.abc import Callable
from types import UnionType
from typing import Any

from attrs import Attribute


def of_type(expected: type | UnionType) -> Callable[[object, "Attribute[Any]", object], None]:
    """Like attrs' `instance_of`, but it raises ValueError, and takes no bool for a number."""

    def check(_: object, option: "Attribute[Any]", value: object) -> None:
        is_stray_bool = isinstance(value, bool) and expected not in (bool, bool | None)
        if is_stray_bool or not isinstance(value, expected):
            name = getattr(expected, "__name__", expected)
            raise ValueError(f"{option.name!r} must be {name} (got {value!r})")

    return check
