"""What the tap makes of a gateway's headers. tests/gateways runs the real LiteLLM."""

import pytest

from receipts.reports.models_used import remarks
from receipts.reports.phrases import proof
from receipts.schema import Usage
from router.wire.gateways import GATEWAYS
from tests.receipts.samples import receipt
from tests.runs.vendors import GPT, HAIKU, MINI, OPUS
from tests.wire.test_recorder import events, observed

HEADERS = [header for gateway in GATEWAYS for header in gateway.model_headers]
LITELLM = {"x-litellm-version": "1"}


def proof_of(witness, headers, *in_body, bound=GPT):
    stream = events(*({"model": name} for name in in_body))
    call = observed(witness, stream, headers=headers, body={"model": bound})
    return proof(receipt(model=bound, calls=[call])), call.served_model, call.named_by


@pytest.mark.parametrize("header", [*HEADERS, "llm_provider-openai-model"])
def test_a_header_outranks_a_body_that_repeats_the_request(witness, header):
    assert proof_of(witness, {header: MINI}, GPT) == ("contradicted", MINI, header)
    assert proof_of(witness, {header: GPT}, GPT) == ("wire", GPT, header)
    assert proof_of(witness, {header: "prod"}, GPT) == ("command", "prod", header)


@pytest.mark.parametrize("header", HEADERS)
def test_the_body_is_still_read(witness, header):
    assert proof_of(witness, {header: GPT}, GPT, MINI) == ("contradicted", MINI, "body")


def test_a_groups_label_is_no_model(witness):
    headers = {"x-litellm-model-name": f"openai/{GPT}", "x-litellm-model-group": MINI}
    assert proof_of(witness, headers, MINI)[0] == "wire"


def test_an_echo_alone_proves_nothing(witness):
    assert proof_of(witness, LITELLM, GPT) == ("command", None, None)
    assert proof_of(witness, {**LITELLM, "x-litellm-model-group": GPT}, GPT)[0] == "command"
    assert proof_of(witness, {}, GPT) == ("wire", GPT, "body")


def test_an_old_litellm_shows_a_fallback_by_its_group(witness):
    assert proof_of(witness, {"x-litellm-model-group": MINI}, GPT)[:2] == ("contradicted", MINI)


def test_one_name_that_is_settled_does_not_hide_another(witness):
    call = observed(witness, events({"model": "house"}, {"model": "spare"}), body={"model": GPT})
    run = receipt(calls=[call])
    run.route.equivalents = ["house"]
    assert proof(run) == "command"
    run.route.equivalents = ["house", "spare"]
    assert proof(run) == "wire"


def test_compaction_is_counted_and_an_advisor_is_named_apart(witness):
    parts = [
        {"type": "compaction", "input_tokens": 55_196, "output_tokens": 300},
        {"type": "advisor_message", "model": OPUS, "input_tokens": 900, "output_tokens": 70},
        {"type": "message", "input_tokens": 200, "cache_read_input_tokens": 20, "output_tokens": 9},
    ]
    last = {"usage": {**parts[2], "iterations": parts}}
    observed(witness, events({"message": {"model": HAIKU}}, last, last), body={"model": HAIKU})

    main, advisor = witness.calls
    assert main.usage == Usage(input_tokens=55_416, output_tokens=309, cache_read_tokens=20)
    assert advisor.usage == Usage(input_tokens=900, output_tokens=70)
    run = receipt(model=HAIKU, lane="claude", calls=witness.calls)
    assert (proof(run), list(remarks(run))) == ("wire", [f"also used {OPUS} (advisor)"])


def test_a_fallback_that_shows_only_in_the_usage_is_a_swap(witness):
    usage = {"iterations": [{"type": "fallback_message", "model": HAIKU, "input_tokens": 1}]}
    call = observed(witness, events({"model": OPUS, "usage": usage}), body={"model": OPUS})
    assert call.served_model == HAIKU
