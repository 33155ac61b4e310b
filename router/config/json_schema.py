"""The JSON Schema of a config file. `python -m router.config.json_schema` prints it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from router.config.settings import PROJECTS, Abbreviated, Settings
from router.config.unknown_keys import unread_gsd_keys


class _Generator(GenerateJsonSchema):
    """Leaves out the titles of fields, and accepts the short form of an `Abbreviated` table."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        table, section = super().model_schema(schema), schema["cls"]
        if issubclass(section, Abbreviated):
            return {"anyOf": [table, table["properties"][section.SHORT]]}
        return table


def config_schema() -> dict[str, Any]:
    schema = Settings.model_json_schema(schema_generator=_Generator)
    for key in sorted(unread_gsd_keys()):
        *tables, name = key.split(".")
        table = schema
        for step in tables:
            table = schema["$defs"][table["properties"][step]["$ref"].rpartition("/")[2]]
            table = table.get("anyOf", [table])[0]
        table["properties"][name] = {"description": "GSD's; modelbind does not read it."}
    schema["properties"][PROJECTS] = {
        "description": "In your own config: settings for one project each, by its path.",
        "type": "object",
        "propertyNames": {"pattern": "^~?/"},
        "additionalProperties": {"$ref": "#"},
    }
    return {"$schema": _Generator.schema_dialect, **schema}


if __name__ == "__main__":
    print(json.dumps(config_schema(), indent=2))
