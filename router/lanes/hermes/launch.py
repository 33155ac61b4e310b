"""The command line for Hermes, and its per-run settings, which go in a managed directory."""

import json
import shlex
import time
from copy import deepcopy
from pathlib import Path

from receipts.names import same_model
from router.lanes.adapter import HOOK_SECONDS, Command, Host, Launch
from router.lanes.delivery import deliver, restoring_script
from router.lanes.documents import Document, items, merged, read, table
from router.lanes.hermes import settings as own
from router.lanes.hermes.overlay import ALLOWLIST, overlay

# Linux allows 128 KiB for one argument.
ARGUMENT_BYTES = 130_000
# Hermes's default of 90 ends an hour's work early; the time-outs bound a run instead.
MAX_TURNS = 1000

# With -Q Hermes prints nothing until the end, and no usage or model, so hooks report for it.
_EVENTS = (
    "post_api_request",
    "api_request_error",
    "post_tool_call",
    "post_llm_call",
    "on_session_end",
)
_APPEND = '{ cat; echo; } >> "$0"'
# This one's payload repeats the whole conversation, and only its time matters.
_APPEND_NAME = """echo '{"hook_event_name": "pre_api_request"}' >> "$0\""""
_DEFAULT_SHELL_FILES = ["~/.profile", "~/.bash_profile", "~/.bashrc"]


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
    managed, events = launch.scratch / "managed", launch.scratch / "events.jsonl"
    theirs, hooks = own.load(launch), _hooks(launch, events)
    pinned = _pinned(launch, theirs) if launch.pin else {}
    env = {**launch.forced_env, "HERMES_HOME": str(home), "HERMES_MANAGED_DIR": str(managed)}
    forced = {name: value or "" for name, value in launch.forced_env.items()}
    if own.environment(launch).get("HERMES_SAFE_MODE"):
        env["HERMES_SAFE_MODE"] = forced["HERMES_SAFE_MODE"] = ""  # it switches hooks off
    if launch.base_url:
        forced["CUSTOM_BASE_URL"] = launch.base_url
    script = launch.scratch / "tool-env.sh"
    tool_env = {name: launch.environ.get(name) for name in ("HERMES_HOME", "HERMES_MANAGED_DIR")}

    # Our managed directory hides an administrator's, so theirs is carried over, and wins.
    policy = own.managed_dir(launch)
    config = merged(merged(_unattended(launch), pinned), own.config_in(policy))
    config = merged(
        config, {"terminal": {"shell_init_files": [*_shell_files(theirs), str(script)]}}
    )
    config["hooks"] = {  # a list replaces the user's, so theirs is repeated
        event: [*items(theirs, "hooks", event), *ours] for event, ours in hooks.items()
    } | {event: it for event, it in table(config, "hooks").items() if event not in hooks}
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
    return Command(
        argv=argv,
        prompt_at=None if files else len(argv) - 1,
        env=env,
        files={
            **files,
            events: "",
            script: restoring_script({**tool_env, **launch.tool_env}),
            home / ALLOWLIST: json.dumps({"approvals": approvals}),
            managed / "config.yaml": json.dumps(config, indent=2, default=str, ensure_ascii=False),
            managed / ".env": _dotenv(own.env_in(policy) | forced),
        },
        links=links,
        follow=events,
        pins=tuple(pinned),
    )


def _query(launch: Launch) -> tuple[str, dict[Path, str]]:
    prompt, files = deliver(
        launch, fits=lambda text: len(text.encode()) < ARGUMENT_BYTES and "\0" not in text
    )
    if files and "--query-file" in launch.features:
        return f"--query-file={next(iter(files))}", files
    return f"--query={prompt}", files  # one argument, or a leading dash would be a flag


def _unattended(launch: Launch) -> Document:
    # Nobody can answer a prompt, and by default a second model call decides on `rm -r build`.
    config: Document = {"worktree": False, "approvals": {"mode": "off"}}
    if launch.effort:
        overrides = {launch.model: launch.effort} if launch.model else {}
        config["agent"] = {"reasoning_effort": launch.effort, "reasoning_overrides": overrides}
    if launch.base_url:
        key = f"${{{launch.key_env}}}" if launch.key_env else "none"
        config["model"] = {"provider": "custom", "base_url": launch.base_url, "api_key": key}
    return config


def _pinned(launch: Launch, theirs: Document) -> Document:
    pinned: Document = {"fallback_providers": [], "fallback_model": []}
    edited = deepcopy(theirs)
    for key, provider in own.body_models(edited):
        body = provider["extra_body"]
        if launch.model and not same_model(launch.model, body["model"], launch.equivalents):
            body["model"] = launch.model
            section = key.partition(".")[0]
            pinned[section] = edited[section]
    return pinned


def _hooks(launch: Launch, events: Path) -> dict[str, list[Document]]:
    def hook(*argv: str) -> Document:
        return {"command": shlex.join(argv), "timeout": HOOK_SECONDS}

    hooks = {event: [hook("/bin/sh", "-c", _APPEND, str(events))] for event in _EVENTS}
    hooks["pre_api_request"] = [hook("/bin/sh", "-c", _APPEND_NAME, str(events))]
    if launch.hook:
        hooks |= {event: [hook(*launch.hook)] for event in ("pre_tool_call", "on_session_start")}
    return hooks


def _shell_files(theirs: Document) -> list[str]:
    """What Hermes would source, since naming any file turns its defaults off."""
    automatic = table(theirs, "terminal").get("auto_source_bashrc", True)
    return items(theirs, "terminal", "shell_init_files") or _DEFAULT_SHELL_FILES * bool(automatic)


def _dotenv(variables: dict[str, str]) -> str:
    return "".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}\n" for name, value in variables.items()
    )
