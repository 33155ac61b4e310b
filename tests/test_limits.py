"""Input past a stated limit is refused, in a process that could not have held it."""

import os
import subprocess
import sys

import pytest

from tests.conftest import MODELBIND

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS"),
]

PLAN = ".planning/phases/03-a/03-01-PLAN.md"
DEEP = "[" * 400_000


def capped(stage, line):
    """Runs modelbind within 400 MB of address space."""
    argv = ["sh", "-c", f'ulimit -v 400000 && exec "$0" {line}', MODELBIND]
    done = subprocess.run(
        argv, cwd=stage.project, env=stage.environ, capture_output=True, text=True, timeout=120
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("file", "line", "code", "limit"),
    [
        ("modelbind.toml", "resolve", 78, "1 MB"),
        (".planning/config.json", "resolve", 78, "1 MB"),
        ("saved.json", "resolve --check saved.json", 78, "1 MB"),
        (PLAN, "execute-phase 3 --dry-run", 65, "4 MB"),
        ("prompt", "run executor --prompt-file prompt --dry-run", 2, "8 MB"),
        ("receipt.json", "receipts verify receipt.json", 65, "16 MB"),
        ("payload", "guard --lane claude < payload", 0, "its payload is over 16 MB"),
    ],
)
def test_a_file_of_8_gb_is_refused(stage, file, line, code, limit):
    os.truncate(stage.write(file, "x" * 1000), 8 << 30)
    status, said = capped(stage, line)
    assert status == code and limit in said, said


@pytest.mark.parametrize(
    ("file", "text", "line", "code", "why"),
    [
        ("modelbind.toml", f"a = {DEEP}", "resolve", 78, "32 deep"),
        (".planning/config.json", DEEP, "resolve", 78, "32 deep"),
        (PLAN, f"---\ndepends_on: {DEEP}\n---\n", "execute-phase 3 --dry-run", 65, "20 levels"),
        ("receipt.json", DEEP, "receipts verify receipt.json", 65, "recursion limit"),
        ("payload", DEEP, "guard --lane claude < payload", 0, "nests too deep"),
    ],
    ids=["toml", "json", "plan", "receipt", "payload"],
)
def test_deep_nesting_is_refused(stage, file, text, line, code, why):
    stage.write(file, text)
    status, said = capped(stage, line)
    assert status == code and why in " ".join(said.split()), said


def test_a_log_may_be_larger_than_memory(stage):
    os.truncate(stage.write("job.log", "started\n"), 512 << 20)
    status, said = capped(stage, "receipts verify job.log")
    assert status == 76 and "holds no receipts" in said
