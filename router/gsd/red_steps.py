"""Tell from a plan's words where it means its tests to fail, as in test-driven development."""

import re
from collections.abc import Collection, Sequence

from router.gsd.steps import Step

_MAX_CHARACTERS = 4000
_TESTS = r"(?:tests?|suites?|specs?|stubs?|scaffolds?|cases?|assertions?)"
_RED_NAME = re.compile(
    r"(?:[(\[:\u2013\u2014-] ?|^)(?:TDD )?RED ?(?:[)\]:\u2013\u2014-]|$)"
    rf"|(?i:\bred (?:\w+ )?(?:{_TESTS}|phase|step|state|first|contracts?|matrix)\b|\(red\))"
    rf"|(?i:(?:write|add|create|:)\b.{{0,30}}\bfailing (?:\S+ ){{0,4}}{_TESTS}\b|: failing )"
)
_GREEN_NAME = re.compile(r"(?i)\b(?:green|implement|impl|pass|then (?:make|add|build))\b|: fix ")
_RED = re.compile(
    r"\bRED\b(?! ?(?:->|\u2192|/|-|to|then) ?GREEN)"
    rf"|(?i:\b(?:{_TESTS}|blocks|running (?:it|them)|pytest|jest)(?: (?:\w+|\(\w+\))){{0,3}}?"
    r" (?:fails?|(?<=are )(?:failing|red)|(?<=is )(?:failing|red))\b"
    r"(?![ -](?:if|when|unless|without|closed|open|loud|fast|clearly|graceful|on (?:an? |any ))))"
)
_GREEN = re.compile(r"(?i)\b(?:green|pass(?:es|ed|ing)?|exits? 0)\b")
# A clause about other tests or a later time, or one that says that nothing fails.
_ASIDE = re.compile(
    r"(?i)\b(?:existing|other|previous\w*|remains? green|still pass\w*|build|lint|ruff|compil\w+"
    r"|typecheck|tsc|will|later|until|once|plans? \d|(?:after|in) task|no|none|zero|0|not|never)\b"
)
_STAYS_RED = re.compile(
    rf"(?i)\b(?:{_TESTS}|they)\b[^.]{{0,60}}\b(?:(?:stay|remain|left|keep)s? (?:red|failing)"
    r"|(?:fail|red|failing) (?:until|on purpose|by design)|(?:expected|meant|intended) to fail)"
    r"|\bred[- ]only\b|\bwave 0\b[^.]{0,80}\bbefore any\b"
)
_WRITES_RED = re.compile(
    rf"(?i)\b(?:create |write |add |wave 0:)[^.]{{0,40}}\b(?:red|failing) (?:\S+ ){{0,2}}{_TESTS}\b"
)
_ENDS_GREEN = re.compile(r"(?i)\b(?:then|and) (?:implement|make|fix|build|add)|\(green\)")


def is_red(step: Step) -> bool:
    """Whether the step ends with tests that fail."""
    name, ending = step.name[:300], _ending(step)
    if _RED_NAME.search(name):
        return not _GREEN_NAME.search(name) or ending == "red"
    return ending == "red"


def turns_green(step: Step) -> bool:
    return not is_red(step) and (_ending(step) == "green" or bool(_GREEN_NAME.search(step.name)))


def says_tests_stay_red(objective: str, steps: Sequence[Step]) -> bool:
    text = " ".join(objective[:_MAX_CHARACTERS].split())
    is_said = _STAYS_RED.search(text) or _WRITES_RED.search(text)
    return bool(is_said) and not _ENDS_GREEN.search(text) and not any(map(turns_green, steps))


def leaves_tests_red(objective: str, steps: Sequence[Step], testing: Collection[int] = ()) -> bool:
    """Whether no step mends the last red one. `testing` are the steps whose checks run tests."""
    if says_tests_stay_red(objective, steps):
        return True
    for at, step in reversed(list(enumerate(steps))):
        if is_red(step) or at in testing or turns_green(step):
            return is_red(step)
    return False


def _ending(step: Step) -> str | None:
    """`red` or `green`: what `<done>` says last about the step's own tests."""
    done = re.sub(r"`[^`\n]*`", "X", step.done[:_MAX_CHARACTERS])
    ending = None
    for clause in re.split(r"[.;,]\s|\n\s*[-*] | \u2014 | and | but |\bbecause\b", done):
        clause = " ".join(clause.split())
        red, aside = _RED.search(clause), _ASIDE.search(clause)
        is_aside = aside and (not red or aside.start() < red.end())
        green = _GREEN.search(clause, red.end() if red else 0)
        if green and not aside:
            ending = "green"
        elif red and not is_aside and ("RED" not in red[0] or re.search(_TESTS, done, re.I)):
            ending = "red"
    return ending
