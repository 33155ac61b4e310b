"""A note of what `skills` wrote into a folder, so that it changes and removes nothing else."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from receipts.storage.store import write_atomically

NAME = ".modelbind-skills.json"


class Manifest(BaseModel):
    made_folders: int = 0
    """How many folders, from this one upwards, did not exist before."""
    checksums: dict[str, str] = {}
    program: str | None = None
    registered: list[str] = []
    """The folders that were added to the CLI's config file here."""
    splice: tuple[str, str] | None = None
    made_config: bool = False


def read_ledger(folder: Path) -> Manifest:
    """A lost or damaged ledger only makes every file the user's."""
    with suppress(OSError, ValidationError):
        return Manifest.model_validate_json((folder / NAME).read_bytes())
    absent = [path for path in (folder, *folder.parents) if not path.exists()]
    return Manifest(made_folders=len(absent))


def write_ledger(folder: Path, ledger: Manifest) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / NAME, ledger.model_dump_json(indent=2, exclude_defaults=True) + "\n")


def close_ledger(folder: Path, ledger: Manifest) -> None:
    """Remove it, and the folders that were made for it if they are now empty."""
    (folder / NAME).unlink(missing_ok=True)
    with suppress(OSError):
        for path in (folder, *folder.parents)[: ledger.made_folders]:
            path.rmdir()
