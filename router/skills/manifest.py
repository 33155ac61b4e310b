"""The record of what `skills` wrote into a folder, so that it changes nothing else there."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from receipts.storage.store import write_atomically
from router.skills.yaml_list import Splice

NAME = ".modelbind-skills.json"


class Manifest(BaseModel):
    made_folders: int = 0
    """How many folders, from this one upwards, did not exist before."""
    checksums: dict[str, str] = {}
    """Of each skill as it was written."""
    program: str | None = None
    """How the skills call modelbind."""
    registered: list[str] = []
    """The folders that were added to the CLI's config file here."""
    splice: Splice | None = None
    """The old and new text of the edit that gave that file its list."""
    made_config: bool = False


def read_manifest(folder: Path) -> Manifest:
    """The folder's manifest. If it is missing or damaged, an empty one, which claims no file."""
    with suppress(OSError, ValidationError):
        return Manifest.model_validate_json((folder / NAME).read_bytes())
    absent = [path for path in (folder, *folder.parents) if not path.exists()]
    return Manifest(made_folders=len(absent))


def write_manifest(folder: Path, manifest: Manifest) -> None:
    document = manifest.model_dump_json(indent=2, exclude_defaults=True)
    write_atomically(folder / NAME, f"{document}\n")


def remove_manifest(folder: Path, manifest: Manifest) -> None:
    """Remove the manifest, and the folders that were made for it if they are now empty."""
    (folder / NAME).unlink(missing_ok=True)
    with suppress(OSError):
        for path in (folder, *folder.parents)[: manifest.made_folders]:
            path.rmdir()
