"""The top of each stand-in CLI: it passes preflight, and has words for claude's events."""

import json
import sys

if "--version" in sys.argv or "--help" in sys.argv:
    print("9.9.9")
    sys.exit()

model = sys.argv[sys.argv.index("--model") + 1] if "--model" in sys.argv else None
prompt = sys.stdin.read()


def emit(**event):
    print(json.dumps(event), flush=True)


def turn(served=None, text="working"):
    content = [{"type": "text", "text": text}]
    emit(type="assistant", message={"model": served or model, "content": content})


def finish(answer="done", **fields):
    emit(**{"type": "result", "subtype": "success", "is_error": False, "result": answer, **fields})
