"""Events that the real CLIs cannot be made to send on demand."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.lanes.base import Launch
from router.lanes.registry import CLIS


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")
    return Launch(
        cwd=folder,
        environ={"HOME": str(folder)},
        scratch=folder,
        **dict.fromkeys(("program", "driver", "model", "prompt", "session_id"), "x"),
        effort=None,
        access="workspace",
        pin=True,
    )


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Your access token could not be refreshed because your refresh token was used", "auth"),
        ("You\u2019ve hit your usage limit. Upgrade to Plus to continue", "rate-limit"),
        ("Quota exceeded. Check your plan and billing details.", "billing"),
        ("Codex ran out of room in the model's context window.", "limit-reached"),
        ("unexpected status 502 Bad Gateway", "provider-error"),
    ],
)
def test_codex_errors_are_classed(launch, message, kind):
    reader = CLIS["codex"].adapter.reader(launch)
    reader.feed("stdout", json.dumps({"type": "turn.failed", "error": {"message": message}}))
    assert reader.conclude(1).kind == kind


@pytest.mark.parametrize("exit_code", [0, 1])
def test_hermes_error_text_alone_is_no_success(launch, exit_code):
    reader = CLIS["hermes"].adapter.reader(launch)
    reader.feed("stdout", "API call failed after 3 retries: HTTP 502")
    assert reader.conclude(exit_code).kind == "cli-error"


KEYS = """
    type subtype message content model id name input item error usage modelUsage extra status
    tool_result_meta permission_denials rate_limit_info unifiedWindows utilization resetsAt
    hook_event_name reason status_code error_status retry_delay_ms tasks text
""".split()  # noqa: SIM905
WORDS = """
    system assistant user result init api_retry rate_limit_event rejected error item.started
    item.completed turn.failed post_api_request api_request_error post_tool_call on_session_end
""".split()  # noqa: SIM905
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=8,
)
EVENTS = st.builds(
    lambda kind, rest: json.dumps({**rest, "type": kind, "hook_event_name": kind}),
    st.sampled_from(WORDS),
    st.dictionaries(st.sampled_from(KEYS), JSON, max_size=4),
)


@pytest.mark.parametrize("cli", CLIS)
@given(lines=st.lists(EVENTS | st.text(max_size=20), max_size=4))
def test_output_with_no_answer_in_it_is_a_failure_and_never_a_crash(launch, cli, lines):
    reader = CLIS[cli].adapter.reader(launch)
    for line in lines:
        for stream in ("stdout", "stderr", "events"):
            reader.feed(stream, line)
    assert reader.conclude(0) is not None
