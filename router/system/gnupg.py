"""Let git sign with GnuPG although GnuPG's folder, which holds the keys, is read-only."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from receipts.storage.store import write_atomically
from router.errors import ModelbindError
from router.system.files import short_hash
from router.system.git import git

_SECONDS = 10


def signs_commits(project: Path, environ: Mapping[str, str]) -> bool:
    if not Path(environ.get("GNUPGHOME") or f"{environ.get('HOME')}/.gnupg").is_dir():
        return False
    try:
        return git(project, "config", "--bool", "commit.gpgSign", environ=environ) == "true"
    except ModelbindError:
        return False


def start_agent(environ: Mapping[str, str]) -> None:
    """It could not make its socket later. Listing keys starts the key box daemon too, if any."""
    with suppress(OSError, subprocess.TimeoutExpired):
        listing = ("gpg", "--batch", "--list-secret-keys")
        subprocess.run(listing, env=environ, capture_output=True, timeout=_SECONDS)


def without_locks(folder: Path, project: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """The variable that has git run GnuPG without lock files.

    GnuPG skips them by itself on a read-only file system, but not where permission is denied.
    """
    program = git(project, "config", "--default", "gpg", "gpg.program", environ=environ)
    wrapper = folder / f"gpg-{short_hash(program)}"
    if Path(program).parent == folder:  # a nested run
        return {}
    script = f'#!/bin/sh\nexec {shlex.quote(program)} --lock-never "$@"\n'
    if not os.access(wrapper, os.X_OK):
        try:
            write_atomically(wrapper, script)
            wrapper.chmod(0o700)
        except OSError:  # a nested run, whose parent had no need of it
            return {}
    setting = "'" + f"gpg.program={wrapper}".replace("'", "'\\''") + "'"
    return {
        "GIT_CONFIG_PARAMETERS": f"{environ.get('GIT_CONFIG_PARAMETERS', '')} {setting}".strip()
    }
