"""Compares model names, which providers and CLIs spell in several ways."""

import re
from collections.abc import Iterable
from functools import lru_cache

# The product lines that each of Claude's floating aliases may point at.
ALIAS_LINES = {
    "opus": ("opus",),
    "sonnet": ("sonnet",),
    "haiku": ("haiku",),
    "fable": ("fable",),
    "best": ("opus", "fable"),
    "opusplan": ("opus", "sonnet"),
    "default": ("opus", "sonnet", "fable"),
}

_BEDROCK_PREFIX = re.compile(r"^(?:[a-z-]+\.)?(?:anthropic|openai)\.")
_SNAPSHOT = re.compile(r"[-@]20\d\d-?[01]\d-?[0-3]\d$")
# These tell OpenRouter where to run a model, not which.
_ROUTING_SUFFIX = re.compile(r":(?:nitro|floor|free|online|exacto)$")
_BEDROCK_REVISION = re.compile(r"-v\d+(?::\d+)?$")


@lru_cache(maxsize=1024)
def canonical(model: str) -> str:
    """The name without vendor, region, date snapshot or `[1m]`, in one spelling."""
    name = model.strip().lower().removesuffix("[1m]").rpartition("/")[2]
    name = _BEDROCK_PREFIX.sub("", name)
    if name.startswith("claude-"):  # elsewhere `-v3` is part of the name: deepseek-v3
        name = _BEDROCK_REVISION.sub("", name)
        name = name.removesuffix("-0").removesuffix("-latest")  # Anthropic's names for a snapshot
    return _SNAPSHOT.sub("", _ROUTING_SUFFIX.sub("", name)).replace(".", "-")


def same_model(bound: str, seen: str, equivalents: Iterable[str] = ()) -> bool:
    """Whether `seen` is the bound model, a declared equivalent, or a model that its alias means."""
    name = canonical(seen)
    if name and any(canonical(other) == name for other in (bound, *equivalents)):
        return True
    words = name.split("-")
    lines = ALIAS_LINES.get(canonical(bound), ())
    return words[0] == "claude" and any(line in words for line in lines)
