"""The published format. Regenerate its JSON Schema with `python -m tests.receipts.test_format`."""

import json
from pathlib import Path

from receipts import Receipt

PUBLISHED = Path(__file__).parents[2] / "config" / "receipt.schema.json"


def json_schema():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(schema | Receipt.model_json_schema(), indent=2) + "\n"


def test_the_published_schema_matches_the_code():
    assert PUBLISHED.read_text() == json_schema()


if __name__ == "__main__":
    PUBLISHED.write_text(json_schema())
