"""The rules by which two names mean one model, or two. A pair that fits neither is unknown.

Only `same` proves a run and only `different` fails one, so each needs positive evidence.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Literal

from attrs import astuple

from receipts.model_names.listings import Listing, listings
from receipts.model_names.spelling import (
    ALIAS_LINES,
    CLAUDE_LINES,
    Name,
    Snapshot,
    canonical,
    parse,
    split_host,
)

Match = Literal["same", "different", "unknown"]

# The words by which makers tell the models of one version apart.
_TIERS = {
    *CLAUDE_LINES,
    *("nano", "mini", "lite", "flash", "small", "medium", "large", "pro", "max"),
    *("codex", "spark"),
}
# A name with a release stage or a reasoning effort is often served by the model without it.
_STAGES = {"preview", "exp", "beta", "low", "medium", "high"}
# A word that starts fewer models' names than this may be a router's, such as `auto`.
_SMALLEST_FAMILY = 3


def compare(bound: str, seen: str, equivalents: Iterable[str] = ()) -> Match:
    """Whether `seen` is the model that `bound` means, or one that was declared equal to it."""
    if same_model(bound, seen, equivalents):
        return "same"
    return "different" if _different(bound, seen) else "unknown"


def same_model(bound: str, seen: str, equivalents: Iterable[str] = ()) -> bool:
    return _is_meant_by(bound, seen) or any(_same_name(name, seen) for name in equivalents)


def equivalents_of(model: str, declared: Mapping[str, Sequence[str]]) -> list[str]:
    """The other names in each group of `equivalent_models` that holds this model."""
    groups = ((key, *others) for key, others in declared.items())
    ours = (group for group in groups if any(same_model(model, member) for member in group))
    return [member for group in ours for member in group if member != model]


@lru_cache(maxsize=1024)
def _is_meant_by(bound: str, seen: str) -> bool:
    lines = ALIAS_LINES.get(canonical(bound), ())
    return _same_name(bound, seen) or any(parse(seen).words == ("claude", line) for line in lines)


@lru_cache(maxsize=1024)
def _same_name(bound: str, seen: str) -> bool:
    (our_host, ours), (their_host, theirs) = split_host(bound), split_host(seen)
    if not (ours == theirs != "" or _same(parse(bound), parse(seen))):
        return False
    # In `/models/big/model.gguf`, it is the folder that says which model this is.
    one_host = our_host.endswith(their_host) or their_host.endswith(our_host)
    return one_host or ours in ALIAS_LINES or _family(parse(bound)) is not None


def _same(bound: Name, seen: Name) -> bool:
    if not (bound.words and seen.words) or bound.version != seen.version:
        return False
    if not _agree(bound.snapshot, seen.snapshot):
        return False
    if bound.quantization and seen.quantization not in (None, bound.quantization):
        return False
    if bound.stem != seen.stem:
        return _is_short_for(bound, seen) or _is_short_for(seen, bound)
    if bound.instruct != seen.instruct and _listed_apart(_as(bound), _as(seen), bound):
        return False
    if bound.snapshot and not seen.snapshot:
        return len(_snapshots(bound)) <= 1 and _may_point_at(seen, bound)
    return not seen.snapshot or bool(bound.snapshot) or _may_point_at(bound, seen)


def _is_short_for(short: Name, full: Name) -> bool:
    """Whether a list has `gpt-5.6` for `gpt-5.6-sol`, or `qwen3-coder` for its one size."""
    if short.snapshot or not (set(short.words) <= set(full.words) and short.sizes <= full.sizes):
        return False
    return not _listed_apart(_as(short), _as(full), short) and any(
        short in entry.names and _under(full)(entry) and entry.name.words == full.words
        for entry in listings(short.words[0])
    )


def _may_point_at(undated: Name, dated: Name) -> bool:
    """An undated name stands for its snapshots, but not for one that is sold as another model."""

    def is_plain(entry: Listing) -> bool:
        return entry.name.stem == undated.stem and not entry.name.snapshot

    def is_dated(name: Name) -> bool:
        fits = name.snapshot is not None and not _months_differ(name.snapshot, dated.snapshot)
        return fits and name.stem == dated.stem

    makers = (entry for entry in listings(undated.words[0]) if entry.by_maker and is_plain(entry))
    if undated.latest or any(is_dated(name) for entry in makers for name in entry.aliases):
        return True
    return not _listed_apart(
        is_plain, lambda entry: not is_plain(entry) and any(map(is_dated, entry.names)), undated
    )


def _snapshots(name: Name) -> set[str | None]:
    """The months in which the listed snapshots of this model came out."""
    names = (other for entry in listings(name.words[0]) for other in entry.names)
    return {it.snapshot.month for it in names if it.stem == name.stem and it.snapshot}


@lru_cache(maxsize=1024)
def _different(bound_text: str, seen_text: str) -> bool:
    lines, seen = ALIAS_LINES.get(canonical(bound_text)), parse(seen_text)
    if lines and lines != (canonical(bound_text),):
        return all(_different(line, seen_text) for line in lines)
    bound = parse(bound_text)
    families = [_family(name) or _leading_family(name) for name in (bound, seen)]
    if all(families) and families[0] not in seen.words and families[1] not in bound.words:
        return True
    family = _family(bound)
    if not (family and _family(seen)):
        return False
    digits = ["".join(map(str, name.version)) for name in (bound, seen)]  # Azure's `gpt-35`
    if all(digits) and digits[0] != digits[1]:
        return True
    if not (bound.sizes <= seen.sizes or seen.sizes <= bound.sizes):
        return True
    if bound.stem == seen.stem:
        return _months_differ(bound.snapshot, seen.snapshot)
    return _other_variant(bound, seen, family)


def _other_variant(bound: Name, seen: Name, family: str) -> bool:
    """Whether two names of one family, whose numbers do not conflict, differ in a telling word."""
    # `deepseek-chat` may point at any version, `devstral` at any tier, `qwen3-coder` at any size.
    vague = [name for name in (bound, seen) if not (name.version or name.sizes)]
    floats = bound.words == seen.words or any(
        bound.version != seen.version or len(name.words) == 1 for name in vague
    )
    ours, theirs = (_TIERS.intersection(name.words[1:]) for name in (bound, seen))
    if (ours ^ theirs) - _STAGES and ((ours and theirs) or not floats):
        return True
    if floats or _STAGES.intersection(bound.words + seen.words):
        return False
    together = any(entry.name == bound and seen in entry.names for entry in listings(family))
    return not together and _listed_apart(_under(bound), _under(seen), bound)


def _family(name: Name) -> str | None:
    """The word that names the model's family. None for what may be a deployment's own name."""
    for word in name.words:
        vocabulary = _vocabulary(word)
        if name.before_version in vocabulary or vocabulary.issuperset(name.words):
            return word
    return name.words[0] if name.words and name.sizes else None


def _leading_family(name: Name) -> str | None:
    """The family of `kimi-for-coding` or `gpt-prod-2`, which say no more of their model."""
    return name.words[0] if name.words and _vocabulary(name.words[0]) else None


def _vocabulary(family: str) -> set[str]:
    """The words in the names of a family's models. Empty if this word names no family."""
    known = {entry.name.stem: entry.name.words for entry in listings(family)}
    return set().union(*known.values()) if len(known) >= _SMALLEST_FAMILY else set()


Wanted = Callable[[Listing], bool]


def _listed_apart(first: Wanted, second: Wanted, like: Name) -> bool:
    """Whether a provider has an entry for each, and none for both, in the family of `like`."""
    entries = listings(like.words[0])
    firsts = {entry.provider for entry in entries if first(entry) and not second(entry)}
    return any(entry.provider in firsts and second(entry) and not first(entry) for entry in entries)


def _as(name: Name) -> Wanted:
    return lambda entry: (entry.name.stem, entry.name.instruct) == (name.stem, name.instruct)


def _under(name: Name) -> Wanted:
    return lambda entry: any(other.stem == name.stem for other in entry.names)


def _agree(first: Snapshot | None, second: Snapshot | None) -> bool:
    if not (first and second):
        return True
    shared = [pair for pair in zip(astuple(first), astuple(second), strict=True) if all(pair)]
    return bool(shared) and all(ours == theirs for ours, theirs in shared)


def _months_differ(first: Snapshot | None, second: Snapshot | None) -> bool:
    """Days are not compared: hosts date one release a day or two apart."""
    if not (first and second):
        return False
    pairs = (
        (first.year, second.year),
        (first.month, second.month),
        (first.revision, second.revision),
    )
    return any(ours and theirs and ours != theirs for ours, theirs in pairs)
