import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from receipts.redaction.terminal import FRAME_MARKER, inert, inert_json

pieces = ["::", ":", "#", "##", "[", "\n", "\r", " ", "\xa0", "\x1b[0m", "modelbind-", 'receipt "']
hostile = st.lists(st.sampled_from(pieces) | st.text(max_size=3)).map("".join)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\tb\r\nc é 👩‍💻 std::io", "a\tb\nc é 👩‍💻 std::io"),
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b]0;title\x07\x1b[2J", r"\x1b]0;title\x07\x1b[2J"),
        ("ok\rFAILED \u202e", r"ok\rFAILED \u202e"),
        ("x\n  ::error::boom", "x\n  : :error::boom"),
        ("x ##[error]boom ##vso[task.complete]", "x ## [error]boom ## vso[task.complete]"),
    ],
)
def test_text_is_shown_and_not_obeyed(text, shown):
    assert inert(text) == shown


@given(hostile)
def test_nothing_active_is_left(text):
    safe = inert(text)
    assert not any(line.strip().startswith("::") for line in safe.splitlines())
    assert "##[" not in safe
    assert FRAME_MARKER not in safe
    assert {c for c in safe if unicodedata.category(c) == "Cc"} <= {"\n", "\t"}
    assert inert(safe) == safe


@given(hostile)
def test_json_keeps_its_meaning(text):
    document = inert_json(json.dumps({"text": text}))
    assert json.loads(document) == {"text": text}
    assert "##[" not in document
