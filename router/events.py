"""What a `watch` function is told while an agent runs. A phase adds the events of its tasks."""

from collections.abc import Callable

from attrs import frozen

from receipts.schema import CallClass, Receipt


@frozen(kw_only=True)
class Event:
    """The base of all events. Later releases add more, so ignore those that you do not know."""

    task: str | None = None
    """In a phase, the id of the task that the event is about."""


@frozen
class RunStarted(Event):
    """A run begins. The receipt has its id and agent, and no evidence yet."""

    receipt: Receipt


@frozen
class ToolStarted(Event):
    """The agent called a tool. The text names the tool and its command or file."""

    text: str


@frozen
class AgentSpoke(Event):
    """The agent wrote prose, which may or may not be its final answer."""

    text: str


@frozen
class Notice(Event):
    """Something that the user should know, such as a retry or a wait."""

    text: str


@frozen
class ModelSeen(Event):
    """The CLI named a model for the first time. That is its own word, and not proof."""

    model: str
    call_class: CallClass


@frozen
class RunFinished(Event):
    """A receipt has its outcome. In a phase that is after the work is merged or rejected."""

    receipt: Receipt


Activity = ToolStarted | AgentSpoke | Notice
"""The events that a CLI's own output gives rise to."""

Watch = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The `watch` of a caller that gives none."""
