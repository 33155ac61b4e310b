"""Read and edit the tables and checkboxes of GSD's files, a line at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence

Row = dict[str, str]
"""A table's cells, by the lower-case name of their column."""


def rows(lines: Sequence[str]) -> Iterator[tuple[int, Row]]:
    """Each row of each table, with the index of its line."""
    header: list[str] = []
    for at, line in enumerate(lines):
        cells = [cell.strip() for cell in _cells(line)]
        if not line.lstrip().startswith("|"):
            header = []
        elif not header:
            header = [cell.strip("*").lower() for cell in cells]
        elif len(cells) == len(header):
            yield at, dict(zip(header[1:], cells[1:], strict=True))


def with_cells(line: str, row: Row, changes: Mapping[str, str]) -> str:
    """The row's line with other values in those of the columns that it has."""
    cells = _cells(line)
    if len(cells) == len(row) + 1:  # else two columns have one name
        for at, (column, old) in enumerate(row.items(), 1):
            if changes.get(column, old) != old:
                end = "\r" if cells[at].endswith("\r") else ""
                cells[at] = f" {changes[column]} {end}"
    return "|".join(cells)


def with_tick(line: str, ticked: bool) -> str:
    """The line with its first checkbox ticked, or not."""
    old, new = (r"\[ \]", "[x]") if ticked else (r"\[[xX]\]", "[ ]")
    return re.sub(rf"^([ \t]*[-*+] +){old}", rf"\1{new}", line)


def _cells(line: str) -> list[str]:
    return re.split(r"(?<!\\)\|", line)
