"""claude's adapter, and the command line and settings file of one run."""

import json
import re
import shlex
from pathlib import Path

from receipts.model_names import CLAUDE_LINES
from router.lanes.base import (
    CONFINED,
    HOOK_SECONDS,
    Adapter,
    Command,
    Host,
    Launch,
    tool_env_script,
)
from router.lanes.claude import LANE
from router.lanes.claude import settings as own
from router.lanes.claude.events import ClaudeReader
from router.lanes.claude.hooks import APPROVAL
from router.lanes.prompt import deliver
from router.system.lenient_json import Document, items, table

# Near 4 MB claude gives up on a prompt without sending it.
PROMPT_CHARACTERS = 1_000_000

_HOOKS_OFF = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")
# claude applies a changed settings file at once, and one can name another model or endpoint.
_SETTINGS_FILES = "user_settings|project_settings|local_settings"
_KEEP_SETTINGS = {"type": "command", "command": "echo this run keeps its settings >&2; exit 2"}
_VERSIONED = re.compile(r"[^*?]*\d[^*?]*")
_READING = "Read,Skill,WebFetch,WebSearch"
_EDITING = "Edit,Write,NotebookEdit"
_WRITING = f"Bash,{_EDITING}".replace(",", "|")


def help_command(host: Host, scratch: Path) -> Command:
    return Command(argv=("--help",), env={"CLAUDE_CONFIG_DIR": str(scratch)})


def command(launch: Launch) -> Command:
    theirs = own.load(launch)
    prompt, files = deliver(launch, fits=lambda text: len(text) < PROMPT_CHARACTERS)
    pinned_env = _pinned_env(launch, theirs) if launch.pin else {}
    overrides = _identity_overrides(launch, theirs) if launch.pin else {}
    env = {**pinned_env, **_endpoint(launch), **launch.forced_env}
    settings: Document = {"modelOverrides": overrides} if overrides else {}
    if available := _available_models(launch, theirs):
        settings["availableModels"] = available
    if launch.base_url:
        settings["apiKeyHelper"] = ""
    if rules := _permission_rules(launch, theirs):
        settings["permissions"] = rules
    if launch.effort:
        env["CLAUDE_CODE_EFFORT_LEVEL"] = launch.effort  # it beats the flag
    if launch.hook:
        settings |= _hooks(launch)
        env |= {name: None for name in _HOOKS_OFF if name in theirs.env}
    if not launch.trusts_project:
        env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"  # so its rules are still read
    if launch.tool_env:
        script = launch.scratch / "tool-env.sh"
        files[script] = tool_env_script(launch.tool_env, "CLAUDE_ENV_FILE", theirs.env)
        env["CLAUDE_ENV_FILE"] = str(script)
    # An `env` block in the user's files beats the process's variables, and this one beats both.
    # It is a file because it can hold credentials. One value of a wrong type would void it whole.
    settings["env"] = {name: value or "" for name, value in env.items()}
    settings_file = launch.scratch / "settings.json"
    ignore_project = ("--setting-sources", "user", "--add-dir", str(launch.cwd))
    return Command(
        argv=(
            *(launch.program, "-p"),
            *(("--model", launch.model) if launch.model else ()),
            *(("--effort", launch.effort) if launch.effort else ()),
            *("--output-format", "stream-json", "--verbose"),
            *_permissions(launch),
            *("--permission-prompts", "none"),
            *(() if launch.trusts_project else ignore_project),
            *("--session-id", launch.session_id, "--settings", str(settings_file)),
        ),
        stdin=prompt,
        secrets=own.secrets(launch),
        env=env,
        files={**files, settings_file: json.dumps(settings, indent=2)},
        pins=(
            *pinned_env,
            *(f"modelOverrides.{model}" for model in overrides),
            *(["availableModels"] if available else []),
        ),
    )


def _permissions(launch: Launch) -> tuple[str, ...]:
    if launch.access == "read-only":
        allowed = f"Bash,{_READING}" if launch.area else _READING
        return (
            "--permission-mode",
            "dontAsk",
            "--allowedTools",
            allowed,
            "--disallowedTools",
            _EDITING,
        )
    # `bypassPermissions` refuses to start as root, which is what most CI containers are.
    allowed = f"Bash,{_EDITING},{_READING}" if launch.access == "full" else f"Bash,{_READING}"
    return "--permission-mode", "acceptEdits", "--allowedTools", allowed


def _permission_rules(launch: Launch, theirs: own.ClaudeSettings) -> Document:
    asked = (rule for file in theirs.files.values() for rule in items(file, "permissions", "ask"))
    rules = {
        "additionalDirectories": list(map(str, launch.writable)),
        # Nobody is there to be asked, and the hook cannot tell these from claude's own questions.
        "deny": [
            it for it in asked if _approves(launch) and str(it).startswith(("Bash(", "Edit("))
        ],
    }
    return {key: value for key, value in rules.items() if value}


def _approves(launch: Launch) -> bool:
    """Whether the hook answers claude's requests to change the files that it protects."""
    return bool(launch.listed) and launch.access != "read-only"


def _pinned_env(launch: Launch, theirs: own.ClaudeSettings) -> dict[str, str | None]:
    """Return the variables that stop claude from moving to another model."""
    env: dict[str, str | None] = {
        "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
        "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1",
    }
    if (body := own.extra_body_without_model(theirs)) is not None:
        env[own.EXTRA_BODY] = json.dumps(body) if body else None
    for name, alias in own.ALIAS_VARIABLES.items():
        target = theirs.env.get(name)
        is_bound = alias == (launch.model or "").removesuffix("[1m]")
        if is_bound and target and theirs.swaps(alias, target, launch.equivalents):
            env[name] = None
    if _pins_every_subagent(launch, theirs):
        env |= {"CLAUDE_CODE_SUBAGENT_MODEL": launch.model, "CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1"}
    return env


def _restricts_subagents(launch: Launch) -> bool:
    return launch.limits_subagents and (
        launch.pin_subagents or not all(map(launch.allows_model, CLAUDE_LINES))
    )


def _pins_every_subagent(launch: Launch, theirs: own.ClaudeSettings) -> bool:
    # Our `availableModels` would be merged with the user's, and so allow too much. And where an
    # alias points at another name, it would rule out the bound model itself.
    has_own_list = "availableModels" in theirs.values
    renames = "modelOverrides" in theirs.values or any(map(theirs.env.get, own.ALIAS_VARIABLES))
    all_or_none = launch.pin_subagents or has_own_list or renames or theirs.on_cloud
    return all_or_none and _restricts_subagents(launch)


def _available_models(launch: Launch, theirs: own.ClaudeSettings) -> list[str]:
    """Return the models that subagents may use. claude runs any other subagent on the bound one."""
    if not (launch.model and _restricts_subagents(launch)) or _pins_every_subagent(launch, theirs):
        return []
    lines = sorted(filter(launch.allows_model, CLAUDE_LINES))
    # An entry also stands for the versions that it starts, as `claude-sonnet-4-*` does.
    stems = (pattern.strip().rstrip("-.*") for pattern in launch.allowed_models or ())
    return list(dict.fromkeys([launch.model, *lines, *filter(_VERSIONED.fullmatch, stems)]))


def _identity_overrides(launch: Launch, theirs: own.ClaudeSettings) -> dict[str, str]:
    # Settings merge key by key, so an override is undone only by mapping its id to itself.
    return {
        model: model
        for model, target in table(theirs.values, "modelOverrides").items()
        if theirs.swaps(model, str(target), launch.equivalents)
    }


def _endpoint(launch: Launch) -> dict[str, str | None]:
    if not launch.base_url:
        return {}
    return {
        **dict.fromkeys((*LANE.credentials, *own.CLOUD_SWITCHES)),
        # Side calls and subagents would ask this endpoint for Claude's models.
        **dict.fromkeys(own.ALIAS_VARIABLES if launch.model else (), launch.model),
        "ANTHROPIC_BASE_URL": launch.base_url,
        # Never empty: without a token claude would send the stored login.
        "ANTHROPIC_AUTH_TOKEN": launch.environ.get(launch.key_env or "") or "none",
    }


def _hooks(launch: Launch) -> Document:
    hook = {"type": "command", "command": shlex.join(launch.hook), "timeout": HOOK_SECONDS}
    tell = [{"type": "command", "command": shlex.join(("echo", CONFINED))}] if launch.area else []
    approval = {APPROVAL: [{"matcher": _WRITING, "hooks": [hook]}]} if _approves(launch) else {}
    return {
        "disableAllHooks": False,
        "hooks": {
            "SessionStart": [{"hooks": [hook, *tell]}],
            "PreToolUse": [{"matcher": "*", "hooks": [{**hook, "onFailure": "block"}]}],
            **approval,
            "ConfigChange": [{"matcher": _SETTINGS_FILES, "hooks": [_KEEP_SETTINGS]}],
        },
    }


ADAPTER = Adapter(
    help_command=help_command,
    command=command,
    reader=ClaudeReader,
    risky_settings=own.risky_settings,
    login=own.login,
    secrets=own.secrets,
    login_fix="run `claude auth login`, or set ANTHROPIC_API_KEY",
)
