"""What a run would cost at list prices. The prices ship with genai-prices; nothing is fetched."""

from contextlib import suppress
from datetime import datetime
from functools import cache
from threading import Thread

from receipts.model_names import canonical
from receipts.model_names.listings import providers
from receipts.proof import counted_as_bound
from receipts.schema import Call, Cost, Receipt, Usage

ORDINARY_REQUEST = 100_000


@cache
def load_prices_in_background() -> None:
    """Loading takes as long as a short run, so it is done while the CLI works."""
    Thread(target=providers).start()


def estimate(receipt: Receipt) -> Cost | None:
    """The run's cost, or None if no tokens were counted. It also sets each call's `usd`."""
    if receipt.rehearsal:
        return None
    prices, counted = [], counted_as_bound(receipt)
    for call in receipt.layers.wire.evidence.calls:
        if call.usage:
            model = call.served_model or call.requested_model
            call.usd = price(call.usage, model, receipt.started_at, call.host)
            if call.usd is None and receipt.route and model in counted:  # a deployment's name
                call.usd = price(call.usage, receipt.route.cli_model, receipt.started_at, call.host)
        # An answer whose tokens are unknown makes the total unknown, not smaller.
        if _is_billed(call) and (call.usage or call.call_class == "main" or not call.readable):
            prices.append(call.usd)
    if not wire_usage(receipt):
        if not receipt.usage:
            return None
        prices = [_price_of_total(receipt.usage, _only_model(receipt), receipt.started_at)]
    known = [usd for usd in prices if usd is not None]
    total = round(sum(known), 6) if len(known) == len(prices) else None
    return Cost(usd=total, notional=receipt.cli.auth == "subscription")


def wire_usage(receipt: Receipt) -> Usage | None:
    """The tokens of the run's own calls, as the tap saw them."""
    calls = receipt.layers.wire.evidence.calls
    return Usage.total([call.usage for call in calls if call.usage and _is_billed(call)])


def price(usage: Usage, model: str | None, when: datetime, host: str | None = None) -> float | None:
    import genai_prices

    if not model:
        return None
    counted = genai_prices.Usage(**usage.model_dump())
    bare = model.removesuffix("[1m]").rpartition("/")[2]
    for name, at in ((model, host), (bare, None), (canonical(model), None)):
        with suppress(LookupError, ValueError):
            found = genai_prices.calc_price(
                counted, name, provider_api_url=at and f"https://{at}", genai_request_timestamp=when
            )
            return round(float(found.total_price), 6)
    return None


def _price_of_total(usage: Usage, model: str | None, when: datetime) -> float | None:
    """Price a whole run's tokens in parts. As one request they would get the long-context rate."""
    parts = usage.input_tokens // ORDINARY_REQUEST + 1
    part = Usage(**{name: count // parts for name, count in usage.model_dump().items()})
    usd = price(part, model, when)
    return usd and usd * parts


def _is_billed(call: Call) -> bool:
    return call.call_class != "other-program" and call.answered


def _only_model(receipt: Receipt) -> str | None:
    """The run's model, if it had only one. A CLI's total cannot be split between several."""
    reported = {canonical(it.model): it.model for it in receipt.layers.diagnostics.evidence.reports}
    if len(reported) > 1:
        return None
    return next(iter(reported.values()), receipt.route.cli_model if receipt.route else None)
