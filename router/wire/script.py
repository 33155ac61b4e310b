"""What a scripted model does, turn by turn, in words that fit every API."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from attrs import evolve, field, frozen

from router.wire.request import ModelRequest


@frozen
class Step:
    """One reply. With no `shell`, `tool` or `status`, it is the final answer."""

    text: str = "done"
    shell: str | None = None
    """Run this with whichever shell tool the request offers."""
    tool: str | None = None
    input: Mapping[str, Any] | str = field(factory=dict)
    """A string makes a free-form call, as Responses has for `apply_patch`."""
    namespace: str | None = None

    status: int = 200
    message: str = "scripted error"
    code: str | None = None
    headers: Mapping[str, str] = field(factory=dict)
    cut: bool = False
    """Drop the connection in mid-answer."""
    stream_error: str | None = None
    """Answer 200, then send an error event of this type."""
    stop: str | None = None
    """The stop reason, in the API's own word."""
    delay: float = 0
    served: str | None = None
    """The model that the reply names, if not the one that was asked for."""

    times: int = 1
    repeat: bool = False
    if_model: str | None = None
    when: Callable[[ModelRequest], bool] | None = None
    side: bool = False
    """For requests that offer no tools, which no other step answers."""

    def fits(self, request: ModelRequest, has_tools: bool) -> bool:
        return (
            self.side != has_tools
            and self.if_model in (None, request.model)
            and (self.when is None or self.when(request))
        )


Director = Callable[[ModelRequest], Step | Sequence[Step]]
"""Answers a request with a step, or with all the steps of that request's conversation."""


class Script:
    """Each request takes the first step that fits and is not used up, else the answer `done`."""

    def __init__(self, steps: Iterable[Step] | Director = ()) -> None:
        self._steps = steps if callable(steps) else list(steps)

    def next(self, request: ModelRequest) -> Step:
        if request.warm_up:
            return Step()
        # On a WebSocket, a later turn carries only what is new.
        has_tools = bool(request.tools or request.body.get("previous_response_id"))
        if not isinstance(self._steps, list):
            return _directed(self._steps, request) if has_tools else Step()
        for at, step in enumerate(self._steps):
            if step.fits(request, has_tools):
                if not step.repeat:
                    left = [evolve(step, times=step.times - 1)] if step.times > 1 else []
                    self._steps[at : at + 1] = left
                return step
        return Step()


def _directed(director: Director, request: ModelRequest) -> Step:
    steps = director(request)
    if isinstance(steps, Step):
        return steps
    done = len(request.tool_results)
    return steps[done] if done < len(steps) else Step()
