"""Takes a model's name apart, so that its many spellings can be compared."""

import re
from functools import lru_cache

from attrs import field, frozen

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
CLAUDE_LINES = frozenset(line for lines in ALIAS_LINES.values() for line in lines)

# The parts of a name that say where or how a model runs, and not which one it is.
_HOST = re.compile(
    r"""
    (?:.*(?:[/\\,]|-gguf_))?                  # a vendor, an ARN, a folder, or llama.cpp's cache
    (?:(?:[a-z-]+\.)+(?=[a-z]{2})(?!gguf$))?   # Bedrock's `us.anthropic.`
    (?:databricks-|meta-)?
    """,
    re.VERBOSE,
)
_HOSTING = re.compile(
    r"""
    -v?\d+:\d+(?::\d+k)?$ | (?<=\d{8})-v\d$ | -v\d(?=@) | @default$   # Bedrock's and Vertex's
    | :(?:nitro|floor|free|online|exacto|thinking|extended|beta|latest)\b | [-:]cloud$
    | (?:-\d{5}-of-\d{5})?\.gguf$ | -gguf\b
    """,
    re.VERBOSE,
)
_BEDROCK_REVISION = re.compile(r"(?<=^claude-)(.*)-v\d$")
_MONTH, _DAY = r"(?P<month>0[1-9]|1[0-2])", r"(?P<day>[0-2]\d|3[01])"
_SNAPSHOTS = [
    re.compile(rf"[-@]{form}(?![a-z\d.])")
    for form in (
        rf"(?:20)?(?P<year>2\d)-?{_MONTH}-?{_DAY}",
        rf"{_MONTH}-20(?P<year>2\d)",
        rf"{_MONTH}-?{_DAY}",
        rf"(?P<year>2\d){_MONTH}",
        r"(?P<revision>00\d)",
    )
]
_QUANTIZATION = re.compile(
    r"[-.:_@]((?:ud-)?i?q\d(?:_[a-z\d]{1,3})*|(?:mx|nv)?fp\d+|b?f16|int[48]|\dbit|awq|gptq)\b"
)
_SIZE = re.compile(r"(?<![a-z\d.])(?:[ae]|\d+x)?\d+(?:\.\d+)?[bme](?![a-z\d])")
_VERSION = re.compile(
    r"""
    (?: (?<![^\W_]) (?:v|(?P<letter>[a-z]))? | ^(?P<word>[a-z]+) )   # 4.7, v4, k2, qwen3
    (?P<major>\d{1,2}) (?:[-._p](?P<minor>\d{1,2}))? (?![\dk])
    """,
    re.VERBOSE,
)
_LONGEST = 200


@frozen
class Snapshot:
    """Which release of a model is meant. Names give only some of these fields."""

    year: str | None = None
    month: str | None = None
    day: str | None = None
    revision: str | None = None


@frozen(kw_only=True)
class Name:
    """The parts of `Qwen3-Coder-30B-A3B-Instruct-2507-Q4_K_M`, say."""

    words: tuple[str, ...]
    version: tuple[int, ...]
    before_version: str | None = field(eq=False)
    sizes: frozenset[str]
    instruct: bool
    snapshot: Snapshot | None
    quantization: str | None
    latest: bool

    @property
    def stem(self) -> tuple[object, ...]:
        """The parts that every spelling of one model has."""
        return self.words, self.version, self.sizes


def split_host(model: str) -> tuple[str, str]:
    """The prefix that says where a model is, and its name without that and such suffixes."""
    text = model.strip().lower()[-_LONGEST:].removesuffix("[1m]")
    name = _HOST.sub("", text, count=1)
    return text.removesuffix(name), _BEDROCK_REVISION.sub(r"\1", _HOSTING.sub("", name))


@lru_cache(maxsize=1024)
def canonical(model: str) -> str:
    """The name without its host and date, in the spelling that globs and price lists use."""
    name = _SNAPSHOTS[0].sub("", split_host(model)[1]).replace(".", "-")
    if not name.startswith("claude-"):
        return name
    name = name.removesuffix("-0").removesuffix("-latest")  # Anthropic's names for a snapshot
    return re.sub(r"^claude-([4-9](?:-\d)?)-([a-z]+)", r"claude-\2-\1", name)  # OpenRouter's order


@lru_cache(maxsize=4096)
def parse(model: str) -> Name:
    rest, snapshot = split_host(model)[1], None
    if dated := next(filter(None, (form.search(rest) for form in _SNAPSHOTS)), None):
        rest, snapshot = rest[: dated.start()] + rest[dated.end() :], Snapshot(**dated.groupdict())
    quantization = "-".join(_QUANTIZATION.findall(rest)) or None
    rest = _QUANTIZATION.sub("", rest)
    sizes, rest = frozenset(_SIZE.findall(rest)), _SIZE.sub(" ", rest)
    version: tuple[int, ...] = ()
    before, after = _words(rest), []
    if found := _VERSION.search(rest):
        major, minor = int(found["major"]), int(found["minor"] or 0)
        version = (major, minor) if minor else (major,)
        before = _words(f"{rest[: found.start()]} {found['letter'] or found['word'] or ''}")
        after = _words(rest[found.end() :])
    words = before + after
    if words[:1] and words[0] in CLAUDE_LINES:
        words.insert(0, "claude")
    return Name(
        words=tuple(word for word in words if word not in ("instruct", "it", "latest")),
        version=version,
        before_version=before[-1] if version and before else None,
        sizes=sizes,
        instruct="instruct" in words or "it" in words,
        snapshot=snapshot,
        quantization=quantization,
        latest="latest" in words,
    )


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)
