"""The table of `lanes --parity`: which guard is proven on which lane."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from router.guards.policy import GUARDS
from router.lanes.registry import CLIS

RULE_FILE = "rule-file"
CONFINEMENT = "confinement"
COLUMNS = (RULE_FILE, CONFINEMENT, *GUARDS)
DEFERRED = ("gemini", "copilot", "cursor")

GAP = "GAP"
ASSERTED = "asserted-only"
BY_TEST = "tested:tests/doctor/test_guard_drill.py"
BY_DRILL = "tested:router/doctor/guard_drill.py"


@frozen(kw_only=True)
class ParityRow:
    """One lane's entry: for each guard, the evidence for it or the word for having none."""

    lane: str
    version: str | None = None
    cells: dict[str, str]
    notes: tuple[str, ...] = ()

    @property
    def tested_green(self) -> bool:
        return all(self.cells[guard].startswith("tested:") for guard in GUARDS)

    @property
    def title(self) -> str:
        return f"{self.lane} {self.version}" if self.version else self.lane


def tested(proven: Sequence[str], evidence: str) -> dict[str, str]:
    return {column: evidence if column in proven else GAP for column in COLUMNS}


def recorded(lane: str) -> ParityRow:
    """Return what the test suite proves. A user's own lane does not inherit its CLI's proof."""
    if lane in CLIS and (version := CLIS[lane].drilled_version):
        return ParityRow(lane=lane, version=version, cells=tested(COLUMNS, BY_TEST))
    return ParityRow(lane=lane, cells=dict.fromkeys(COLUMNS, ASSERTED))


def with_deferred(rows: Sequence[ParityRow]) -> list[ParityRow]:
    names = [name for name in DEFERRED if name not in {row.lane for row in rows}]
    return [
        *rows,
        *(ParityRow(lane=name, cells=dict.fromkeys(COLUMNS, "deferred")) for name in names),
    ]


def as_markdown(rows: Sequence[ParityRow]) -> str:
    lines = [
        ["", *(row.title.replace("|", "\\|") for row in rows)],
        ["---"] * (len(rows) + 1),
        *([column, *(f"`{row.cells[column]}`" for row in rows)] for column in COLUMNS),
        ["tested-green", *("yes" if row.tested_green else "no" for row in rows)],
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_text(rows: Sequence[ParityRow]) -> str:
    return "\n\n".join("\n".join(_lines(row)) for row in rows)


def _lines(row: ParityRow) -> Iterator[str]:
    if len(words := set(row.cells.values())) == 1 and not row.tested_green:
        yield f"{row.title}: {words.pop()}"
    else:
        yield f"{row.title}: {'' if row.tested_green else 'not '}tested-green"
        yield from (f"  {column:<28} {cell}" for column, cell in row.cells.items())
    yield from (f"  note: {note}" for note in row.notes)
