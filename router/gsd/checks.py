"""Turn a plan's `<automated>` elements into checks that run in any workspace."""

import re
from collections.abc import Sequence

from router.engine.task import PROJECT_VARIABLE, Check
from router.gsd import red_steps
from router.gsd.project_paths import ProjectPaths
from router.gsd.script import MARK, SEARCHERS, Script, mark
from router.gsd.skips import PROSE, reason_to_skip, runs_tests
from router.gsd.steps import Step
from router.guards.tool_call import UnreadableCallError
from router.system.git import checkout_root

MAX_CHARACTERS = 32 * 2**10

_RED = "it is meant to fail"
_REFERENCES = {
    "": f'"${PROJECT_VARIABLE}"',
    '"': f"${{{PROJECT_VARIABLE}}}",
    "<<": f"${{{PROJECT_VARIABLE}}}",
    "'": f"'\"${PROJECT_VARIABLE}\"'",
    "$'": f"'\"${PROJECT_VARIABLE}\"$'",
}
_SPECIAL = {"": r"\W", '"': r'[$`"\\]', "<<": r"[$`\\]", "$'": r"['\\]"}
_LITERAL_HEREDOC = re.compile(r"""(<<-? ?)['"](\w+)['"](.*\n)((?:.*\n)*?)(?=\t*\2$)""", re.M)
_EXPECTS_FAILURE = re.compile(r"\bRED\b|(?i:\b(?:should|must|expect\w*(?: to)?:?) fail)")
_SUCCESS_IS_FAILURE = re.compile(r"(?i)(?:it )?(?:exits?(?: code| status)?(?: is)? 0|zero exit)\W*")


def checks_of(
    objective: str, steps: Sequence[Step], paths: ProjectPaths
) -> tuple[tuple[Check, ...], bool]:
    """The plan's checks, and whether it leaves its tests failing."""
    checkout = checkout_root(paths.project).as_posix()
    stays_red = red_steps.says_tests_stay_red(objective, steps)
    checks, testing = [], set()
    for number, step in enumerate(steps):
        is_red = red_steps.is_red(step)
        for at, written in enumerate(step.commands):
            command, script, skipped = _prepare(written, paths)
            if script:
                tests = [one for one in script.commands if runs_tests(one)]
                if tests:
                    testing.add(number)
                is_inverted = any(one.is_negated for one in tests) or _expects_failure(
                    script, step.done, step.fails_when.get(at, "")
                )
                skipped = reason_to_skip(script, checkout)
                if skipped != PROSE and (is_red or is_inverted or (stays_red and tests)):
                    skipped = _RED
            checks.append(Check(command=command, step=step.name, skipped=skipped))
    return tuple(checks), red_steps.leaves_tests_red(objective, steps, testing)


def _prepare(written: str, paths: ProjectPaths) -> tuple[str, Script | None, str]:
    """The command with the project's path as a variable; and its parse, or why there is none."""
    if len(written) > MAX_CHARACTERS:
        return written, None, f"it is longer than {MAX_CHARACTERS // 2**10} KB"
    if "\0" in written or MARK.search(written):
        return written, None, PROSE
    marked, originals = _marked(written, paths)
    try:
        script = Script(marked)
    except (UnreadableCallError, RecursionError):
        return written, None, "it is too intricate to read"
    searched = "".join(t for one in script.commands if one.program in SEARCHERS for t in one.texts)
    references = {
        found: original if found in searched else _reference(script.quotes.get(found, [""]))
        for found, original in originals.items()
    }
    if None in references.values():
        return written, None, "it has the project's path where no variable can stand"
    return MARK.sub(lambda match: references[match[0]] or "", marked), script, ""


def _marked(command: str, paths: ProjectPaths) -> tuple[str, dict[str, str]]:
    """The command with a mark for each path of the project, and what each mark replaced."""
    result, originals, position = "", dict[str, str](), 0
    for start, end, stop in paths.roots_in(command):
        if start < position:
            continue
        root = command[start:end]
        originals[found := mark(len(originals))] = root
        # A quote that opens or closes within the path must still do so.
        odd = [q for q in "\"'" if len(re.findall(rf"(?:^|/){q}|{q}(?=/|$)", root)) % 2]
        result += command[position:start] + found + "".join(odd)
        position = end
        if re.search(r"\\\w", root):  # a Windows path
            result += re.sub(r"\\+(?=[\w.\[(@])", "/", command[end:stop])
            position = stop
    marked = result + command[position:]
    return _LITERAL_HEREDOC.sub(_expanding, marked) if originals else marked, originals


def _expanding(heredoc: re.Match[str]) -> str:
    """A quoted here-document as one that has the same text, and in which a variable can stand."""
    opening, delimiter, rest, body = heredoc.groups()
    if not MARK.search(body):
        return heredoc[0]
    return f"{opening}{delimiter}{rest}{_escaped(body, '<<')}"


def _reference(quotes: Sequence[str]) -> str | None:
    """The variable as the innermost shell must get it, kept safe from the shells around that."""
    reference = _REFERENCES.get(quotes[-1])
    for quote in reversed(quotes[:-1]):
        reference = reference and _escaped(reference, quote)
    return reference


def _escaped(text: str, quote: str) -> str:
    if quote == "'":
        return text.replace("'", "'\\''")
    return re.sub(_SPECIAL[quote], r"\\\g<0>", text) if quote in _SPECIAL else text


def _expects_failure(script: Script, done: str, fails_when: str) -> bool:
    """Whether the plan says of this one command that it should not succeed."""
    if _SUCCESS_IS_FAILURE.fullmatch(fails_when[:100]):
        return True
    if any(map(runs_tests, script.commands)):
        return any(map(_EXPECTS_FAILURE.search, script.comments))
    last = script.commands[-1] if script.commands else None
    if not last or last.program not in SEARCHERS or not last.texts:
        return False
    if re.search(r"(?<!\S)!\s|\|\||\$\(", script.source):  # it reads the exit status itself
        return False
    # A search that is meant to find nothing exits with 1.
    sought = re.escape(last.texts[0][:200])
    finds_nothing = rf"\bzero \W?{sought}|{sought}[^.;]{{0,80}} (?:returns|finds) (?:no|zero|0)"
    return bool(re.search(finds_nothing, done[:4000]))
