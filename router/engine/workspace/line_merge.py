"""Merge two versions of a list of notes, such that neither loses a line and nothing conflicts.

`git merge-file --union` will not do. It doubles adjacent lines that each side changed one of,
and it interleaves two new entries that have lines in common.
"""

import re
from difflib import SequenceMatcher, get_close_matches

from attrs import frozen

_BOM = "\ufeff"
# These bound the time that finding a changed line can take.
_NEARBY_LINES = 8
_LONGEST_COMPARED = 400


@frozen
class _Changes:
    """What one side did, by the index of the original's line."""

    became: dict[int, str]
    """A line that is not here was deleted."""
    added: dict[int, list[str]]
    """New lines that go before that one."""


def merge_lines(original: bytes, first: bytes, second: bytes) -> bytes:
    """Apply both sides' changes. Where both added lines or rewrote the same words, keep both."""
    if second in (original, first):
        return first
    if first == original:
        return second
    old = _lines(original)
    one, other = _changes(old, _lines(first)), _changes(old, _lines(second))
    merged = []
    for at, line in enumerate(old):
        merged += _both(one.added.get(at, []), other.added.get(at, []))
        versions = one.became.get(at), other.became.get(at)
        changed = [new for new in dict.fromkeys(versions) if new is not None and new != line]
        if len(changed) == 2:
            merged += _merge_words(line, *changed)
        elif changed or None not in versions:
            merged += changed or [line]
    merged += _both(one.added.get(len(old), []), other.added.get(len(old), []))
    start = _BOM if first.startswith(_BOM.encode()) else ""
    end = "\r\n" if b"\r\n" in first else "\n"
    return (start + "".join(line + end for line in merged)).encode(errors="surrogateescape")


def _lines(data: bytes) -> list[str]:
    text = data.decode(errors="surrogateescape").removeprefix(_BOM).replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def _changes(old: list[str], new: list[str]) -> _Changes:
    changes = _Changes({}, {})
    for tag, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        for at in range(old_start, old_end):
            nearby = new[start : min(end, start + _NEARBY_LINES)]
            found = 0 if tag == "equal" else _most_like(old[at], nearby)
            if found is not None:
                changes.added.setdefault(at, []).extend(nearby[:found])
                changes.became[at] = nearby[found]
                start += found + 1
        changes.added.setdefault(old_end, []).extend(new[start:end])
    return changes


def _most_like(line: str, candidates: list[str]) -> int | None:
    starts = [candidate[:_LONGEST_COMPARED] for candidate in candidates]
    wanted = line[:_LONGEST_COMPARED]
    if longer := [at for at, start in enumerate(starts) if wanted and start.startswith(wanted)]:
        return longer[0]
    found = get_close_matches(wanted, starts, n=1, cutoff=0.5)
    return starts.index(found[0]) if found else None


def _both(first: list[str], second: list[str]) -> list[str]:
    """Two additions at one place. A title or a table's head that both begin with comes once."""
    pairs = enumerate(zip(first, second, strict=False))
    shared = next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))
    while shared and not second[shared - 1].strip():
        shared -= 1
    rest = second[shared:]
    is_there = "\n".join(["", *rest, ""]) in "\n".join(["", *first, ""])
    return first if is_there else first + rest


def _merge_words(line: str, first: str, second: str) -> list[str]:
    """One line with both sides' changes; or, if those overlap, both lines."""
    if max(map(len, (line, first, second))) > 10 * _LONGEST_COMPARED:
        return [first, second]
    old, *sides = (re.findall(r"\w+|\s+|.", text) for text in (line, first, second))
    edits = {
        (old_start, old_end, "".join(new[start:end]))
        for new in sides
        for tag, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
    }
    merged, done = "", None
    for start, end, text in sorted(edits):
        if done is not None and start <= done:
            return [first, second]
        merged, done = merged + "".join(old[done:start]) + text, end
    return [merged + "".join(old[done:])]
