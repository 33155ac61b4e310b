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
    """Starts an agent whose only tool is this one."""
    unattended = ("--quiet", "--cli", "--source", "tool")
    return "chat", "--toolsets", "delegation", "--model", model, *unattended, f"--query={prompt}"


def offers_model(body: Document) -> bool:
    """Whether a Chat Completions request describes the tool with a model in both of its forms."""
    tool = next((it for it in items(body, "tools") if text(it, "function", "name") == TOOL), None)
    parameters = table(tool, "function", "parameters", "properties")
    return "model" in parameters and "model" in table(parameters, "tasks", "items", "properties")
