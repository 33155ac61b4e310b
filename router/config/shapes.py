"""What Settings expects at each key, and the one spelling of each keyword."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from receipts.model_names import ALIAS_LINES
from router.config.catalog import agent_name
from router.config.files import Key
from router.config.settings import Settings

AGENT_TABLES = {
    ("model_overrides",),
    ("agents",),
    ("agent_skills",),
    ("effort", "agent_overrides"),
    ("catalog", "agents"),
}
RUNTIME_TABLES = {("model_profile_overrides",), ("model_policy", "runtime_tiers")}
_KEYWORD_TABLES = {*RUNTIME_TABLES, ("catalog", "runtimes"), ("catalog", "aliases"), ("lanes",)}
_KEYWORD_FIELDS = {"runtime", "default_lane", "adapter", "allowed_lanes"}


def is_table(shape: Any) -> bool:
    return get_origin(shape) is dict or (isinstance(shape, type) and issubclass(shape, BaseModel))


def _takes_list(shape: Any) -> bool:
    return get_origin(shape) in (tuple, Sequence) or any(map(_takes_list, get_args(shape)))


@cache
def shape_at(key: Key) -> Any:
    if not key:
        return Settings
    fields = fields_at(key[:-1])
    return fields[key[-1]] if fields else get_args(shape_at(key[:-1]))[1]


@cache
def fields_at(table: Key) -> dict[str, Any]:
    """The keys that a table may have, with their types. Empty where the user names the keys."""
    shape = shape_at(table)
    if get_origin(shape) is not dict:
        return {name: field.annotation for name, field in shape.model_fields.items()}
    keys, values = get_args(shape)
    return dict.fromkeys(get_args(keys), values)


def choices(shape: Any) -> tuple[Any, ...]:
    if get_origin(shape) is Literal:
        return get_args(shape)
    if shape is bool:
        return True, False
    return tuple(choice for part in get_args(shape) for choice in choices(part))


def tidy_name(table: Key, spelled: str) -> str:
    if table in AGENT_TABLES:
        return agent_name(spelled)
    is_keyword = table in _KEYWORD_TABLES or fields_at(table)
    return spelled.strip().lower() if is_keyword else spelled.strip()


def tidy_value(key: Key, value: Any) -> Any:
    """The value without stray spaces, a keyword in lower case, and None for an empty string."""
    if key[:3:2] == ("lanes", "env") and key[3:]:
        return value
    shape = shape_at(key)
    if isinstance(value, str) and not value.strip():
        return None
    if _takes_list(shape) and isinstance(value, str | list):
        items = [_tidy_word(key, item) for item in ([value] if isinstance(value, str) else value)]
        return [item for item in items if item != ""]
    return _tidy_word(key, value)


def _tidy_word(key: Key, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    word, allowed = value.strip().lower(), choices(shape_at(key))
    if word in ("true", "false") and False in allowed:
        return word == "true"
    names_model = key[0].startswith(("model", "dynamic_routing", "catalog"))
    is_alias = names_model and (word == "inherit" or word in ALIAS_LINES)
    is_keyword = allowed or (key[-1] in _KEYWORD_FIELDS and fields_at(key[:-1]))
    return word if is_alias or is_keyword else value.strip()
