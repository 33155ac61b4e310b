"""codex's adapter, and the command line of one run. Its settings are all `-c` flags."""

import hashlib
import json
import shlex
from collections.abc import Iterator
from pathlib import Path

import tomlkit
from attrs import evolve

from router.lanes.base import CONFINED, HOOK_SECONDS, Adapter, Command, Host, Launch
from router.lanes.codex import settings as own
from router.lanes.codex import subagents, trace
from router.lanes.codex.events import CodexReader
from router.lanes.prompt import deliver
from router.system.confinement import Area
from router.system.lenient_json import Document, items, overlay, table

# codex refuses an input of more than 1,048,576 characters.
PROMPT_CHARACTERS = 1_000_000

_FOR_TOOLS = (
    *("MODELBIND_PARENT_MODEL", "MODELBIND_RUNS", "MODELBIND_CONFINED"),
    *("UV_TOOL_DIR", "PNPM_HOME", "pnpm_config_store_dir", "npm_config_store_dir"),
)
_POLICY = "shell_environment_policy"
_HOOK_SCRIPT = "guard.sh"
_START_SCRIPT = "start.sh"


def help_command(host: Host, scratch: Path) -> Command:
    return Command(argv=("exec", "--help"), env={"CODEX_HOME": str(scratch)})


def command(launch: Launch) -> Command:
    prompt, files = deliver(launch, fits=lambda text: len(text) < PROMPT_CHARACTERS)
    pinned = subagents.pins(launch)
    config: Document = {
        "approval_policy": "never",
        "allow_login_shell": False,  # a login shell can reset PATH
        **_endpoint(launch),
        **_tool_env(launch),
        **_hooks(launch),
        **pinned.config,
    }
    env = {**launch.forced_env, trace.VARIABLE: trace.FILTER}
    if launch.hook:
        # codex runs the tool when its hook crashes, but not when the hook exits 2 with a reason.
        script = f"{shlex.join(launch.hook)} || {{ echo the guard failed >&2; exit 2; }}\n"
        files[launch.scratch / _HOOK_SCRIPT] = script
        # What this one prints is shown to the model.
        told = shlex.join(("echo", CONFINED)) if launch.area else ""
        files[launch.scratch / _START_SCRIPT] = f"{{ {script}}} > /dev/null\n{told}\n"
    if launch.effort:
        config["model_reasoning_effort"] = launch.effort
    sandbox: tuple[str, ...] = ("--sandbox", "danger-full-access")
    if launch.own_sandbox and launch.access == "read-only":
        sandbox = ("--sandbox", "read-only")
    elif launch.own_sandbox and launch.area:
        roots = items(own.load(launch), "sandbox_workspace_write", "writable_roots")
        area = evolve(
            launch.area,
            own=(*launch.area.own, *(Path(str(root)) for root in roots), *launch.opened),
            read_only=(*launch.area.read_only, *_unlisted_in_opened(launch)),
        )
        # Named after the run, since a project's profile of the same name would be merged in.
        sandbox, config = (), config | _profile(area, launch.scratch.name, launch.opened)
    return Command(
        argv=(
            *(launch.program, "exec"),
            *(("--model", launch.model) if launch.model else ()),
            *("--json", *sandbox, "--skip-git-repo-check"),
            # With these retries on, a refused connection never ends the run.
            *("--disable", "unbounded_connection_retries"),
            *(("--enable", "hooks") if launch.hook else ()),
            *_flags(config),
            "-",
        ),
        stdin=prompt,
        env=env,
        files=files | pinned.files,
        pins=tuple(pinned.config),
        secrets=own.secrets(launch),
    )


def own_sandbox(program: str, area: Area) -> list[str]:
    return [program, "sandbox", *_flags(_profile(area, "probe")), "--"]


def _unlisted_in_opened(launch: Launch) -> list[Path]:
    entries = (entry for folder in launch.opened for entry in folder.glob("*"))
    return [it for it in entries if not (it.is_symlink() or launch.listed.reaches(it))]


def _profile(area: Area, name: str, opened: tuple[Path, ...] = ()) -> Document:
    """Unlike `--sandbox workspace-write`, a profile can keep part of a folder read-only."""
    # For a read-only path that is missing, codex would leave a placeholder in the workspace.
    rules = {
        path: allowed for path, allowed in area.rules().items() if path.exists() or path in opened
    }
    paths = {str(path): "write" if allowed else "read" for path, allowed in rules.items()}
    profile = {"filesystem": {":root": "read", **paths}, "network": {"enabled": True}}
    return {f"permissions.{name}": profile, "default_permissions": name}


def _flags(config: Document) -> list[str]:
    return [word for key, value in config.items() for word in ("-c", f"{key}={_toml(value)}")]


def _endpoint(launch: Launch) -> Document:
    if not launch.base_url:
        return {}
    provider = {"name": "modelbind", "base_url": launch.base_url}
    key = {"env_key": launch.key_env} if launch.key_env else {}
    return {"model_provider": "modelbind", "model_providers.modelbind": provider | key}


def _tool_env(launch: Launch) -> Document:
    """Return the settings that give tool commands the user's own variables back."""
    # Any user of the machine can read argv, so a proxy URL that holds a password is not restored.
    # Tools then stay behind the tap, and need its other variables too.
    has_password = any("@" in (value or "") for value in launch.tool_env.values())
    users = {} if has_password else dict(launch.tool_env)
    users[trace.VARIABLE] = launch.environ.get(trace.VARIABLE)
    values = {name: value for name, value in users.items() if value is not None}
    unset = [name for name in users if name not in values]
    config: Document = {}
    if policy := overlay(*(table(layer, _POLICY) for layer in own.layers(launch))):
        # An `exclude` of ours would replace its filters, so variables are emptied instead. The
        # tap's CA bundle stays: it holds the user's CAs too, and an empty name can mean no CA.
        values |= {name: "" for name in unset if not _names_our_file(name, launch)}
        # It may also hide modelbind's variables from tools.
        values |= {name: value for name, value in launch.environ.items() if name in _FOR_TOOLS}
    elif unset:
        config[f"{_POLICY}.exclude"] = unset
    ours = (name for name in values if name not in table(policy, "set"))
    return {f"{_POLICY}.set.{name}": values[name] for name in ours} | config


def _names_our_file(variable: str, launch: Launch) -> bool:
    return (launch.forced_env.get(variable) or "").startswith(str(launch.scratch))


def _hooks(launch: Launch) -> Document:
    if not launch.hook:
        return {}

    def hook(script: str) -> Document:
        line = f"/bin/sh {shlex.quote(str(launch.scratch / script))} || exit 2"
        return {"type": "command", "command": line, "timeout": HOOK_SECONDS}

    groups: dict[str, Document] = {
        "pre_tool_use": {"matcher": "*", "hooks": [hook(_HOOK_SCRIPT)]},
        "session_start": {"hooks": [hook(_START_SCRIPT)]},
    }
    return {
        "hooks.PreToolUse": [groups["pre_tool_use"]],
        "hooks.SessionStart": [groups["session_start"]],
        "hooks.state": dict(_trusted_hashes(groups)),
    }


def _trusted_hashes(groups: dict[str, Document]) -> Iterator[tuple[str, Document]]:
    """Yield each hook's key and hash. codex silently skips a hook that has no matching hash."""
    for event, group in groups.items():
        hooks = [{**hook, "async": False} for hook in group["hooks"]]
        identity = {**group, "event_name": event, "hooks": hooks}
        dumped = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        digest = hashlib.sha256(dumped.encode()).hexdigest()
        yield f"/<session-flags>/config.toml:{event}:0:0", {"trusted_hash": f"sha256:{digest}"}


def _toml(value: object) -> str:
    """Return a value as one line of TOML."""
    array = tomlkit.array()  # inside an array, tomlkit writes every table inline
    array.append(value)
    return array.as_string().removeprefix("[").removesuffix("]")


ADAPTER = Adapter(
    help_command=help_command,
    command=command,
    reader=CodexReader,
    risky_settings=own.risky_settings,
    login=own.login,
    own_sandbox=own_sandbox,
    protected_folders=(".codex", ".agents", ".aws"),
    secrets=own.secrets,
    login_fix="run `codex login`, or set CODEX_API_KEY (`codex exec` ignores OPENAI_API_KEY)",
)
