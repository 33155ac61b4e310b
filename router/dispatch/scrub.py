"""A provider's error can quote the request, and a receipt holds no prompt and no secret."""

from collections.abc import Mapping

from receipts.redaction.redact import redact
from router.lanes.run_state import Activity

_SHORTEST_PROMPT = 8
_QUOTE = 24
_LONGEST_ACTIVITY = 8192


def shown(activity: Activity, prompt: str, secrets: Mapping[str, str]) -> Activity:
    """A notice can end up in a receipt's notes, and a tool call in a log."""
    text = redact(activity.text[:_LONGEST_ACTIVITY], secrets)
    return Activity(
        activity.kind, without_quotes(text, prompt) if activity.kind == "notice" else text
    )


def without_quotes(message: str, prompt: str) -> str:
    """`message`, with each stretch that also stands in `prompt` replaced."""
    prompt = " ".join(prompt.split())
    size = min(_QUOTE, len(prompt))
    if size < _SHORTEST_PROMPT:
        return message
    pieces: list[str] = []
    done = 0
    for start in range(len(message) - size + 1):
        if message[start : start + size] in prompt:
            if start > done or not pieces:
                pieces += message[done:start], "[prompt]"
            done = start + size
    return "".join(pieces) + message[done:]
