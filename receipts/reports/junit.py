"""JUnit XML: a suite for each phase, and a case for each run or plan."""

from collections import Counter, defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from receipts.errors import Exit
from receipts.gate.verify import Check
from receipts.redaction.terminal import inert, one_line
from receipts.reports import phrases
from receipts.reports.model import ReportData, title
from receipts.reports.text import field, show
from receipts.storage.store import short_id


def render(report: ReportData) -> str:
    suites: dict[str, list[Check]] = defaultdict(list)
    for check in report.verdict.checks:
        suites[check.phase.directory if check.phase else "runs"].append(check)
    for failure in report.verdict.unreadable:
        suites["unreadable"].append(Check(str(failure.where), None, [failure]))

    root = Element("testsuites", name="modelbind")
    for name, checks in suites.items():
        suite = SubElement(root, "testsuite", name=one_line(name))
        something_broke = any(check.receipt and not check.passed for check in checks)
        names: Counter[str] = Counter()
        for check in checks:
            case = _case(suite, check, something_broke)
            names[case.attrib["name"]] += 1
            if (copy := names[case.attrib["name"]]) > 1:  # GitLab drops a second case of one name
                case.attrib["name"] += f" ({copy})"
        _count(suite)
    _count(root)
    indent(root)
    return inert(f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}')


def _case(suite: Element, check: Check, something_broke: bool) -> Element:
    receipt = check.receipt
    name = f"{check.name} {short_id(receipt.id)}" if receipt and not check.phase else check.name
    seconds = (receipt.duration_s or 0) if receipt else 0
    case = SubElement(
        suite,
        "testcase",
        name=one_line(name),
        classname=suite.attrib["name"],
        time=f"{seconds:.3f}",
    )
    if check.faults:
        first = check.faults[0]
        message = one_line(f"{title(check)}: {first.message}")
        result = SubElement(case, _result(check, something_broke), message=message)
        if result.tag != "skipped":
            result.set("type", one_line(first.kind))
            result.text = "\n".join(
                one_line(line) for fault in check.faults for line in phrases.problem_and_fix(fault)
            )
    if receipt:
        notes = (field("note", text) for text in check.caveats.values())
        SubElement(case, "system-out").text = "\n".join([*notes, show(receipt)])
    return case


def _result(check: Check, something_broke: bool) -> str:
    if not check.receipt:
        # A plan that never started is skipped only where another case already fails the suite.
        return "skipped" if check.phase and something_broke else "failure"
    crashed = check.receipt.outcome != "succeeded" and check.faults[0].exit_code != Exit.WRONG_MODEL
    return "error" if crashed else "failure"


def _count(group: Element) -> None:
    cases = list(group.iter("testcase"))
    group.set("tests", str(len(cases)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        group.set(total, str(len(list(group.iter(tag)))))
    group.set("time", f"{sum(float(case.attrib['time']) for case in cases):.3f}")
