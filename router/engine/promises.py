"""Rule 4: what a task promises, as its agent is told it, and as it is checked with no model."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from attrs import frozen

from receipts.reports.phrases import listed
from router.engine.source import Documents, Review, Terms
from router.engine.task import PROJECT_VARIABLE, Check, Task, covers
from router.errors import FailureKind, ModelbindError

if TYPE_CHECKING:  # a preview starts no process
    from router.system.shell import ShellResult


@frozen
class Unkept:
    """A promise that was not kept."""

    subject: str | Check
    text: str
    binding: bool
    """It fails the attempt, unless the agent has explained it. Others are only reported."""
    output: str = ""


def promised_files(task: Task, documents: Documents) -> list[str]:
    """The listed files that are the agent's to change, beside its report."""
    return [
        entry
        for entry in task.files
        if entry != task.output and not documents.is_progress(entry) and not _is_outside(entry)
    ]


def told_to_agent(task: Task, documents: Documents, terms: Terms) -> str:
    """The paragraph of the prompt that says what will be checked."""
    files = promised_files(task, documents)
    lists = {
        "These must exist, and are expected to change": [f for f in files if f not in task.deletes],
        "These are expected to be deleted": [entry for entry in files if entry in task.deletes],
        f"These must pass, run by bash with ${PROJECT_VARIABLE} as the project's folder": [
            check.command for check in task.checks if not check.skipped
        ],
    }
    blocks = [
        "\n".join([f"{heading}:", *(f"- {item}" for item in items)])
        for heading, items in lists.items()
        if items
    ]
    if not blocks:
        return ""
    opening = f"When you have finished, the {terms.task}'s promises are checked."
    if terms.explanations:
        blocks.append(
            f"If one cannot be kept, name that path, or that check's task, in "
            f"{terms.explanations}, and say why. Otherwise your work is not merged."
        )
    return "\n".join([opening, *blocks])


def unkept_files(
    task: Task,
    documents: Documents,
    *,
    exists: Callable[[str], bool],
    merged: Collection[str],
    unmerged: Collection[str],
    denied: Collection[str],
) -> Iterator[Unkept]:
    """Compare the listed files with the paths that changed, whether they will be merged or not.

    Raises if the agent changed nothing but its report.
    """
    files, changed = promised_files(task, documents), {*merged, *unmerged}
    work = (path for path in changed if not documents.holds(path) or _is_among(path, files))
    if files and not any(path != task.output for path in work):
        refused = f"; its writes to {listed(denied)} were denied" if denied else ""
        message = f"the agent changed none of {listed(files)}, nor any other file{refused}"
        raise ModelbindError(FailureKind.NO_WORK, message)
    for path in sorted(set(denied) - changed):
        yield Unkept(path, f"the write to {path} was denied", binding=True)
    for path in sorted(unmerged):
        yield Unkept(path, f"{path} was written, but is ignored or withheld", binding=False)
    for entry in files:
        if entry in task.deletes:
            if exists(entry):
                yield Unkept(entry, f"{entry} was not deleted", binding=False)
        elif entry in changed and not exists(entry):  # older plans list deletions here too
            yield Unkept(entry, f"{entry} was deleted", binding=False)
        elif entry in denied or any(covers(entry, path) for path in changed):
            continue
        elif "*" in entry or exists(entry):
            yield Unkept(entry, f"{entry} did not change", binding=False)
        else:
            yield Unkept(entry, f"{entry} is absent", binding=True)
    for entry in task.files:
        if _is_outside(entry) and entry not in changed:
            yield Unkept(entry, f"{entry} is outside the project, and was not checked", False)


def unkept_check(check: Check, ended: "ShellResult | None") -> Iterator[Unkept]:
    """`ended` is None for a check that was skipped."""
    name = f"the check `{check.command}`" + (f" of {check.step}" if check.step else "")
    if ended is None:
        yield Unkept(check, f"{name} was skipped: {check.skipped}", binding=False)
    elif ended.code != 0:
        how, _, output = str(ended).partition("\n")
        yield Unkept(check, f"{name} {how}", binding=True, output=output)


def reported(unkept: list[Unkept], review: Review, terms: Terms) -> list[str]:
    """What to tell the user and the verifier. Raises for a binding promise with no explanation."""
    if broken := [one for one in unkept if one.binding and not review.explains(one.subject)]:
        fix = terms.explanations and f"if that is meant, name it in {terms.explanations}"
        raise ModelbindError(FailureKind.UNKEPT_PROMISE, describe(broken), fix=fix or None)
    return [f"{one.text}; the agent explains it" if one.binding else one.text for one in unkept]


def describe(broken: list[Unkept]) -> str:
    details = (text for one in broken for text in (one.text, one.output) if text)
    return "a promise was not kept: " + "\n".join(details)


def _is_outside(entry: str) -> bool:
    return entry.startswith(("/", "~", "../"))


def _is_among(path: str, entries: Collection[str]) -> bool:
    return any(covers(entry, path) for entry in entries)
