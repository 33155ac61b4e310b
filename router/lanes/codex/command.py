"""codex's adapter, and the command line of one run. Its settings are all `-c` flags."""

import hashlib
import json
import shlex
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from router.lanes.base import HOOK_SECONDS, Adapter, Command, Host, Launch
from router.lanes.codex import settings as own
from router.lanes.codex import subagents, trace
from router.lanes.codex.events import CodexReader
from router.lanes.prompt import deliver
from router.system.lenient_json import Document, overlay, table

# codex refuses an input of more than 1,048,576 characters.
PROMPT_CHARACTERS = 1_000_000

_FOR_TOOLS = ("MODELBIND_PARENT_MODEL", "MODELBIND_RUNS")
_POLICY = "shell_environment_policy"
_HOOK_SCRIPT = "guard.sh"
_SANDBOXES = {
    "read-only": "read-only",
    "workspace": "workspace-write",
    "full": "danger-full-access",
}

# Installing a package writes to these, and the sandbox keeps the home directory read-only.
# It cannot grant a folder that does not exist, so a variable then points at a scratch one.
_PACKAGE_CACHES = {
    ".npm": "npm_config_cache",
    ".cache": "XDG_CACHE_HOME",
    "go/pkg/mod": "GOMODCACHE",
    "Library/Caches": None,
    "Library/pnpm/store": None,
    ".local/share/pnpm/store": None,
    ".yarn/berry": None,
    ".bun/install/cache": None,
    ".cargo/registry": None,
    ".cargo/git": None,
    ".m2/repository": None,
    ".gradle/caches": None,
}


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
    writable: list[Path] = []
    if launch.hook:
        # codex runs the tool when its hook crashes, but not when the hook exits 2 with a reason.
        script = f"{shlex.join(launch.hook)} || {{ echo the guard failed >&2; exit 2; }}\n"
        files[launch.scratch / _HOOK_SCRIPT] = script
    if launch.effort:
        config["model_reasoning_effort"] = launch.effort
    if launch.access == "workspace":
        config["sandbox_workspace_write.network_access"] = True
        writable += launch.git_dirs
        for name, variable in _PACKAGE_CACHES.items():
            cache = Path(launch.environ.get(variable or "") or launch.home / name)
            if cache.is_dir():
                writable.append(cache)
            elif variable:
                env[variable] = str(launch.scratch / "cache" / name)
    return Command(
        argv=(
            *(launch.program, "exec"),
            *(("--model", launch.model) if launch.model else ()),
            *("--json", "--sandbox", _SANDBOXES[launch.access], "--skip-git-repo-check"),
            *(word for path in writable for word in ("--add-dir", str(path))),
            # With these retries on, a refused connection never ends the run.
            *("--disable", "unbounded_connection_retries"),
            *(("--enable", "hooks") if launch.hook else ()),
            *(word for key, value in config.items() for word in ("-c", f"{key}={_toml(value)}")),
            "-",
        ),
        stdin=prompt,
        env=env,
        files=files | pinned.files,
        pins=tuple(pinned.config),
        secrets=own.secrets(launch),
    )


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
    line = f"/bin/sh {shlex.quote(str(launch.scratch / _HOOK_SCRIPT))} || exit 2"
    hook = {"type": "command", "command": line, "timeout": HOOK_SECONDS}
    groups: dict[str, Document] = {
        "pre_tool_use": {"matcher": "*", "hooks": [hook]},
        "session_start": {"hooks": [hook]},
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
    secrets=own.secrets,
    login_fix="run `codex login`, or set CODEX_API_KEY (`codex exec` ignores OPENAI_API_KEY)",
)
