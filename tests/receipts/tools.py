"""The formats' own checkers, which CI must have."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def checker(name):
    found = shutil.which(name) or shutil.which(name, path=ROOT / ".tools" / name / "bin")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found
