"""Hermes's settings for one run. They go in a managed directory, which beats the user's files."""

import shlex
from copy import deepcopy
from pathlib import Path

from receipts.model_names import same_model
from router.lanes.base import HOOK_SECONDS, Launch
from router.lanes.hermes import settings as own
from router.system.lenient_json import Document, items, overlay, text

Hooks = dict[str, list[Document]]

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
# A file each, since a parent and its children report at once, and long appends would mingle.
_REPORT = 'cat > "$0.$$" && echo $$ >> "$0"'
# This one's payload repeats the whole conversation, and only its time matters.
_REPORT_NAME = f"""echo '{{"hook_event_name": "pre_api_request"}}' | {_REPORT}"""


def hooks(launch: Launch, events: Path) -> Hooks:
    def hook(*argv: str) -> list[Document]:
        return [{"command": shlex.join(argv), "timeout": HOOK_SECONDS}]

    found = {event: hook("/bin/sh", "-c", _REPORT, str(events)) for event in _EVENTS}
    found["pre_api_request"] = hook("/bin/sh", "-c", _REPORT_NAME, str(events))
    if launch.hook:
        found |= {event: hook(*launch.hook) for event in ("pre_tool_call", "on_session_start")}
    return found


def config(launch: Launch, ours: Hooks) -> tuple[Document, list[str]]:
    """The run's config, and the keys in it that pin the model."""
    theirs = own.load(launch)
    fallbacks: Document = {"fallback_providers": [], "fallback_model": []} if launch.pin else {}
    providers, repinned = _providers(launch, theirs)
    # Our managed directory hides an administrator's, so theirs is carried over, and wins.
    policy = own.config_in(own.managed_dir(launch))
    settings = overlay({**_unattended(launch), **fallbacks, **providers}, policy)
    # A list replaces the user's, so each of these repeats theirs.
    both = {event: [*items(theirs, "hooks", event), *ours[event]] for event in ours}
    pins = [key for key in fallbacks if key not in policy] + repinned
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
    """The sections of named providers that must change, and the models that were put back."""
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
