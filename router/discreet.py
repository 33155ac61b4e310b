"""Values that hold credentials, which a log line or a debugger must not show."""

from typing import ClassVar

from msgspec import Struct
from msgspec.structs import asdict


class Discreet(Struct, frozen=True):
    HIDDEN: ClassVar[tuple[str, ...]] = ("environ",)
    """The fields that `repr` leaves out, beside the private ones."""

    def __rich_repr__(self) -> list[tuple[str, object]]:
        fields = asdict(self).items()
        return [
            (name, value) for name, value in fields if name not in self.HIDDEN and name[0] != "_"
        ]

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self.__rich_repr__())
        return f"{type(self).__name__}({shown})"
