"""Settings of a CLI's own that could swap the model or the billing."""

from pathlib import Path
from typing import Literal

from attrs import frozen

from receipts.schema import Source
from router.documents import Document, find

Handling = Literal["pinned", "caught", "refused", "wire-only", "unpinned", "billing"]
HazardTable = dict[str, tuple[str, Handling]]
"""By dotted key: what the setting does, and what modelbind does about it."""


@frozen
class Hazard:
    where: Source
    effect: str
    handling: Handling


def hazards_in(
    known: HazardTable, document: Document, file: Path | None = None, *, label: str = ""
) -> list[Hazard]:
    """Names the keys that are set, and never their values."""
    return [
        Hazard(Source(file=str(file) if file else None, key=label + key), effect, handling)
        for key, (effect, handling) in known.items()
        if find(document, object, *key.split("."))
    ]
