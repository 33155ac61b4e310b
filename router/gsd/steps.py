"""Read a plan's `<task>` elements and the `<automated>` checks in them.

A plan only looks like XML: it holds bare `&` and `<`, and prose that mentions its own tags.
"""

import html
import re
import textwrap

from attrs import define, field

_NAMES = "task|name|action|automated|done|fails_when|objective"
_TAG = re.compile(
    rf"<(?:(?i:({_NAMES}))(?:\s[^<>]{{0,300}})?>|/(?i:({_NAMES}|verify))\s{{0,9}}>(?!`)|!--)|-->"
)
_ESCAPE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")
_FENCE = re.compile(r"\s*(?:```|~~~)[\w -]*")
_LABEL = re.compile(r"(?i)task\s*#?\d")


@define
class Step:
    """A `<task>`, or a check that stands outside any."""

    name: str = ""
    done: str = ""
    commands: list[str] = field(factory=list)
    fails_when: dict[int, str] = field(factory=dict)
    """What the plan calls a failure, by index in `commands`."""


def read_steps(text: str) -> tuple[str, list[Step]]:
    """A plan's objective, or else all that comes before its tasks; and its steps."""
    objective, steps, tasks = re.split(r"(?i)\btasks?\b", text[:4000])[0], list[Step](), 0
    step: Step | None = None
    for tag, content in _elements(re.sub(r"\r\n?", "\n", text)):
        if tag == "task":
            tasks += 1
            steps.append(step := Step(f"Task {tasks}"))
        elif tag == "/task":
            step = None
        elif tag == "objective":
            objective = content
        elif tag == "automated":
            if step is None:
                steps.append(Step(f"Check {len(steps) - tasks + 1}"))
            (step or steps[-1]).commands += map(_command, _children(content))
        elif step and tag == "name" and step.name == f"Task {tasks}":
            name = " ".join(_unescaped(content).split())
            step.name = name if _LABEL.match(name) else f"{step.name}: {name}".rstrip(": ")
        elif step and tag == "done":
            step.done = content
        elif step and tag == "fails_when":
            step.fails_when.setdefault(len(step.commands) - 1, content.strip())
    return objective, steps


def _elements(text: str) -> list[tuple[str, str]]:
    """The tags in order, with their text. What a comment or an `<action>` holds is an example."""
    found: list[tuple[str, str]] = []
    opened: dict[str, list[int]] = {"action": [], "comment": []}
    current, start = "", 0
    for match in _TAG.finditer(text):
        opens, closes = (match[1] or "").lower(), (match[2] or "").lower()
        if not (opens or closes):
            opens, closes = ("", "comment") if match[0] == "-->" else ("comment", "")
        if opens and _is_mentioned(text, match, opens):
            continue
        if current == "automated" and closes in ("automated", "verify", "task"):
            # A command may hold any other tag, and its own closing tag is sometimes left out.
            found.append((current, text[start : match.start()]))
            current = ""
        if current == "automated" and opens != "automated":
            continue
        if opens in opened:
            opened[opens].append(len(found))
        elif opened.get(closes):
            del found[opened[closes].pop() :]
        elif "task" in (opens, closes):
            found.append((opens or "/task", ""))
        elif closes and closes == current:
            found.append((current, text[start : match.start()]))
            current = ""
        elif opens and not match[0].endswith("/>"):
            current, start = opens, match.end()
    return found


def _is_mentioned(text: str, tag: re.Match[str], name: str) -> bool:
    """Whether an opening tag is being talked about, in quotes or in a sentence."""
    before = text[max(0, tag.start() - 200) : tag.start()].rpartition("\n")[2]
    if before.endswith(("`", "'", '"')):
        return True
    if name == "comment":
        return bool(before.strip()) and not before.rstrip().endswith(">")
    is_in_sentence = before.rstrip()[-1:].isalnum() or before.count("`") % 2 == 1
    rest = text[tag.end() : tag.end() + 2000].partition("\n")[0] if is_in_sentence else ""
    return is_in_sentence and f"</{name}" not in rest.lower()


def _children(content: str) -> list[str]:
    """The `<command>` elements that an `<automated>` holds, or else its own text."""
    if not content.lstrip().startswith("<command>"):
        return [content]
    return [child.partition("</command>")[0] for child in content.split("<command>")[1:]]


def _command(content: str) -> str:
    """The shell text of an `<automated>` element."""
    head, *sections = content.split("<![CDATA[")
    pieces = [_unescaped(_without_comments(head))]
    for section in sections:
        literal, _, rest = section.partition("]]>")
        pieces += [literal, _unescaped(rest)]
    lines = "".join(pieces).split("\n")
    fences = [at for at, line in enumerate(lines) if _FENCE.fullmatch(line)]
    if len(fences) > 1 and not any("<<" in line for line in lines[: fences[0]]):
        spans = zip(fences[::2], fences[1::2], strict=False)
        lines = ["", *(line for first, last in spans for line in lines[first + 1 : last])]
    # The first line follows the tag, so its indentation says nothing about the others'.
    first, *others = lines
    rest = textwrap.dedent("\n".join(others))
    return _without_backticks(f"{first}\n{rest}".strip())


def _without_comments(text: str) -> str:
    return re.sub(r"(?m)^[ \t]{0,80}<!--[^\n]{0,1000}?-->", "", text)


def _unescaped(text: str) -> str:
    """Undo XML's escapes, once. Left to itself, `html.unescape` would also change `&copy=1`."""
    return _ESCAPE.sub(lambda match: html.unescape(match[0]), text)


def _without_backticks(command: str) -> str:
    """Take off the backticks around a command, or around each of its lines."""
    for pieces in ([command], [line for line in command.split("\n") if line.strip()]):
        spans = [re.fullmatch(r"(?:[-*] )?(`{1,3})([^`]+)\1", piece.strip()) for piece in pieces]
        if all(spans):
            return "\n".join(span[2].strip() for span in spans if span)
    return command
