import subprocess

from prometheus_client.parser import text_string_to_metric_families

from receipts.reports.prometheus import GAUGES, Metrics
from receipts.schema import Cli, Cost, Guards
from receipts.storage.store import damaged
from tests.receipts.samples import START, call, failed, in_phase, receipt
from tests.receipts.tools import checker

ENTRIES = [
    receipt(9, cli=Cli(finished=True, usage_windows={"five_hour": 0.5})),
    receipt(
        0,
        phase=in_phase("03-01", gate="untested"),
        cli=Cli(finished=True, usage_windows={"five_hour": 0.9}),
    ),
    receipt(1, guards=Guards(enabled=["git"], tool_calls=7, denials={"git": 2}), **failed()),
    receipt(2, agent='a"b\\\n##[x]', model=None, cost=Cost(usd=None), outcome="running"),
    receipt(99, rehearsal=True),
    damaged("cut", "bad.json"),
]


def values(entries, name):
    families = text_string_to_metric_families(Metrics(entries).text())
    return [s.value for f in families for s in f.samples if s.name == f"modelbind_{name}"]


def test_promtool_accepts_every_metric():
    text = Metrics(ENTRIES).text()
    assert text.count("# TYPE") == len(GAUGES)
    result = subprocess.run(
        [checker("promtool"), "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_the_figures(snapshot):
    lines = Metrics(ENTRIES).text().splitlines()
    assert [line for line in lines if line[0] != "#" and "_metrics_" not in line] == snapshot


def test_the_last_report_wins_and_a_rehearsal_is_no_success():
    assert values(ENTRIES, "usage_window_ratio") == [0.5]
    assert values(ENTRIES, "last_success_timestamp_seconds") == [START.timestamp() + 9 + 42]


def test_a_contradicted_run_is_no_success():
    assert values([receipt(calls=[call("gpt-4o")])], "last_success_timestamp_seconds") == []


def test_absent_data_stays_absent():
    bare = [receipt(usage=None, cost=None)]
    for name in ("tokens", "cost_usd", "guard_denials", "last_failure_timestamp_seconds"):
        assert values(bare, name) == []
    assert values([], "runs") == values([], "unfinished_runs") == []
