"""Hermes's `delegate_task` tool. 0.19.0 accepts a model for each child, and ignores it."""

from router.system.lenient_json import Document, items, table, text

LANE = "hermes"
TOOL = "delegate_task"
CHANNEL = "hermes-delegate-task-model"


def single(goal: str, model: str | None) -> Document:
    return {"goal": goal, **({"model": model} if model else {})}


def batch(tasks: list[Document]) -> Document:
    return {"tasks": tasks}


def parent_arguments(model: str, prompt: str) -> tuple[str, ...]:
    """Return the arguments that start an agent whose only tool is `delegate_task`."""
    unattended = ("--quiet", "--cli", "--source", "tool")
    return "chat", "--toolsets", "delegation", "--model", model, *unattended, f"--query={prompt}"


def offers_model(body: Document) -> bool:
    """Whether a Chat Completions request gives the tool a `model`, alone and in a batch."""
    tool = next((it for it in items(body, "tools") if text(it, "function", "name") == TOOL), None)
    parameters = table(tool, "function", "parameters", "properties")
    return "model" in parameters and "model" in table(parameters, "tasks", "items", "properties")
