"""The matrix may claim only what a test in this suite shows."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LINES = (ROOT / "docs/compatibility.md").read_text().splitlines()
ROWS = [[cell.strip() for cell in line.split("|")[1:-1]] for line in LINES if line[:2] == "| "][1:]


@pytest.mark.parametrize(("surface", "status", "test", "gaps"), ROWS, ids=[row[0] for row in ROWS])
def test_each_row_names_a_test_that_always_runs(surface, status, test, gaps):
    assert status in ("supported", "partial", "unavailable", "stand-in only", "out of scope")
    assert gaps or status == "supported"
    if status != "out of scope":
        file, name = test.strip("`").split("::")
        functions = {
            getattr(it, "name", ""): it for it in ast.parse((ROOT / file).read_text()).body
        }
        marks = " ".join(map(ast.unparse, functions[name].decorator_list))
        assert "skip" not in marks
        assert "xfail" not in marks
