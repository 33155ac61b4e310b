import genai_prices
import pytest

from receipts.schema import Cli, ReportedModel, Usage
from router.runs.cost import estimate
from tests.receipts.samples import START, call, receipt

OPUS, HAIKU = "claude-opus-4-7", "claude-haiku-4-5"
USAGE = Usage(input_tokens=10_000, output_tokens=1_000, cache_read_tokens=8_000)


def listed(model):
    usage = genai_prices.Usage(**USAGE.model_dump())
    return float(genai_prices.calc_price(usage, model, genai_request_timestamp=START).total_price)


def test_each_call_is_priced_by_the_model_that_served_it():
    calls = [
        call(OPUS, usage=USAGE),
        call(OPUS, HAIKU, "subagent", usage=USAGE),
        call(OPUS, kind="other-program", usage=USAGE),
        call(OPUS, status=529),
    ]
    assert estimate(receipt(calls=calls)).usd == pytest.approx(listed(OPUS) + listed(HAIKU))
    assert calls[1].usd == pytest.approx(listed(HAIKU))


@pytest.mark.parametrize("unknown", [call("house-model", usage=USAGE), call(OPUS, readable=False)])
def test_one_unknown_price_or_count_makes_the_total_unknown(unknown):
    assert estimate(receipt(calls=[call(OPUS, usage=USAGE), unknown])).usd is None


@pytest.mark.parametrize(
    "spelling", [f"{OPUS}[1m]", "anthropic/claude-opus-4.7", f"us.anthropic.{OPUS}-v1:0"]
)
def test_without_the_tap_the_clis_total_is_priced_by_the_bound_model(spelling):
    assert estimate(receipt(model=spelling, usage=USAGE)).usd == pytest.approx(listed(OPUS))


@pytest.mark.parametrize("reported", [[], [HAIKU], [OPUS, HAIKU]])
def test_an_alias_has_a_price_once_the_cli_names_one_model(reported):
    run = receipt(model="haiku", usage=USAGE)
    run.layers.diagnostics.evidence.reports = [ReportedModel(model=model) for model in reported]
    assert estimate(run).usd == (pytest.approx(listed(HAIKU)) if reported == [HAIKU] else None)


def test_a_long_run_is_not_charged_as_one_long_context():
    model = "gpt-5.4"
    hundredfold = Usage(**{name: count * 100 for name, count in USAGE.model_dump().items()})
    total = estimate(receipt(model=model, usage=hundredfold)).usd
    assert total == pytest.approx(100 * listed(model), rel=0.001)


def test_a_subscriptions_figure_is_notional():
    assert estimate(receipt(cli=Cli(auth="subscription"))).notional
    assert not estimate(receipt(cli=Cli(auth="api-key"))).notional


def test_a_run_with_no_tokens_has_no_cost():
    assert estimate(receipt(usage=None)) is None
