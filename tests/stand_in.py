"""The top of each stand-in CLI: it passes preflight, and has claude's hooks and events."""

import json
import os
import subprocess
import sys

if "--version" in sys.argv or "--help" in sys.argv:
    print("9.9.9")
    sys.exit()

model = sys.argv[sys.argv.index("--model") + 1] if "--model" in sys.argv else None
prompt = sys.stdin.read()


def run_hooks(event, **payload):
    """What the run's hooks for this event print."""
    if "--settings" not in sys.argv:
        return ""
    with open(sys.argv[sys.argv.index("--settings") + 1]) as file:  # noqa: PTH123
        groups = json.load(file).get("hooks", {}).get(event, ())
    given = json.dumps({"hook_event_name": event, "cwd": os.getcwd(), **payload})  # noqa: PTH109
    return "".join(
        subprocess.check_output(hook["command"], shell=True, input=given, text=True)
        for group in groups
        for hook in group["hooks"]
    )


def allowed(tool, **tool_input):
    return '"deny"' not in run_hooks("PreToolUse", tool_name=tool, tool_input=tool_input)


def emit(**event):
    print(json.dumps(event), flush=True)


def turn(served=None, text="working"):
    content = [{"type": "text", "text": text}]
    emit(type="assistant", message={"model": served or model, "content": content})


def finish(answer="done", **fields):
    emit(**{"type": "result", "subtype": "success", "is_error": False, "result": answer, **fields})
