"""JSON Schemas in which each field has its docstring.

pydantic's `use_attribute_docstrings` would parse the source of every model at each start-up.
"""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema


class Described(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        document = super().model_schema(schema)
        model = schema["cls"]
        for base in model.__mro__[: model.__mro__.index(BaseModel)]:
            for name, text in _docstrings(base):
                if field := document["properties"].get(name):
                    field.setdefault("description", text)
        return document


def _docstrings(model: type) -> Iterator[tuple[str, str]]:
    definition = ast.parse(inspect.getsource(model)).body[0]
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, inspect.cleandoc(text)
