"""The type that `Settings` expects at each key, and the standard spelling of names and values."""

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
_KEYWORD_FIELDS = {"runtime", "default_lane", "adapter", "allowed_lanes", "disabled"}


def is_table(annotation: Any) -> bool:
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return is_model or get_origin(annotation) is dict


def _takes_list(annotation: Any) -> bool:
    is_list = get_origin(annotation) in (tuple, Sequence)
    return is_list or any(map(_takes_list, get_args(annotation)))


@cache
def type_at(key: Key) -> Any:
    """The annotation of the field at a key."""
    if not key:
        return Settings
    fields = fields_at(key[:-1])
    return fields[key[-1]] if fields else get_args(type_at(key[:-1]))[1]


@cache
def fields_at(table: Key) -> dict[str, Any]:
    """The keys that a table may have, with their types. Empty where the user names the keys."""
    annotation = type_at(table)
    if get_origin(annotation) is not dict:
        return {name: field.annotation for name, field in annotation.model_fields.items()}
    keys, values = get_args(annotation)
    return dict.fromkeys(get_args(keys), values)


def choices(annotation: Any) -> tuple[Any, ...]:
    """The values that a literal or boolean type allows; none for any other type."""
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    if annotation is bool:
        return True, False
    return tuple(choice for part in get_args(annotation) for choice in choices(part))


def tidy_name(table: Key, spelled: str) -> str:
    """The standard spelling of a key's last word. Names that the user chose keep their case."""
    if table in AGENT_TABLES:
        return agent_name(spelled)
    if table[2:] == ("max_usage",):
        return spelled.strip().lower().replace("-", "_")
    is_keyword = table in _KEYWORD_TABLES or fields_at(table)
    return spelled.strip().lower() if is_keyword else spelled.strip()


def tidy_value(key: Key, value: Any) -> Any:
    """The value without stray spaces, a keyword in lower case, and None for an empty string."""
    match key:
        case ("lanes", _, "env", _):  # a variable's value is passed on as it is
            return value
    if isinstance(value, str) and not value.strip():
        return None
    if _takes_list(type_at(key)) and isinstance(value, str | list):
        items = [value] if isinstance(value, str) else value
        words = (_tidy_word(key, item) for item in items)
        return [word for word in words if word != ""]
    return _tidy_word(key, value)


def _tidy_word(key: Key, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    word, allowed = value.strip().lower(), choices(type_at(key))
    if word in ("true", "false") and False in allowed:
        return word == "true"
    names_model = key[0].startswith(("model", "dynamic_routing", "catalog"))
    is_alias = names_model and (word == "inherit" or word in ALIAS_LINES)
    is_keyword = allowed or (key[-1] in _KEYWORD_FIELDS and fields_at(key[:-1]))
    return word if is_alias or is_keyword else value.strip()
