"""Reads and sets chosen keys in a Markdown file's front matter, as text.

Models write these files, and about one in a hundred is not valid YAML. So each key that we need
goes to the YAML parser alone, and the others are never parsed.
"""

import re
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from textwrap import dedent

import yaml
from attrs import frozen

from receipts.errors import BadDataError, FailureKind
from receipts.records import Source

MAX_FILE_BYTES = 4 * 2**20
MAX_LINES = 100_000
MAX_VALUE_CHARACTERS = 256 * 2**10
MAX_NESTING = 20

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # no types, so `08` stays `08`
_KEY = re.compile(r"""["']?(\w[\w .-]{0,80}?)["']?\s{0,80}:(.*)""")
_FENCE = re.compile(r"\s*-{3,}\s*")
_EMPTY_WORDS = ("", "~", "null", "none", "n/a")
_DECORATION = " *`.\u2705\u2713\u2714\ufe0f"  # emphasis, a full stop and ticks
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@frozen
class FrontMatter:
    """A file's front matter. A value that cannot be read raises BadDataError, showing `example`."""

    file: str
    entries: dict[str, list[tuple[int, str]]]
    """For each key, the line and the unparsed text of every place that sets it."""

    def where(self, key: str) -> Source:
        places = self.entries.get(_normalized(key))
        return Source(file=self.file, line=places[-1][0] if places else None, key=key)

    def unreadable(self, key: str, problem: str, example: str) -> BadDataError:
        fix = f"write it like this: {key}: {example}"
        return BadDataError(FailureKind.BAD_PLAN, problem, fix=fix, where=self.where(key))

    def remark(self, key: str) -> str:
        """The first line of a key that often holds free prose, in lower case."""
        places = self.entries.get(_normalized(key), [(0, "")])
        return _bare(places[-1][1].strip().partition("\n")[0]).lower()

    def text(self, key: str, example: str) -> str | None:
        value = self._value(key, example)
        if not isinstance(value, str):
            raise self.unreadable(key, "expected a single value", example)
        return None if value.strip().lower() in _EMPTY_WORDS else value.strip()

    def flag(self, key: str, default: bool) -> bool:
        word = self.text(key, "true")
        if word is not None and word.lower() not in _FLAGS:
            raise self.unreadable(key, f"expected true or false, not {word!r}", "true")
        return default if word is None else _FLAGS[word.lower()]

    def items(self, key: str, example: str) -> list[str]:
        value = self._value(key, example, listed=True)
        if isinstance(value, str):
            value = value.split(",")
        if not _is_flat(value):
            raise self.unreadable(key, "expected a list of names", example)
        assert isinstance(value, list)
        return [item.strip() for item in value if item.strip().lower() not in _EMPTY_WORDS]

    def _value(self, key: str, example: str, listed: bool = False) -> object:
        texts = {text.strip(): text for _, text in self.entries.get(_normalized(key), ())}
        if not texts:
            return ""
        if len(texts) > 1:
            raise self.unreadable(key, "set twice, to different values", example)
        (text,) = texts.values()
        if len(text) > MAX_VALUE_CHARACTERS or _nesting(text) > MAX_NESTING:
            limits = f"{MAX_VALUE_CHARACTERS // 2**10} KB or {MAX_NESTING} levels"
            raise self.unreadable(key, f"the value exceeds {limits}", example)
        try:
            value = yaml.load(f"key: {text}", _LOADER)["key"]
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            if listed and (items := _unquoted_list(text)):
                return items
            problem = getattr(error, "problem", None) or "not valid YAML"
            raise self.unreadable(key, f"cannot be read: {problem}", example) from None
        if listed and not _is_flat(value):
            return _unquoted_list(text) or value
        return value


def read(path: Path, shown: str) -> bytes:
    """The file's bytes. Raises if it is too large or not text, and then calls it `shown`."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        problem, fix = f"larger than {MAX_FILE_BYTES // 2**20} MB", "split it"
    elif max(data.count(b"\n"), data.count(b"\r")) > MAX_LINES:
        problem, fix = f"longer than {MAX_LINES:,} lines", "split it"
    elif b"\0" in data[:200]:
        problem, fix = "not UTF-8 text", "save it as UTF-8"
    else:
        return data
    raise BadDataError(
        FailureKind.BAD_PLAN, f"the file is {problem}", fix=fix, where=Source(file=shown)
    )


def status_in(file: Path) -> str | None:
    """The first word of `status` in a summary or a verification report. Raises BadDataError.

    But `passed` must stand alone: `passed with gaps` is returned whole.
    """
    front = parse(decode(read(file, file.name)), file.name)
    word = re.match(r"gaps.found|human.needed|\w+", front.remark("status").strip(_DECORATION))
    if word and word[0] == "passed":
        lines = (line for _, text in front.entries["status"] for line in text.splitlines())
        said = (_bare(f" {line}").lower().strip(_DECORATION) for line in lines)
        return " ".join(dict.fromkeys(filter(None, said)))[:80]
    return re.sub(r"\W", "_", word[0]) if word else None


def with_keys(text: str, values: Mapping[str, str]) -> str:
    """The text with these keys set, in front matter that any YAML parser reads.

    `values` are YAML. Other keys stay, or move to a code block below if they are not valid.
    """
    lines = re.split(r"\r\n|\r|\n", text)
    start, end = _fences(lines, "")
    entries = parse(text, "").entries
    replaced = {
        at
        for key in values
        for line, value in entries.pop(_normalized(key), ())
        for at in range(line - 1, line + value.count("\n"))
    }
    kept = dedent("".join(f"{lines[at]}\n" for at in range(start, end) if at not in replaced))
    new = "".join(f"{key}:{value}\n" for key, value in values.items())
    body = "\n".join([*lines[: start - 1], *lines[end + 1 :]] if start else lines)
    if all(len(places) == 1 for places in entries.values()) and _is_plain_yaml(f"{kept}a: b"):
        return f"---\n{kept}{new}---\n{body}"
    return f"---\n{new}---\n\n```yaml\n{kept}```\n{body}"


def _is_plain_yaml(text: str) -> bool:
    """Whether it is valid, and has no anchors, which GSD refuses."""
    if len(text) > MAX_VALUE_CHARACTERS or _nesting(text) > MAX_NESTING:
        return False
    try:
        return not any(getattr(event, "anchor", None) for event in yaml.parse(text, _LOADER))
    except (yaml.YAMLError, ValueError):
        return False


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def parse(text: str, file: str) -> FrontMatter:
    """Split the front matter into keys. Each value is parsed only when it is asked for."""
    lines = re.split(r"\r\n|\r|\n", text)
    start, end = _fences(lines, file)
    found: list[tuple[str, int, list[str]]] = []
    margin = None
    for number, raw in enumerate(lines[start:end], start + 1):
        line = raw.replace("\xa0", " ").expandtabs(2)
        indent = len(line) - len(line.lstrip())
        key = _KEY.fullmatch(line[indent:])
        if key and (margin is None or indent <= margin or _is_one_liner(found[-1][2])):
            margin = indent
            found.append((_normalized(key[1]), number, [key[2]]))
        elif found:
            found[-1][2].append(f" {line}")
    entries: dict[str, list[tuple[int, str]]] = {}
    for name, number, value in found:
        entries.setdefault(name, []).append((number, "\n".join(value)))
    return FrontMatter(file, entries)


def _fences(lines: list[str], file: str) -> tuple[int, int]:
    """The range of lines inside the fences. A title or a comment may stand above them."""
    above = ("#", "<!--", "```")
    start = next((at for at, line in enumerate(lines) if _is_content(line, above)), None)
    if start is None or not _FENCE.fullmatch(lines[start]):
        return 0, 0
    first = next((line for line in lines[start + 1 :] if _is_content(line, ("#",))), "")
    if not _KEY.fullmatch(first.strip()) and any(line.strip() for line in lines[:start]):
        return 0, 0  # a horizontal rule
    margin = max(lines[start].index("-"), len(first) - len(first.lstrip()))
    for end in range(start + 1, len(lines)):
        closes = _FENCE.fullmatch(lines[end]) and lines[end].index("-") <= margin + 1
        if closes or lines[end].rstrip() == "...":
            return start + 1, end
    raise BadDataError(
        FailureKind.BAD_PLAN,
        "the front matter never ends",
        fix="close it with a line of ---",
        where=Source(file=file, line=start + 1),
    )


def _is_content(line: str, skipped: tuple[str, ...]) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(skipped)


def _is_one_liner(value: list[str]) -> bool:
    """Whether the value is complete on its line, so that an indented key below is not in it."""
    return len(value) == 1 and bool(re.fullmatch(r"[\w.-]+|\[.*\]", value[0].strip()))


def _normalized(key: str) -> str:
    return re.sub(r"[-_ ]", "", key.lower())


def _is_flat(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _depths(text: str) -> list[int]:
    """The depth of nesting at the start, and after each bracket."""
    return [0, *accumulate(1 if mark in "[{" else -1 for mark in re.findall(r"[][{}]", text))]


def _nesting(text: str) -> int:
    dashes = max(map(len, re.findall(r"(?:[-?] +)+", text)), default=0) // 2
    return max(*_depths(text), dashes)


def _unquoted_list(text: str) -> list[str] | None:
    """The items of a list that lacks the quotes YAML wants: `app/[id].tsx`, `*.py`, `a (b: c)`."""
    lines = [re.sub(r"\s#.*", "", f" {line}").strip() for line in text.splitlines()]
    lines = [line for line in lines if line]
    joined = " ".join(lines)
    if lines and all(line.startswith(("- ", "* ")) for line in lines):
        items = [line[2:] for line in lines]
    elif joined[:1] + joined[-1:] == "[]":
        items = joined[1:-1].split(",")
    else:
        return None
    items = [_bare(item) for item in items]
    garbled = any('"' in item or _depths(item)[-1] or re.match(r"\w+: |\{", item) for item in items)
    return None if garbled else items


def _bare(text: str) -> str:
    """The text without a trailing comment or surrounding quotes."""
    text = re.sub(r"\s#.*", "", text).strip()
    return text[1:-1] if text[:1] + text[-1:] in ('""', "''") else text
