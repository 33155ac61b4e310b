"""The published format. Regenerate its JSON Schema with `python -m tests.receipts.test_schema`."""

import json
import pickle
from pathlib import Path

import pytest

from receipts import Receipt, load, verify
from receipts.reports import phrases

PUBLISHED = Path(__file__).parents[2] / "config" / "receipt.schema.json"

# From runs of the real CLIs against the scripted provider, with paths and host names replaced.
# Never regenerate these: every later version must open them as they are.
FROZEN = Path(__file__).with_name("schema-1")


def json_schema():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(schema | Receipt.model_json_schema(), indent=2) + "\n"


def test_the_published_schema_matches_the_code():
    assert PUBLISHED.read_text() == json_schema()


@pytest.mark.parametrize(
    ("name", "outcome", "proof"),
    [
        ("plan-on-claude", "succeeded", "wire"),
        ("plan-on-codex", "succeeded", "wire"),
        ("plan-on-hermes", "succeeded", "wire"),
        ("plan-on-wrong-model", "failed", "contradicted"),
        ("verifier", "succeeded", "wire"),
        ("rehearsal", "succeeded", "rehearsal"),
        ("unpinned", "succeeded", "none"),
        ("timed-out", "timed_out", "command"),
        ("refused-by-policy", "refused", "resolver"),
        ("refused-unrouted", "refused", "none"),
    ],
)
def test_schema_1_receipts_open_with_every_field_and_the_same_proof(name, outcome, proof):
    path = FROZEN / f"{name}.json"
    receipt = load(path)
    assert (receipt.outcome, phrases.proof(receipt)) == (outcome, proof)
    assert receipt.model_dump(mode="json", exclude_unset=True) == json.loads(path.read_text())


def test_a_receipt_can_be_sent_to_another_process():
    receipt = load(FROZEN / "verifier.json")
    assert pickle.loads(pickle.dumps(receipt)) == receipt


def test_a_schema_1_phase_and_frame_still_verify(tmp_path):
    assert verify(FROZEN, project=tmp_path, phase=1, require="wire").passes == 4
    assert verify(FROZEN / "frame.txt", project=tmp_path).passes == 1


if __name__ == "__main__":
    PUBLISHED.write_text(json_schema())
