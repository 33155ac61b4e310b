"""Prometheus text for the textfile collector.

All are gauges, since pruning makes totals fall. What no receipt records is left out, not zero.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from receipts.records import Failure
from receipts.redaction.terminal import one_line
from receipts.reports import phrases
from receipts.schema import Receipt
from receipts.storage.liveness import ended, state
from receipts.storage.store import ReceiptOrError

_RUN = ("agent", "lane", "model")
GAUGES: dict[str, tuple[str, tuple[str, ...]]] = {
    "runs": ("Runs, by state and by how far the model is proven.", (*_RUN, "state", "proof")),
    "unfinished_runs": ("Runs that are running, stalled or abandoned now.", ("state",)),
    "merged_plans": ("Plans merged, by whether tests judged them.", ("gate",)),
    "last_success_timestamp_seconds": ("When a run last succeeded.", ("agent", "lane")),
    "last_failure_timestamp_seconds": ("When a run last ended otherwise.", ("agent", "lane")),
    "run_duration_seconds": ("Time spent in finished runs.", _RUN),
    "tokens": ("Tokens used; input includes the cached kinds.", (*_RUN, "kind")),
    "cost_usd": ("Estimated cost of the runs whose price is known.", (*_RUN, "notional")),
    "unpriced_runs": ("Runs whose cost is unknown.", _RUN),
    "guarded_tool_calls": ("Tool calls that the guards judged.", ("lane",)),
    "guard_denials": ("Tool calls that a guard denied.", ("lane", "guard")),
    "usage_window_ratio": ("Share of a usage window spent, as last reported.", ("lane", "window")),
    "receipts_read": ("Receipts read.", ()),
    "receipts_unreadable": ("Files that could not be read as receipts.", ()),
    "metrics_timestamp_seconds": ("When these metrics were taken.", ()),
}
_UNFINISHED = ("running", "stalled", "abandoned")

Labels = tuple[str, ...]


class Metrics(Collector):
    """The value of each gauge, added up over the receipts."""

    def __init__(self, entries: Iterable[ReceiptOrError]) -> None:
        self.values: dict[str, dict[Labels, float]] = {name: defaultdict(float) for name in GAUGES}
        self.values["receipts_read"][()] = self.values["receipts_unreadable"][()] = 0
        self.values["metrics_timestamp_seconds"][()] = time.time()
        self._taken_at: dict[tuple[str, Labels], float] = {}
        self.problems: list[Failure] = []
        for entry in entries:
            if isinstance(entry, Receipt):
                self._add(entry)
            else:
                self.problems.append(entry.failure)
                self.values["receipts_unreadable"][()] += 1

    def text(self) -> str:
        return generate_latest(self).decode()

    def samples(self) -> list[dict[str, object]]:
        return [
            {"name": sample.name, "labels": sample.labels, "value": sample.value}
            for family in self.collect()
            for sample in family.samples
        ]

    def _add(self, receipt: Receipt) -> None:
        values, now = self.values, state(receipt)
        values["receipts_read"][()] += 1
        if receipt.rehearsal or now == "previewed":
            return
        if (phase := receipt.phase) and phase.gate and now == "succeeded":
            values["merged_plans"][phase.gate,] += 1
        if not phrases.is_agents(receipt):
            return
        agent, route = receipt.agent, receipt.route
        lane, model = (route.lane, route.cli_model or "") if route else ("", "")
        run = agent, lane, model
        end, proof = ended(receipt), phrases.proof(receipt)
        values["runs"][*run, now, proof] += 1
        for unfinished in _UNFINISHED:
            values["unfinished_runs"][unfinished,] += now == unfinished
        if now not in _UNFINISHED:
            ending = "success" if now == "succeeded" and proof != "contradicted" else "failure"
            self._keep_last(f"last_{ending}_timestamp_seconds", (agent, lane), end, end)
        for window, share in receipt.cli.usage_windows.items():
            self._keep_last("usage_window_ratio", (lane, window), share, end)
        self._add_spending(receipt, run)
        if receipt.guards and receipt.guards.enabled:
            values["guarded_tool_calls"][lane,] += receipt.guards.tool_calls
            for guard, denials in receipt.guards.denials.items():
                values["guard_denials"][lane, guard] += denials

    def _add_spending(self, receipt: Receipt, run: Labels) -> None:
        if receipt.duration_s is not None:
            self.values["run_duration_seconds"][run] += receipt.duration_s
        for name, tokens in receipt.usage or ():
            self.values["tokens"][*run, name.removesuffix("_tokens")] += tokens
        if (cost := receipt.cost) and cost.usd is not None:
            self.values["cost_usd"][*run, str(cost.notional).lower()] += cost.usd
        elif cost:
            self.values["unpriced_runs"][run] += 1

    def _keep_last(self, name: str, labels: Labels, value: float, at: float) -> None:
        if at >= self._taken_at.get((name, labels), at):
            self._taken_at[name, labels] = at
            self.values[name][labels] = value

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, (description, labels) in GAUGES.items():
            family = GaugeMetricFamily(f"modelbind_{name}", description, labels=labels)
            for label_values, value in sorted(self.values[name].items()):
                family.add_metric([one_line(label) for label in label_values], value)
            if family.samples:
                yield family
