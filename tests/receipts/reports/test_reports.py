import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from receipts.gate.verify import Gate
from receipts.records import Source
from receipts.reports import github, html, junit, markdown, phrases, summary, text
from receipts.reports.model import ReportData, total_cost, verdict_document
from receipts.reports.prometheus import Metrics
from receipts.schema import ChildEvidence, Cost
from receipts.storage.store import damaged
from tests.receipts.samples import call, failed, in_phase, phase_run, receipt

PROJECT = Path("/repo")
ENTRIES = [*phase_run(), receipt(900, None, "claude", agent="reviewer"), damaged("cut", "bad.json")]
FORMATS = {
    "text": summary.render,
    "json": lambda report: verdict_document(report.verdict),
    "markdown": markdown.render,
    "github": lambda report: github.publish(report, PROJECT, {}),
    "junit": junit.render,
    "html": lambda report: html.render(report).partition("</head>")[2],
}

attacks = st.sampled_from(
    [
        *(
            "\n::error::x",
            "\r::stop-commands::x",
            " ##[error]x",
            "%0A",
            "\x1b[2J",
            "\x00",
            "\u202e",
        ),
        *("<script>", "</td>", '" onclick="x', "]]>", "&amp;", "|", "`", "``", "**x**", "\\"),
        *("[a](http://x.example)", "![a](b)", "@someone", "\n# x", 'modelbind-receipt "', " " * 70),
        *("x" * 70, " ::error::x"),
    ]
)
hostile = st.lists(attacks, min_size=1, max_size=5).map("".join)


def report(*entries, **gate):
    return ReportData.of(entries, Gate(**gate))


def poisoned(poison):
    """A report in which every text from outside is `poison`."""
    phase = in_phase(poison, plans=[poison], phase=poison, directory=poison)
    bound = f"{poison}/gpt-5.5"
    calls = [
        call(bound, f"{poison}/gpt-5.4-mini", host=poison, named_by=poison),
        call(bound, f"{poison}/house"),
        call(f"{poison}/helper", kind="side", purpose=f"{poison}/role"),
    ]
    run = receipt(0, bound, calls=calls, agent=poison, notes=[poison], phase=phase)
    run.binding.where = Source(file=poison, key=poison)
    other = receipt(1, agent=poison, **failed(poison, poison, poison))
    return report(run, other, damaged(poison, poison))


def tags(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, [*dict(attributes)]))
    parser.feed(page)
    return [tag for tag in found if tag[0] != "code"]


@pytest.mark.parametrize("name", FORMATS)
def test_report(name, snapshot):
    assert FORMATS[name](report(*ENTRIES)) == snapshot


def test_show_and_list_fit_80_columns(snapshot):
    long_name = receipt(950, "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude")
    receipts = [*ENTRIES[:-1], long_name]
    page = "\n\n".join([text.listing(receipts), *map(text.show, receipts[-3:])])
    assert max(map(len, page.splitlines())) <= 80
    assert page == snapshot


def test_an_unpinned_run_is_never_shown_as_proven():
    unpinned = receipt(model=None, calls=[call("gpt-5.5")])
    assert (phrases.model(unpinned), phrases.proof(unpinned)) == ("(unpinned)", "none")
    assert "no model was pinned" in text.show(unpinned)
    assert '<i class="proven"' not in html.render(report(unpinned))


@settings(max_examples=25)
@given(hostile)
@pytest.mark.slow
def test_outside_text_stays_text(poison):
    made, clean = poisoned(poison), poisoned("x")
    pages = {name: render(made) for name, render in FORMATS.items() if name != "json"}
    pages["show"], pages["list"] = text.show(made.receipts[1]), text.listing(made.receipts)
    for name, page in pages.items():
        assert not re.search(r'[\x00-\x09\x0b-\x1f\u202e]|##\[|modelbind-receipt "', page)
        commands = re.findall(r"(?m)^\s*::", page)
        assert len(commands) == (3 if name == "github" else 0)
    assert tags(pages["html"]) == tags(FORMATS["html"](clean))
    assert len(list(ElementTree.fromstring(pages["junit"]).iter("testcase"))) == 3
    if poison.strip():
        to_html = MarkdownIt().enable(["table", "strikethrough"]).render
        assert tags(to_html(pages["markdown"])) == tags(to_html(markdown.render(clean)))


def test_the_page_fetches_nothing():
    assert not re.search(
        r'src=|<link|<script|url\(|@import|href="[^#]', html.render(report(*ENTRIES))
    )


def test_junit_classes_each_ending():
    root = ElementTree.fromstring(junit.render(report(*ENTRIES, receipt(990, **failed()))))
    results = {case.get("name").split()[0]: case[0].tag for case in root.iter("testcase")}
    assert [results[name] for name in ("03-02", "03-04", "03-05", "gsd-executor")] == [
        *("system-out", "failure", "skipped", "error")
    ]


@pytest.mark.parametrize("entries", [[], [receipt(phase=in_phase("03-01"))]])
def test_junit_is_never_green_when_receipts_are_missing(entries):
    assert ElementTree.fromstring(junit.render(report(*entries))).get("failures") == "1"


def test_annotations_point_at_the_binding_or_the_plan_from_the_repositorys_root():
    made = report(*phase_run()[1:2], phase_run()[4])
    lines = list(github.annotations(made, PROJECT / "app", PROJECT))
    assert re.findall(r"file=(.*?),line=(\d+)", "\n".join(lines)) == [
        ("app/.planning/phases/03-checkout/03-02-PLAN.md", "1"),
        ("app/modelbind.toml", "4"),
    ]


def test_github_output_keeps_within_its_limits(tmp_path):
    made = report(*(receipt(n, **failed("é" * 300)) for n in range(30)))
    (file := tmp_path / "summary.md").write_text("x" * (github.MAX_SUMMARY_BYTES - 5000))
    log = github.publish(made, PROJECT, {"GITHUB_STEP_SUMMARY": str(file)})
    assert log.count("::error") == 10
    assert "21 more problems" in log
    assert file.stat().st_size <= github.MAX_SUMMARY_BYTES
    assert re.search("0 of 30 passed.*Cut to fit", file.read_text()[-5000:], re.DOTALL)


@pytest.mark.parametrize(
    ("costs", "total"),
    [
        ([Cost(usd=1), Cost(usd=2)], "$3.00"),
        ([Cost(usd=1), Cost(usd=None)], "at least $1.00"),
        ([Cost(usd=1), None], "at least $1.00"),
        ([Cost(usd=1, notional=True)], "$1.00 (notional)"),
        ([Cost(usd=None)], "unknown"),
    ],
)
def test_a_total_says_what_it_leaves_out(costs, total):
    assert total_cost(receipt(cost=cost) for cost in costs) == total


def test_a_child_on_another_model_names_the_one_that_was_asked_for():
    probe = receipt(binding=None, route=None)
    probe.layers.child.evidence = ChildEvidence(requested_model="asked", observed_model="parent")
    assert "asked was bound, but the child shows parent" in text.show(probe)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_says_what_a_pass_lacks(name):
    lacks = {"gate": "untested", "unkept": ["cart.py did not change"], "edited_later": ["pay.py"]}
    lacks["unkept"].append("\n::error::<script>")
    data = report(receipt(phase=in_phase("03-01", plans=["03-01"], **lacks)))
    page = str(FORMATS[name](data))
    assert data.verdict.passed and not re.search(r"(?m)^\s*::error", page)
    assert name not in ("html", "junit", "markdown") or "<script>" not in page
    shown = " ".join(page.split())
    assert all(text in shown for text in ("merged untested", "cart.py did not change", "pay.py"))


def test_a_phase_runs_own_receipt_is_not_counted_as_a_run():
    own = receipt(0, agent="execute-phase", phase=in_phase(None, whole_run=True), **failed())
    entries = [own, receipt(1, phase=in_phase("03-01", gate="untested"))]
    assert "\n1 run, " in summary.render(report(*entries))
    metrics = Metrics(entries).text()
    assert "execute-phase" not in metrics and 'merged_plans{gate="untested"} 1' in metrics
