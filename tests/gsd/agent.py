# ruff: noqa: F821  (this is the body of a stand-in CLI: see tests/stand_in.py)
"""A stand-in executor and verifier. A plan's <do> element is the Python that it runs."""

import os
import re
import subprocess
import time
from pathlib import Path

target = Path(prompt.splitlines()[0])
name = re.sub(r"-?PLAN\.md$", "", target.name)
summary = target.with_name(target.name.replace("PLAN", "SUMMARY"))
shared = Path(os.environ["SHARED"])


def log(event):
    with (shared / "log").open("a") as file:
        entry = {"plan": name, "event": event, "model": model, "pid": os.getpid()}
        print(json.dumps(entry | {"cwd": str(Path.cwd()), "prompt": prompt}), file=file)


def sh(command):
    assert allowed("Bash", command=command), f"the guards denied {command}"
    subprocess.run(command, shell=True, check=True, stdout=sys.stderr)


def write(path, text=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"{name}\n" if text is None else text)


def work():
    write(f"{name}.txt")


def summarize(text="Done.\n\n## Self-Check: PASSED\n"):
    write(summary, text)


def commit():
    sh(f"git add -A && git commit -qm 'feat({name}): work'")


def once(label="once"):
    """True the first time that this plan asks."""
    flag = shared / f"{name}.{label}"
    return not flag.exists() and not flag.touch()


def signal(flag):
    (shared / flag).touch()


def wait_for(flag):
    deadline = time.monotonic() + 60
    while not (shared / flag).exists():
        assert time.monotonic() < deadline, f"{flag} never came"
        time.sleep(0.01)


def rate_limit(seconds):
    info = {"status": "rejected", "resetsAt": int(time.time() + seconds)}
    emit(type="rate_limit_event", rate_limit_info=info)
    finish("API Error: 429", is_error=True, api_error_status=429)
    sys.exit(1)


if target.name.endswith("VERIFICATION.md"):
    name, orders = "verification", shared / "verifier"
    script = (
        orders.read_text() if orders.exists() else "write(target, '---\\nstatus: passed\\n---')"
    )
else:
    script = re.search(r"(?s)<do>(.*)</do>", target.read_text())[1]
run_hooks("SessionStart")
log("start")
exec(script)
log("end")
turn()
finish(modelUsage={model: {"inputTokens": 100, "outputTokens": 10}} if model else {})
