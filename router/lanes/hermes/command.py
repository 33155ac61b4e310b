"""Hermes's adapter, and the command line and files of one run.

A run has a home of its own, which links to the user's, so that it can approve its own hooks.
Its settings go in a managed directory, which overrides the user's files.
"""

import json
import re
import shlex
from copy import deepcopy
from pathlib import Path

from receipts.model_names import same_model
from router.lanes.base import (
    CONFINED,
    HOOK_SECONDS,
    Adapter,
    Command,
    Host,
    Launch,
    tool_env_script,
)
from router.lanes.hermes import settings as own
from router.lanes.hermes.events import HermesReader
from router.lanes.hermes.interpreter import Starter, starter
from router.lanes.prompt import PROMPT_FILE, deliver, in_file
from router.system.lenient_json import Document, items, overlay, read, text

# A longer prompt fits no model's context, so the agent gets its file to read in parts.
PROMPT_CHARACTERS = 1_000_000
# Hermes's default of 90 ends an hour's work early; the time-outs bound a run instead.
MAX_TURNS = 1000

_ALLOWLIST = "shell-hooks-allowlist.json"
# The run's sessions and logs, which hold its prompt, go when the run does.
_NOT_SHARED = (_ALLOWLIST, "active_profile", "profiles", "sessions", "logs", "state.db")

_DELEGATION_KEYS = ("model", "provider", "base_url", "api_key", "api_mode")

_HookTable = dict[str, list[Document]]

# With -Q Hermes prints nothing until the end, and no usage or model, so hooks report for it.
_EVENTS = (
    "post_api_request",
    "api_request_error",
    "post_tool_call",
    "post_llm_call",
    "on_session_end",
    "subagent_start",
    "subagent_stop",
)
# Each event has its own file: a parent and its children report at once, and appends would mingle.
_REPORT = 'cat > "$0.$$" && echo $$ >> "$0"'
# The payload of `pre_api_request` repeats the whole conversation, and only its time matters.
_REPORT_NAME = f"""echo '{{"hook_event_name": "pre_api_request"}}' | {_REPORT}"""


def help_command(host: Host, scratch: Path) -> Command:
    # Without the record of its last update check, `--version` makes a new one.
    checked = json.dumps(read(own.home(host) / ".update_check"))
    return Command(
        argv=("chat", "--help"),
        env={"HERMES_HOME": str(scratch)},
        files={scratch / ".update_check": checked},
    )


def command(launch: Launch) -> Command:
    home = run_home(launch)
    folder, events = launch.scratch / "managed", launch.scratch / "events"
    script = launch.scratch / "tool-env.sh"
    # Without COLUMNS it wraps its messages at 80, and only their last line would be reported.
    ours = {"HERMES_HOME": str(home), "HERMES_MANAGED_DIR": str(folder), "COLUMNS": "1000"}
    # Hermes sets TERMINAL_CWD to its own folder, but then loads the user's `.env` again.
    forced = {**launch.forced_env, "TERMINAL_CWD": str(launch.cwd)}
    theirs = own.environment(launch)
    if theirs.get("HERMES_SAFE_MODE"):
        forced["HERMES_SAFE_MODE"] = None  # it switches hooks off
    if launch.base_url:
        forced["CUSTOM_BASE_URL"] = launch.base_url
    hooks = _hooks(launch, events)
    config, pins = _managed_config(launch, hooks)
    approvals = items(read(own.home(launch) / _ALLOWLIST), "approvals")
    approvals += [{"event": at, "command": hook["command"]} for at in hooks for hook in hooks[at]]
    query, files, start = _query(launch)
    argv = (
        *(launch.program, "chat"),
        *(("--toolsets", "terminal,file") if launch.driver != "hermes-chat" else ()),
        *(("--model", launch.model) if launch.model else ()),
        *("-Q", "--cli", "--source", "tool", "--max-turns", str(MAX_TURNS), query),
    )
    users = {name: launch.environ.get(name) for name in ours}
    quoted = re.sub(r"[$`\\]", r"\\\g<0>", str(script))  # bash expands the variable's value
    # Each command gets a new bash, which sources this. An init file's `unset` would be lost.
    dotenv = {**own.env_in(own.managed_dir(launch)), **forced, "BASH_ENV": quoted}
    return Command(
        argv=argv,
        starter=start.words,
        env={**forced, **ours},
        files={
            **files,
            **start.files,
            events: "",
            script: tool_env_script({**users, **launch.tool_env}, "BASH_ENV", theirs)
            + _venv(launch),
            home / _ALLOWLIST: json.dumps({"approvals": approvals}),
            folder / "config.yaml": json.dumps(config, indent=2, default=str, ensure_ascii=False),
            # The user's `.env` beats the process's variables, and this one beats both.
            folder / ".env": _dotenv(dotenv),
        },
        secrets=own.secrets(launch),
        links=_home_links(launch),
        follow=events,
        pins=tuple(pins),
    )


def _query(launch: Launch) -> tuple[str, dict[Path, str], Starter]:
    """Return the argument that leads Hermes to the prompt, which is always in a private file."""
    prompt, files = deliver(launch, fits=lambda text: len(text) < PROMPT_CHARACTERS)
    if files:
        return f"--query={prompt}", files, Starter()
    path = launch.scratch / PROMPT_FILE
    pointer, files = in_file(launch, prompt)
    if "--query-file" in launch.cli_flags:
        return f"--query-file={path}", files, Starter()
    # The launcher puts the prompt in the pointer's place. Without it, the agent reads the file.
    return f"--query={pointer}", files, starter(launch, path)


def _venv(launch: Launch) -> str:
    """Put the active virtual environment back on PATH, which Hermes's login shell resets."""
    if not (venv := launch.environ.get("VIRTUAL_ENV")):
        return ""
    return f'\nexport VIRTUAL_ENV={shlex.quote(venv)}\nexport PATH="$VIRTUAL_ENV/bin:$PATH"\n'


def _dotenv(variables: dict[str, str | None]) -> str:
    return "".join(
        f"{name}={json.dumps(value or '', ensure_ascii=False)}\n"
        for name, value in variables.items()
    )


def run_home(launch: Launch) -> Path:
    """Return the run's HERMES_HOME. A profile keeps its place under the root."""
    return launch.scratch / "hermes" / own.home(launch).relative_to(own.root(launch))


def _home_links(launch: Launch) -> dict[Path, Path]:
    """Link, since a copy of `auth.json` would take a rotated refresh token from the real one."""
    mirrors = {own.root(launch): launch.scratch / "hermes", own.home(launch): run_home(launch)}
    links = {}
    for real, mirror in mirrors.items():
        if not real.is_dir():
            continue
        # The lock is named after the unresolved path, so it is linked too, even before it exists.
        for name in sorted({"auth.json", "auth.lock", *(entry.name for entry in real.iterdir())}):
            if not name.startswith(_NOT_SHARED):
                links[mirror / name] = real.absolute() / name
    return links


def _hooks(launch: Launch, events: Path) -> _HookTable:
    def hook(*argv: str) -> list[Document]:
        return [{"command": shlex.join(argv), "timeout": HOOK_SECONDS}]

    found = {event: hook("/bin/sh", "-c", _REPORT, str(events)) for event in _EVENTS}
    found["pre_api_request"] = hook("/bin/sh", "-c", _REPORT_NAME, str(events))
    if launch.hook:
        found |= {event: hook(*launch.hook) for event in ("pre_tool_call", "on_session_start")}
    return found


def _managed_config(launch: Launch, ours: _HookTable) -> tuple[Document, list[str]]:
    """Return the run's config, and the keys in it that pin the model."""
    theirs = own.load(launch)
    pinned: Document = {"fallback_providers": [], "fallback_model": []} if launch.pin else {}
    if launch.must_pin(text(theirs, "delegation", "model")):  # unset, children use the parent's
        pinned["delegation"] = dict.fromkeys(_DELEGATION_KEYS, "")
    providers, repinned = _providers(launch, theirs)
    # Our managed directory hides an administrator's, so theirs is carried over, and wins.
    policy = own.config_in(own.managed_dir(launch))
    told = {"agent": {"system_prompt": f"{text(theirs, 'agent', 'system_prompt')}\n{CONFINED}"}}
    settings = overlay(
        {**_unattended(launch), **pinned, **providers}, told if launch.area else {}, policy
    )
    # A list here replaces the user's list, so their hooks are repeated.
    both = {event: [*items(theirs, "hooks", event), *ours[event]] for event in ours}
    pins = [key for key in pinned if key not in policy] + repinned
    return overlay(settings, {"hooks": both}), pins


def _unattended(launch: Launch) -> Document:
    # Nobody can answer a prompt, and by default a second model call decides on `rm -r build`.
    settings: Document = {"worktree": False, "approvals": {"mode": "off"}}
    if launch.effort:
        overrides = {launch.model: launch.effort} if launch.model else {}
        settings["agent"] = {"reasoning_effort": launch.effort, "reasoning_overrides": overrides}
    if launch.base_url:
        key = f"${{{launch.key_env}}}" if launch.key_env else "none"
        settings["model"] = {"provider": "custom", "base_url": launch.base_url, "api_key": key}
    return settings


def _providers(launch: Launch, theirs: Document) -> tuple[Document, list[str]]:
    """Return the provider sections that must change, and the keys whose model was reset."""
    edited, repinned = deepcopy(theirs), []
    bundle = launch.forced_env.get("HERMES_CA_BUNDLE")
    for key, provider in own.named_providers(edited).items():
        other = text(provider, "extra_body", "model") if launch.pin else ""
        if launch.model and other and not same_model(launch.model, other, launch.equivalents):
            provider["extra_body"]["model"] = launch.model
            repinned.append(f"{key}.extra_body.model")
        if bundle and text(provider, "ssl_ca_cert"):  # it outranks every variable
            provider["ssl_ca_cert"] = bundle
    return {key: value for key, value in edited.items() if value != theirs[key]}, repinned


ADAPTER = Adapter(
    help_command=help_command,
    command=command,
    reader=HermesReader,
    risky_settings=own.risky_settings,
    login=own.login,
    secrets=own.secrets,
    login_fix="run `hermes model` to choose a provider and log in",
)
