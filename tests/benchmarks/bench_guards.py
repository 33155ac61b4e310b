"""A verdict during a dispatch: the hook that the CLI starts, against a bare interpreter."""

import asyncio
import json
import sys
from functools import partial

from paired import MODELBIND, command, compare

from router.runs.attachments.guards import guarding
from router.runs.prepare import draft_receipt, prepare
from router.runs.request import Request
from router.runs.scratch import private_folder
from router.scripted.stage import staged

USUAL = "cd src && pytest -q 2>&1 | tail -5 > ../out.txt; git commit -am 'Explain git push'"
CASES = {
    "allowed": (USUAL, False),
    "denied": ("bash -c 'X=1 git push'", True),
    "ten times the size": ("\n".join([USUAL] * 10), False),
}


def payload(stage, shell):
    call = {"tool_name": "Bash", "tool_input": {"command": shell}, "cwd": str(stage.project)}
    return json.dumps(call).encode()


def measure(stage, hook):
    bare = command(sys.executable, "-c", "pass", env=stage.environ)
    for name, (shell, denied) in CASES.items():
        verdict = command(*hook, input=payload(stage, shell), env=stage.environ)
        answer = verdict().stdout
        assert b"external-write-fence" in answer if denied else answer == b"{}\n", answer
        compare(
            f"guard verdict, {name} / `python -c pass`", verdict, bare, rounds=60, target="1.6x"
        )
    alone = partial(command, cwd=stage.project, env=stage.environ, input=payload(stage, USUAL))
    compare(
        "`guard --lane claude` / `python -c pass`",
        alone(MODELBIND, "guard", "--lane", "claude"),
        bare,
    )


async def during_a_dispatch(stage):
    config, request = stage.config(), Request(agent="executor", prompt="Work.", model="opus")
    prepared = prepare(config, request)
    with private_folder(prepared.launch.scratch):
        async with guarding(config, prepared, draft_receipt(request), print) as guard:
            await asyncio.to_thread(measure, stage, guard.extend(prepared.launch).hook)


def main():
    with staged({}) as stage:
        asyncio.run(during_a_dispatch(stage))


if __name__ == "__main__":
    main()
