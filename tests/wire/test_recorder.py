import gzip
import json
import zlib

import brotli
import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from receipts.schema import Usage
from router.wire.apis import APIS, UNKNOWN_API
from router.wire.apis.base import Answer
from router.wire.bodies import MAX_DOCUMENT
from router.wire.recorder import CallRecorder
from router.wire.request import match_api, model_request, read_body

PATHS = [
    "/v1/messages",
    "/v1/responses",
    "/chat/completions",
    "/model/m/invoke-with-response-stream",
]
CODECS = {
    "identity": bytes,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
}
shared_witness = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
KEYS = "model message response usage headers content content_block type to tools input name"
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.just("fallback"),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=12,
)


def observed(witness, *pieces, headers=None, path="/v1/messages", body=None):
    request = model_request("h", path, {}, body or {"model": "m"})
    recorder = CallRecorder(request, "main", witness)
    recorder.read_head(200, headers or {})
    for piece in (*pieces, None):
        recorder.read_body(piece)
    return recorder.call


def events(*documents):
    return "".join(f"data: {json.dumps(document)}\n\n" for document in documents).encode()


@shared_witness
@given(st.sampled_from(PATHS), st.booleans(), st.sampled_from(list(CODECS)), st.integers(1, 90))
def test_a_reply_reads_the_same_however_it_is_packed_and_split(witness, path, stream, codec, size):
    answer = model_request("h", path, {}, {"stream": stream}).reply(Answer("é\n", served="s"))
    data = CODECS[codec](b"".join(answer.chunks))
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    call = observed(witness, *pieces, headers={**answer.headers, "content-encoding": codec})
    assert (call.served_model, call.readable) == ("s", True)
    assert call.usage == Usage(input_tokens=100, output_tokens=10)
    assert call.request_id == answer.headers["request-id"]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
@pytest.mark.parametrize("stream", [False, True])
def test_a_gateway_may_answer_in_another_apis_shape(witness, path, api, stream):
    whole, streamed = api.reply(Answer(served="s"), {}, "id")
    call = observed(witness, events(*streamed) if stream else json.dumps(whole).encode(), path=path)
    assert (call.served_model, call.readable) == ("s", True)
    assert call.usage == Usage(input_tokens=100, output_tokens=10)


@pytest.mark.parametrize(
    "stream",
    [
        b'data: {"model": "s"}\r\n\r\n',
        b'data:{"model": "s"}',
        b': keep-alive\n\nevent: e\ndata: {"model":\ndata: "s"}\n\ndata: [DONE]\n\n',
        b'\xef\xbb\xbfdata: {"model": "s"}\n\n',
        b'data: {"model": "s"}\r\r',
        b'\n  {"model": "s", "text": "\\ud83d"}',
    ],
)
def test_every_legal_spelling_of_a_reply_is_read(witness, stream):
    call = observed(witness, *(bytes([byte]) for byte in stream))
    assert (call.served_model, call.readable) == ("s", True)


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 30, "cache_read_input_tokens": 70, "output_tokens": 5},
        {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 70}, "output_tokens": 5},
        {
            "prompt_tokens": 100,
            "prompt_tokens_details": {"cached_tokens": 70},
            "completion_tokens": 5,
        },
        {"prompt_tokens": 100, "cached_tokens": 70, "completion_tokens": 5},
        {"prompt_tokens": 100, "cache_read_input_tokens": 70, "completion_tokens": 5},
    ],
)
def test_cached_tokens_are_counted_once_in_every_api(witness, usage):
    call = observed(witness, events({"usage": usage}))
    assert call.usage == Usage(input_tokens=100, cache_read_tokens=70, output_tokens=5)


def test_a_fallback_inside_one_stream_is_seen(witness):
    block = {"type": "fallback", "from": {"model": "m"}, "to": {"model": "other"}}
    call = observed(witness, events({"message": {"model": "m"}}, {"content_block": block}))
    assert call.served_model == "other"


def test_a_rerouting_header_is_not_hidden_by_the_body(witness):
    call = observed(witness, events({"response": {"model": "m"}}), headers={"openai-model": "x"})
    assert call.served_model == "x"


def test_what_the_model_writes_is_not_taken_for_its_name(witness):
    block = {"type": "tool_use", "input": {"model": "wrong"}}
    text = {"delta": {"text": 'data: {"model": "wrong"}\n\n'}}
    call = observed(witness, events({"message": {"model": "m"}}, {"content_block": block}, text))
    assert call.served_model == "m"


@pytest.mark.parametrize(
    ("target", "found"),
    [
        ("/v1/messages?beta=true", ("messages", None)),
        ("/backend-api/codex/responses", ("responses", None)),
        ("/openai/deployments/d/chat/completions?api-version=1", ("chat", None)),
        ("/model/us.anthropic.claude-x-v1%3A0/invoke", ("messages", "us.anthropic.claude-x-v1:0")),
        ("/v1/projects/p/models/claude-x@2025:streamRawPredict", ("messages", "claude-x@2025")),
        ("/model/amazon.nova/converse-stream", ("unknown", "amazon.nova")),
        ("/v1beta/models/gemini-x:generateContent", ("unknown", "gemini-x")),
    ],
)
def test_the_path_gives_the_api_and_on_a_cloud_the_model(target, found):
    request = model_request("h", target, {}, {})
    assert (request.api.name, request.model) == found


@pytest.mark.parametrize(
    "target",
    [
        "/v1/projects/p/models/count-tokens:rawPredict",
        "/v1/messages/count_tokens",
        "/v1?a=/messages",
    ],
)
def test_other_paths_are_not_model_calls(target):
    assert match_api(target) is None


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "body",
    [{"output_config": {"effort": "e"}}, {"reasoning": {"effort": "e"}}, {"reasoning_effort": "e"}],
)
def test_the_effort_is_read_in_any_apis_field(witness, path, body):
    assert observed(witness, path=path, body=body).effort == "e"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/messages", {"tools": [{"name": "t"}]}),
        ("/chat/completions", {"tools": [{"type": "function", "function": {"name": "t"}}]}),
        ("/responses", {"tools": [{"type": "namespace", "name": "n", "tools": [{"name": "t"}]}]}),
        ("/responses", {"input": [{"tools": [{"type": "t"}]}]}),
    ],
)
def test_the_tools_on_offer_are_named(path, body):
    assert model_request("h", path, {}, body).tools == ["t"]


def test_a_request_in_an_unknown_api_is_unreadable_but_shows_that_it_offers_tools():
    request = model_request("h", "/model/m/converse", {}, {"toolConfig": {"tools": [{}]}})
    assert (request.api, request.readable, len(request.tools)) == (UNKNOWN_API, False, 1)


def test_an_account_id_in_a_model_name_is_not_kept(witness):
    path = "/model/arn:aws:bedrock:us-east-1:123456789012:inference-profile%2Fp/invoke"
    kept = observed(witness, path=path).requested_model
    assert kept == "arn:aws:bedrock:us-east-1:ACCOUNT:inference-profile/p"


@pytest.mark.parametrize("codec", ["gzip", "zstd", "br"])
def test_a_compression_bomb_is_given_up_on(codec):
    plain = b'{"model": "m", "pad": "' + b"x" * MAX_DOCUMENT + b'"}'
    packed = brotli.compress(plain, quality=1) if codec == "br" else CODECS[codec](plain)
    assert read_body(packed, {"content-encoding": codec}) == {}


def test_deep_nesting_is_unreadable_not_fatal():
    assert read_body(b'{"a":' * 100_000, {}) == {}


@shared_witness
@given(st.dictionaries(st.sampled_from(KEYS.split()), anything))
def test_no_shape_of_json_breaks_the_reader(witness, document):
    call = observed(witness, events(document), body=document)
    assert isinstance(model_request("h", "/messages", {}, document).tools, list)
    assert type(call).model_validate_json(call.model_dump_json()) == call
