"""Flattens config files into valid entries, one for each key, and lists the mistakes."""

import json
from collections.abc import Iterable, Iterator
from math import isfinite
from typing import Any

from attrs import evolve, frozen
from pydantic import ValidationError

from receipts.records import Source
from router.config.files import ConfigFile, Key
from router.config.key_types import choices, fields_at, is_table, tidy_name, tidy_value, type_at
from router.config.settings import Abbreviated, Settings
from router.config.unknown_keys import guess_key, is_unread, suggest


@frozen
class Entry:
    """One key and its value in one file. None unsets the key; `{}` marks a table."""

    key: Key
    value: Any
    file: ConfigFile
    spelled: Key
    """The key as the file writes it."""
    for_one_project: bool = False
    """Whether it is in a `[projects."PATH"]` table."""

    @property
    def source(self) -> Source:
        return self.file.source(self.spelled)


@frozen
class Mistake:
    """An entry that cannot be used. For a misspelt key, `entry.key` is the one that was meant."""

    entry: Entry
    message: str
    fix: str
    misspelt: bool = False


def read_entries(layers: Iterable[Entry]) -> tuple[list[Entry], list[Mistake]]:
    """The valid entries of all the layers, in order, and a mistake for each invalid one."""
    valid: list[Entry] = []
    mistakes: list[Mistake] = []
    for layer in layers:
        found = list(_walk_table(layer))
        entries = [item for item in found if isinstance(item, Entry)]
        mistakes += (item for item in found if isinstance(item, Mistake))
        for check in (_contradictions, _wrong_values):
            failed = {id(mistake.entry): mistake for mistake in check(entries)}
            entries = [entry for entry in entries if id(entry) not in failed]
            mistakes += failed.values()
        valid += entries
    return valid, mistakes


def nest(entries: Iterable[Entry]) -> dict[str, Any]:
    """The entries as nested tables, which `Settings` can validate."""
    tree: dict[str, Any] = {}
    for entry in entries:
        if entry.value is not None:
            table = tree
            for name in entry.key[:-1]:
                table = table.setdefault(name, {})
            table.setdefault(entry.key[-1], {} if entry.value == {} else entry.value)
    return tree


def quoted(value: object) -> str:
    """A value as JSON, cut short to fit in a message."""
    text = json.dumps(value, default=str)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _walk_table(table: Entry) -> Iterator[Entry | Mistake]:
    fields = fields_at(table.key)
    for spelled, value in table.value.items():
        name = tidy_name(table.key, spelled)
        key, spelling = (*table.key, name), (*table.spelled, spelled)
        entry = Entry(key, value, table.file, spelling, table.for_one_project)
        if usual := _usual_key(key):
            yield from _walk(evolve(entry, key=usual))
        elif not fields or name in fields:
            yield from _walk(entry)
        elif not is_unread(entry.key):
            meant, fix = guess_key(entry.key)
            if meant or not table.file.is_json:
                entry = evolve(entry, key=meant or entry.key)
                yield Mistake(entry, f"unknown key {quoted(spelled)}", fix, misspelt=True)


def _usual_key(key: Key) -> Key | None:
    """The main key of a setting that has two, so that the higher file wins with either."""
    match key:
        case ("agents", agent, "model"):
            return "model_overrides", agent
        case ("agents", agent, "reasoning_effort"):
            return "effort", "agent_overrides", agent
        case ("planning", "commit_docs" | "sub_repos" as name):
            return (name,)
        case ("branching_strategy" | "phase_branch_template" | "milestone_branch_template",):
            return "git", *key
        case ("verifier" | "use_worktrees",):
            return "workflow", *key
    return None


def _walk(entry: Entry) -> Iterator[Entry | Mistake]:
    annotation, value = type_at(entry.key), tidy_value(entry.key, entry.value)
    if value is None:
        yield evolve(entry, value=None)
    elif isinstance(value, list) and isinstance(entry.value, str) and "," in entry.value:
        words = [word.strip() for word in entry.value.split(",")]
        yield _wrong(entry, f"write a list: {quoted(words)}")
    elif not is_table(annotation):
        is_infinite = isinstance(value, float) and not isfinite(value)
        is_stray_bool = isinstance(value, bool) and not choices(annotation)
        if is_infinite or is_stray_bool:  # pydantic would accept both as numbers
            yield _wrong(entry, "give the text or the finite number that this key takes")
        else:
            yield evolve(entry, value=value)
    elif isinstance(value, dict):
        yield evolve(entry, value={})
        yield from _walk_table(entry)
    elif isinstance(annotation, type) and issubclass(annotation, Abbreviated):
        for item in _walk(evolve(entry, value=annotation.expand(value))):
            if isinstance(item, Mistake):
                yield evolve(item, entry=evolve(item.entry, spelled=entry.spelled))
            else:
                yield evolve(item, spelled=entry.spelled)
    else:
        example = next(iter(fields_at(entry.key)), "NAME")
        yield _wrong(entry, f"give a table of keys, such as {'.'.join(entry.key)}.{example}")


def _contradictions(entries: list[Entry]) -> Iterator[Mistake]:
    """Keys that one file sets twice, to different values."""
    kept: dict[Key, Entry] = {}
    # As in GSD, a key's usual spelling beats its other one, and the last beats the first.
    ranked = sorted(entries, key=lambda entry: entry.key == entry.spelled)
    for entry in reversed(ranked):
        other = kept.setdefault(entry.key, entry)
        if other.value != entry.value:
            also = ".".join(other.spelled)
            message = f"is {quoted(entry.value)}, but {also} is also set, to {quoted(other.value)}"
            yield Mistake(entry, message, "keep one of the two")


def _wrong_values(entries: list[Entry]) -> Iterator[Mistake]:
    """Values that `Settings` rejects, with pydantic's reason reworded as a fix."""
    try:
        Settings.model_validate(nest(entries))
    except ValidationError as error:
        places = {problem["loc"]: problem["msg"] for problem in error.errors()}
        reasons = {loc[:n]: why for loc, why in places.items() for n in range(len(loc) + 1)}
        for entry in entries:
            annotation = type_at(entry.key)
            if entry.key in reasons and not is_table(annotation):
                allowed = [str(choice).lower() for choice in choices(annotation)]
                reason = reasons[entry.key].replace("Input should be", "make it")
                reason = reason.replace("valid tuple", "list").partition(", unable")[0]
                yield _wrong(entry, suggest(str(entry.value), allowed) if allowed else reason)


def _wrong(entry: Entry, fix: str) -> Mistake:
    return Mistake(entry, f"{quoted(entry.value)} is not a valid value", fix)
