"""Read what a summary says of its plan: whether it is done, and which deviations it names."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from receipts import front_matter
from router.engine.task import Check
from router.errors import BadDataError

_DONE = re.compile(
    r"completed?|done|pass(?:ed|ing)?|success(?:ful(?:ly)?)?|succeeded|finished|implemented"
    r"|verified|executed|shipped|delivered|approved|ok|true|yes"
)
_FILLER = re.compile(
    r"all|already|fully|and|plan|work|tasks?|tests?|checks?|code|in|existing|as|planned|written"
    r"|of|with|minor|deviations?|notes?"
)
_RESERVATION = re.compile(
    r"\b(?:except\w*|but|not|partial\w*|partly|pending|await\w*|gaps?|fail(?:s|ed|ing|ures?)?"
    r"|block(?:ed|ers?)|halted|paused|aborted|incomplete|unfinished|missing|skipped|deferred"
    r"|remain\w*|left|outstanding|only|mostly|needs?|todo|caveats?|limitations?)\b|[\u274c\u2717]"
)
_NOTHING_WRONG = re.compile(
    r"\b(?:no|0|zero|none|nothing|without) (?:\w+ )?\w+|\b\w+: ?(?:0|none)\b"
)
# How a bad verdict opens. It is looked for where a line may as well be a sentence.
_BAD = re.compile(
    r"\W*(?:(?:FAILED|MISSING|BLOCKED|PARTIAL|NOT PASSED)\b(?!\W*(?:0|[Nn]one)\b)"
    r"|(?i:(?:failed|fail|blocked|partial(?:ly \w+)?|paused|aborted|halted|incomplete|deferred"
    r"|in progress|(?:did )?not (?:pass(?:ed)?|complete|done|run))\W*?(?:$|[(,.\u2014]|- )))"
)
_LINE = re.compile(
    r"(?i)(?P<lead>[#>*_ \t-]{0,20})(?P<label>self[-_ ]?check|status)(?: (?:results?|status))?"
    r"[*_]{0,2}(?P<colon> ?[:=\u2013\u2014]| -)?(?P<rest>(?!\w).*)"
)
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_DEVIATIONS = re.compile(
    r"(?i)[\W\d]{0,12}(?:(?:\w+ ){1,2}(?:&|and|/) |(?:plan|other|known|notable|minor) )?"
    r"deviations?\b"
)
_NONE = re.compile(
    r"(?i)\W*(?:none|n/a|no (?:\w+ )?deviations?)\b(?!\W*(?:except|but|other|apart|besides|of)\b)"
)
_NUMBER = r"\d+(?:\.\d+)*[a-z]?"


def objection_in(text: str) -> str | None:
    """What a summary reports that means its plan is not done, if anything."""
    for label, verdict, is_certain in _verdicts(text):
        if (not _is_done(verdict)) if is_certain else _BAD.match(verdict):
            said = " ".join(verdict.replace("*", "").strip("_\"' ").split())[:80]
            if label == "status":
                return f"status: {said.lower()}"
            return "a failed self-check" if "fail" in said.lower() else f"self-check: {said}"
    return None


def _is_done(verdict: str) -> bool:
    """Whether a verdict is all words that mean done, and no remark after it takes that back."""
    text = verdict.lower().replace("_", " ")
    head = re.split(r"[(,;:.\u2013\u2014]| -+ ", text.lstrip("(,;:.\u2013\u2014- "))[0]
    words = set(re.findall(r"[^\W\d]+", head))
    is_ticked = not words and bool(re.search("[\u2705\u2713\u2714]", head))
    counts = re.findall(r"\b(\d+) ?(?:/|of) ?(\d+)\b(?!/)", text)
    return (
        (is_ticked or any(map(_DONE.fullmatch, words)))
        and all(_DONE.fullmatch(word) or _FILLER.fullmatch(word) for word in words)
        and all(done == total for done, total in counts)
        and not _RESERVATION.search(_NOTHING_WRONG.sub("", text))
    )


def _verdicts(text: str) -> Iterator[tuple[str, str, bool]]:
    """Each status and self-check, and whether it is surely a verdict and not a sentence."""
    for value in _front_values(text, "status"):
        status = " ".join(re.sub(r"(?m)(?:^|\s)#.*", "", value[:500]).split()).lstrip(">|- ")
        if status.strip("\"'").lower() not in ("", "~", "null"):
            yield "status", status, True
    lines = [line[:500].replace("\xa0", " ") for line in text.splitlines() if line.strip()]
    in_header = True
    for at, line in enumerate(lines):
        is_heading = line.lstrip().startswith("#")
        in_header &= not line.lstrip().startswith("##")
        if not (match := _LINE.fullmatch(line)):
            continue
        label, rest = match["label"].lower(), re.sub(r"\s#.*", "", match["rest"]).strip("*_\"' \t")
        is_bullet = "-" in match["lead"] or match["lead"].startswith("* ")
        # Further down, or indented, a status is that of a test, a ticket or a piece of code.
        is_own = line.startswith("## ") or (in_header and not line[0].isspace())
        if label == "status" and (not is_own or (rest and not match["colon"])):
            continue
        if rest.lower() not in ("", "~", "null", ">", "|"):
            yield label, rest, bool(match["colon"]) and not is_bullet
        else:
            section = takewhile(lambda below: not _HEADING.match(below), lines[at + 1 : at + 40])
            for below in list(section)[: None if is_heading and label != "status" else 1]:
                yield label, re.sub(r"(?i)^\W*(?:result|status|verdict)\W+", "", below), False


def _front_values(text: str, *keys: str) -> list[str]:
    try:
        entries = front_matter.parse(text, "").entries
    except BadDataError:  # it never ends, so its keys are read as lines of the text
        return []
    return [value for key in keys for _, value in entries.get(key, ())]


class Deviations:
    """What a summary's deviations name. `files` are the plan's, and `project` is the workspace."""

    def __init__(self, summary: str, files: Sequence[str], project: Path) -> None:
        self._summary, self._files, self._project = summary, files, project

    def explains(self, promise: str | Check) -> bool:
        if isinstance(promise, str):
            return self._names_path(promise)
        is_quoted = bool(promise.command) and f"`{promise.command}`" in self._text
        return is_quoted or self._names_step(promise.step)

    @cached_property
    def _text(self) -> str:
        keys = _front_values(self._summary, "deviation", "deviations", "deviationsfromplan")
        text = "\n\n".join([*keys, _sections(self._summary)])
        paragraphs = re.split(r"\n(?=[ \t]{0,80}(?:\n|[-*#|]|\d+\.))", text)
        return "\n".join(one for one in paragraphs if not _NONE.match(one[:200]))

    def _names_path(self, path: str) -> bool:
        """By its whole path, or by an end of it that no other listed file shares."""
        parts = path.split("/")
        endings = ("/".join(parts[at:]) for at in range(1, len(parts)) if "." in parts[-1])
        others = [f"/{other}" for other in self._files if other != path]
        names = [path, *(end for end in endings if not any(o.endswith(f"/{end}") for o in others))]
        text = self._text.replace("\\_", "_").replace("\\", "/").replace(f"{self._project}/", "")
        name = "|".join(map(re.escape, names))
        return bool(re.search(rf"(?<![\w./@-])(?:\./)?(?:{name})/?(?![\w/]|[.-]\w)", text))

    def _names_step(self, step: str) -> bool:
        """By its number, alone or in a list, or by its title."""
        text = re.sub(r"[*`]", "", self._text)
        label = re.match(r"(?i)(task|check)\s*#?(\w+(?:[.-]\d+)*)", step)
        title = step.partition(": ")[2]
        if " " in title and re.search(rf"(?i)(?<!\w){re.escape(title)}(?!\w)", text):
            return True
        if not label:
            return False
        kind, number = label[1], label[2].lower()
        if re.search(rf"(?i)\b{kind}[ -]?#?0*{re.escape(number)}(?!\w|[.-]\d)", text):
            return True
        joined = r"(?:, and |, ?| and | & |/| ?[-\u2013] ?| to | through )"
        lists = re.findall(rf"(?i)\b{kind}s #?({_NUMBER}(?:{joined}{_NUMBER}){{0,40}})", text)
        return any(_is_among(number, numbers) for numbers in lists)


def _is_among(number: str, numbers: str) -> bool:
    """Whether `2` is in `1 and 2`, or in `1-3`."""
    ranges = re.findall(r"(\d{1,9}) ?(?:[-\u2013]|to|through) ?(\d{1,9})", numbers)
    is_within = number.isdecimal() and any(int(a) <= int(number[:9]) <= int(b) for a, b in ranges)
    return is_within or number in re.findall(_NUMBER, numbers.lower())


def _sections(text: str) -> str:
    """The text under each heading or label for deviations."""
    level, is_code, found = 0, False, list[str]()
    for line in text.splitlines():
        is_code ^= level > 0 and line.lstrip().startswith("```")
        heading = None if is_code else _HEADING.match(line)
        label = re.match(r"(?:\*\*|__)?([A-Z][\w &/]{0,40})(?:\*\*|__)?(?::|(?<=\*\*)$)[*_]*", line)
        # A label has no level of its own, so any heading or other label ends its section.
        depth = len(heading[1]) if heading else 7 if label else None
        if depth and depth <= level:
            level = 0
        title = _DEVIATIONS.match(heading[2] if heading else line) if depth else None
        if depth and title and not level:
            level = depth
            rest = heading[2].partition(":")[2] if heading else line[label.end() if label else 0 :]
            found += ["", rest]
        elif level:
            found.append(line)
    return "\n".join(found)
