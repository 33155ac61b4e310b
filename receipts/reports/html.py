"""The HTML report: one self-contained page, with no script and nothing fetched."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from attrs import frozen

from receipts.proof import differs
from receipts.redaction.terminal import inert, one_line
from receipts.reports import model, phrases
from receipts.reports.model import ReportData
from receipts.reports.text import facts
from receipts.schema import Receipt
from receipts.storage.liveness import state
from receipts.storage.store import short_id


@frozen
class Bar:
    """One attempt on a timeline. `left` and `width` are in percent of the phase run."""

    receipt: Receipt
    left: float
    width: float


@frozen
class Timeline:
    phase: str
    run_id: str
    seconds: float
    rows: dict[str, list[Bar]]
    """The attempts at each plan; none for one that was expected and never started."""


def render(report: ReportData) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    pages = Environment(
        loader=PackageLoader("receipts.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else one_line(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals.update(
        phrases=phrases,
        model=model,
        facts=facts,
        state=state,
        short_id=short_id,
        differs=differs,
    )
    checks = model.table_checks(report.verdict)
    results = {id(check.receipt): "pass" if check.passed else "fail" for check in checks}
    page = pages.get_template("report.html").render(
        verdict=report.verdict,
        receipts=report.runs,
        checks=checks,
        earlier=[receipt for receipt in report.runs if id(receipt) not in results],
        result=lambda receipt: results.get(id(receipt), "earlier"),
        timelines=list(_timelines(report.runs)),
        proofs=Counter(map(phrases.proof, report.runs)),
    )
    return inert(page)


def _timelines(receipts: list[Receipt]) -> Iterator[Timeline]:
    runs: dict[tuple[str, str], list[Receipt]] = defaultdict(list)
    for receipt in receipts:
        if receipt.phase:
            runs[receipt.phase.run_id, receipt.phase.directory].append(receipt)
    for (run_id, directory), members in sorted(runs.items(), reverse=True):
        began = min(receipt.started_at for receipt in members)
        spans = [((r.started_at - began).total_seconds(), r.duration_s or 0) for r in members]
        total = max(start + length for start, length in spans)
        scale = 100 / (total or 1)
        expected = members[0].phase.expected if members[0].phase else []
        rows: dict[str, list[Bar]] = {plan: [] for plan in expected}
        for receipt, (start, length) in zip(members, spans, strict=True):
            bar = Bar(receipt, round(start * scale, 2), round(length * scale, 2))
            rows.setdefault(phrases.work(receipt), []).append(bar)
        yield Timeline(directory.rpartition("/")[2], run_id, total, rows)
