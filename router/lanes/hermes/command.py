"""The command line for Hermes, and the files of its run."""

import json
import re
import time
from pathlib import Path

from router.lanes.base import Command, Host, Launch
from router.lanes.hermes import managed
from router.lanes.hermes import settings as own
from router.lanes.hermes.overlay import ALLOWLIST, overlay
from router.lanes.prompt import deliver, restoring_script
from router.system.lenient_json import items, read

# Linux allows 128 KiB for one argument.
ARGUMENT_BYTES = 130_000
# Hermes's default of 90 ends an hour's work early; the time-outs bound a run instead.
MAX_TURNS = 1000


def probe(host: Host, scratch: Path) -> Command:
    # Without its note of the last update check, `--version` makes a new one.
    checked = json.dumps(read(own.home(host) / ".update_check"))
    return Command(
        argv=("chat", "--help"),
        env={"HERMES_HOME": str(scratch)},
        files={scratch / ".update_check": checked},
    )


def offline(host: Host, url: str) -> Command:
    model = {"provider": "custom", "base_url": f"{url}/v1", "api_key": "invented-hermes-key"}
    config = {"model": model | {"default": "scripted-default", "context_length": 1_000_000}}
    checked = {"ts": time.time(), "behind": 0, "rev": None, "ver": "0.19.0"}
    return Command(
        argv=(),
        env={"TIRITH_ENABLED": "0", "HERMES_DISABLE_LAZY_INSTALLS": "1"},
        files={
            own.home(host) / "config.yaml": json.dumps(config, indent=2),
            own.home(host) / ".update_check": json.dumps(checked),
        },
    )


def command(launch: Launch) -> Command:
    home, links = overlay(launch)
    folder, events = launch.scratch / "managed", launch.scratch / "events"
    script = launch.scratch / "tool-env.sh"
    homes = {"HERMES_HOME": str(home), "HERMES_MANAGED_DIR": str(folder)}
    forced = dict(launch.forced_env)
    theirs = own.environment(launch)
    if theirs.get("HERMES_SAFE_MODE"):
        forced["HERMES_SAFE_MODE"] = None  # it switches hooks off
    if launch.base_url:
        forced["CUSTOM_BASE_URL"] = launch.base_url
    hooks = managed.hooks(launch, events)
    config, pins = managed.config(launch, hooks)
    approvals = items(read(own.home(launch) / ALLOWLIST), "approvals") + [
        {"event": event, "command": hook["command"]} for event in hooks for hook in hooks[event]
    ]
    query, files = _query(launch)
    argv = (
        *(launch.program, "chat"),
        *(("--toolsets", "terminal,file") if launch.driver != "hermes-chat" else ()),
        *(("--model", launch.model) if launch.model else ()),
        *("-Q", "--cli", "--source", "tool", "--max-turns", str(MAX_TURNS), query),
    )
    given_back = {name: launch.environ.get(name) for name in homes}
    quoted = re.sub(r"[$`\\]", r"\\\g<0>", str(script))  # bash expands the variable's value
    # Each command gets a new bash, which sources this. An init file's `unset` would be lost.
    dotenv = {**own.env_in(own.managed_dir(launch)), **forced, "BASH_ENV": quoted}
    return Command(
        argv=argv,
        prompt_at=None if files else len(argv) - 1,
        env={**forced, **homes},
        files={
            **files,
            events: "",
            script: restoring_script({**given_back, **launch.tool_env}, "BASH_ENV", theirs),
            home / ALLOWLIST: json.dumps({"approvals": approvals}),
            folder / "config.yaml": json.dumps(config, indent=2, default=str, ensure_ascii=False),
            # The user's `.env` beats the process's variables, and this one beats both.
            folder / ".env": _dotenv(dotenv),
        },
        secrets={**theirs, **own.keys_in(own.load(launch))},
        links=links,
        follow=events,
        pins=tuple(pins),
    )


def _query(launch: Launch) -> tuple[str, dict[Path, str]]:
    prompt, files = deliver(
        launch, fits=lambda text: len(text.encode()) < ARGUMENT_BYTES and "\0" not in text
    )
    if files and "--query-file" in launch.features:
        return f"--query-file={next(iter(files))}", files
    return f"--query={prompt}", files  # one argument, or a leading dash would be a flag


def _dotenv(variables: dict[str, str | None]) -> str:
    return "".join(
        f"{name}={json.dumps(value or '', ensure_ascii=False)}\n"
        for name, value in variables.items()
    )
