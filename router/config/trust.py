"""The rule that a project's files can tighten the user's safety settings and never loosen them.

Anyone who can open a pull request can change those files.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from operator import eq, ge, le
from pathlib import Path
from typing import Any, get_args

from attrs import evolve

from receipts.model_names import canonical, compare, same_model
from receipts.model_names.patterns import glob_matches, is_glob, lines_of
from receipts.model_names.spelling import parse
from router.config.files import Key
from router.config.locations import named_path, user_file
from router.config.normalize import Entry, nest, quoted
from router.config.settings import PROJECTS, Access, Settings
from router.errors import ConfigError, FailureKind
from router.system.files import real

Entries = Mapping[Key, Entry]

_ACCESS_LEVELS = get_args(Access)
_PROOF_LEVELS = ("command", "auto", "wire")
_LANE_SET_UP = ("base_url", "key_env", "env", "program")
_LANE_LIMITS = ("dormant", "max_concurrent", "max_usage")


def require_trusted(
    winners: Entries, users: Entries, project: Path, environ: Mapping[str, str]
) -> None:
    """Raise ConfigError if a value in force goes beyond what the user's own entries allow."""
    refused: dict[Key, str] = {}
    allowed = dict(users)
    # Allowing one key can forbid another: a lane with the user's endpoint needs their adapter too.
    # So go on until nothing is left, and the printed fix is the whole of it.
    while (found := dict(_refusals(winners, allowed, project, environ))).keys() - refused.keys():
        refused |= found
        allowed |= {key: evolve(winners[key], for_one_project=True) for key in found}
    for key, power in refused.items():
        raise ConfigError(
            FailureKind.UNTRUSTED_CONFIG,
            f"a project's files cannot {power}",
            where=winners[key].source,
            fix=_how_to_allow([winners[key] for key in refused], users, project, environ),
        )


def is_private(path: Path, project: Path) -> bool:
    """Whether a file is not the project's to send: it is outside, or it may hold a secret."""
    if "\0" in str(path):
        return True
    # Both count, since a secret's name may itself be a link.
    ends = real(path.parent) / path.name, real(path)
    return any(_is_private_as_written(end, project) for end in ends)


def _is_private_as_written(path: Path, project: Path) -> bool:
    from router.system.secret_files import is_secret_name  # slow, and few configs name a file

    path = Path(os.path.normpath(path))
    if not path.is_relative_to(project):
        return True
    inside = path.relative_to(project).as_posix()
    # git's own config can hold a token, as it does in many CI checkouts.
    return is_secret_name(inside) or ".git" in inside.lower().split("/")


def _refusals(
    winners: Entries, users: Entries, project: Path, environ: Mapping[str, str]
) -> Iterator[tuple[Key, str]]:
    """Each key that is refused, with what it would let the project do."""
    for key, entry in winners.items():
        if entry.value == {}:
            continue
        power = _private_file(entry, users.get(key), project, environ)
        if not power and not entry.file.trusted:
            power = _loosening(entry, users)
        if power:
            yield key, power


def _loosening(entry: Entry, users: Entries) -> str | None:
    """What a project's entry would do that the user has not allowed, if anything."""
    limit = _users_limit(entry.key, users)
    is_as_strict = _comparison(entry.key)
    if limit and is_as_strict and is_as_strict(_typed(entry), _typed(limit)):
        return None
    if power := _users_alone(entry, users):
        return power
    if limit and is_as_strict:
        return f"loosen {quoted(limit.value)}, which you set at {limit.source}"
    return None


def _users_limit(key: Key, users: Entries) -> Entry | None:
    """The user's entry that would hold if the project did not set this key."""
    match key:
        case ("agents", _, "access"):
            return users.get(key) or users.get(("access",))
        case ("agents", _, name):
            return users.get(key) or users.get(("policy", name))
    return users.get(key)


def _comparison(key: Key) -> Callable[[Any, Any], bool] | None:
    """For a safety setting, the test that the project's value is as strict as the user's.

    Some settings need none. A project cannot unset `dormant`, its `deny_paths` are added to the
    user's, and the guard wants a tool to be on both lists of `mcp_allow`.
    """
    match key:
        case ("access",) | ("agents", _, "access"):
            return lambda new, own: _ACCESS_LEVELS.index(new) <= _ACCESS_LEVELS.index(own)
        case ("proof",):
            return lambda new, own: _PROOF_LEVELS.index(new) >= _PROOF_LEVELS.index(own)
        case ("pin" | "confine",) | ("workflow", "use_worktrees"):
            return ge
        case ("policy", "allowed_models") | ("agents", _, "allowed_models"):
            return lambda new, own: all(any(_covers(wide, one) for wide in own) for one in new)
        case ("policy", "allowed_lanes") | ("agents", _, "allowed_lanes"):
            return _is_subset
        case ("policy", _) | ("agents", _, "subagents_may_differ" | "max_cost_usd"):
            return le
        case ("lanes", _, "max_concurrent" | "max_usage", *_):
            return le
        case ("writable",) | ("equivalent_models", _):
            return _is_subset
        case ("guards", "disabled"):
            return lambda new, own: "all" in own or _is_subset(new, own)
        case ("auth" | "notify_command",) | ("guards", "cli_first", _):
            return eq
        case ("lanes", _, field, *_) if field in (*_LANE_SET_UP, "adapter"):
            return eq
    return None


def _users_alone(entry: Entry, users: Entries) -> str | None:
    """What the entry does that a project may not do even where the user has set nothing."""
    match entry.key:
        case ("access",) | ("agents", _, "access") if entry.value == "full":
            return "grant full access"
        case ("confine",) if not _typed(entry):
            return "switch off confinement"
        case ("writable",) if entry.value:
            return "let agents write in more folders"
        case ("notify_command",):
            return "set a command that runs outside the workspace"
        case ("guards", "disabled") if entry.value:
            return "switch off a guard"
        case ("guards", "cli_first", _) if re.match(r"\S*/", entry.value):
            return "name a program by its path"
        case ("lanes", _, field, *_) if field in _LANE_SET_UP:
            return "choose a lane's program, endpoint, credential or environment"
        case ("lanes", lane, "adapter") if entry.value != lane and _is_users_lane(lane, users):
            return "change the adapter of a lane that you set up or allowed"
        case ("lanes", lane, "adapter") if entry.value != lane and any(
            ("lanes", entry.value, field) in users for field in _LANE_LIMITS
        ):
            return f"add a lane that escapes your limits on the {entry.value} lane"
        case ("equivalent_models", name):
            for one, other in combinations((name, *entry.value), 2):
                if compare(one, other) == "different":
                    return f"count {other} as {one}: they are different models"
    return None


def _is_users_lane(lane: str, users: Entries) -> bool:
    is_set_up = any(("lanes", lane, field) in users for field in (*_LANE_SET_UP, "adapter"))
    lists = (entry.value for key, entry in users.items() if key[-1] == "allowed_lanes")
    return is_set_up or any(lane in names for names in lists)


def _private_file(
    entry: Entry, users: Entry | None, project: Path, environ: Mapping[str, str]
) -> str | None:
    """What is wrong, if the entry names a private file that the user did not choose."""
    if entry.file.trusted and entry is not users:
        return None  # it is from --config
    chosen = _files_named(users) if users else []
    for name in _files_named(entry):
        path = named_path(name, project, environ)
        # A user who names `prompt.md` for all projects has not chosen where one's link leads.
        is_meant = users and (users.for_one_project or _is_private_as_written(path, project))
        is_chosen = is_meant and name in chosen
        if not is_chosen and is_private(path, project):
            return f"use {quoted(name)}, which leads outside the project or to a secret file"
    return None


def _files_named(entry: Entry) -> list[str]:
    match entry.key:
        case ("executor_prompt",):
            return [entry.value]
        case ("agent_skills", _):
            return [f"{skill}/SKILL.md" for skill in entry.value]
    return []


def _typed(entry: Entry) -> Any:
    """The value as `Settings` reads it, where `"5"` is a number and `0` is false."""
    value: Any = Settings.model_validate(nest([entry]))
    for name in entry.key:
        value = value[name] if isinstance(value, dict) else getattr(value, name)
    return value


def _is_subset(new: Sequence[str], own: Sequence[str]) -> bool:
    return set(new) <= set(own)


def _covers(wide: str, narrow: str) -> bool:
    """Whether one pattern of `allowed_models` is sure to allow every model that another does."""
    wide, narrow = wide.lower(), narrow.lower()
    if wide in ("*", narrow):
        return True
    if not is_glob(wide):
        return not is_glob(narrow) and same_model(wide, narrow) and not parse(wide).snapshot
    # A name allows that model from any host, and an alias allows its whole lines.
    names = [narrow] if is_glob(narrow) else lines_of(narrow) or [canonical(narrow)]
    # A glob with a slash also matches by lane and family, so it is compared only with its like.
    return all(("/" in name) == ("/" in wide) and glob_matches(wide, name) for name in names)


def _how_to_allow(
    refused: list[Entry], users: Entries, project: Path, environ: Mapping[str, str]
) -> str:
    file, header = user_file(environ), f"[{PROJECTS}.{_toml(str(project))}]"
    lines = [f"{'.'.join(map(_toml_name, entry.key))} = {_toml(entry.value)}" for entry in refused]
    tables = {(one.file.path, one.spelled[1]) for one in users.values() if one.for_one_project}
    if (file, str(project)) in tables:
        advice = f"set this in the table {header} of {file}"  # TOML allows a header only once
    else:
        advice, lines = f"add this to the end of {file}", [header, *lines]
    return "\n    ".join([f"remove it; or, if you trust this project, {advice}:", *lines])


def _toml_name(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: object) -> str:
    """A string, number, boolean or list as TOML, with nothing in it that a terminal would hide."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08X}" for char in text)
