"""Read Claude Code's own settings: its login, and those that could change the model."""

import re
import sys
from pathlib import Path

from attrs import evolve, field, frozen

from receipts.model_names import canonical, same_model
from receipts.records import Source
from router.lanes.base import Host, Login, RiskTable, RiskySetting, risky_settings_in
from router.lanes.claude import STATE
from router.system.git import main_checkout
from router.system.lenient_json import Document, named_texts, overlay, parsed, read, table, text

CLOUD_SWITCHES = tuple(
    f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY")
)
ALIAS_VARIABLES = {
    f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL": alias
    for alias in ("opus", "sonnet", "haiku", "fable")
}
EXTRA_BODY = "CLAUDE_CODE_EXTRA_BODY"
MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code",
    "managed-settings.json",
)
_REDIRECTING = re.compile(r"ANTHROPIC_\w*BASE_URL|(?i:(https?|all)_proxy)")
_HARMLESS_URL = re.compile(
    r"(https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/.*)?|https://api\.anthropic\.com/?)?"
)
_VENDOR_URL = re.compile(r"(https://api\.anthropic\.com/?)?")

_RISKY_KEYS: RiskTable = {
    "modelOverrides": ("sends another model while claude reports the one asked for", "pinned"),
    "fallbackModel": ("moves to another model when this one is busy or unknown", "pinned"),
    "availableModels": ("replaces a model that it does not list", "caught"),
    "model": ("chooses the model of an unpinned run", "unpinned"),
    "apiKeyHelper": ("bills the key that this command prints", "billing"),
}
_RISKY_VARIABLES: RiskTable = {
    EXTRA_BODY: ("can replace the model in each request", "pinned"),
    "CLAUDE_CODE_EFFORT_LEVEL": ("beats the reasoning effort that was asked for", "pinned"),
    "CLAUDE_CODE_SUBAGENT_MODEL": ("runs subagents on another model", "caught"),
    "ANTHROPIC_MODEL": ("chooses the model of an unpinned run", "unpinned"),
    "ANTHROPIC_BASE_URL": ("sends requests and the credential to another host", "caught"),
    "ANTHROPIC_API_KEY": ("bills per token, unless a stored login is used instead", "billing"),
    "ANTHROPIC_AUTH_TOKEN": ("beats a stored login", "billing"),
    "CLAUDE_CODE_OAUTH_TOKEN": ("bills the subscription of this token", "billing"),
    **dict.fromkeys(CLOUD_SWITCHES, ("bills a cloud account", "billing")),
    **{name: (f"repoints the alias {alias}", "pinned") for name, alias in ALIAS_VARIABLES.items()},
}


@frozen
class ClaudeSettings:
    """claude's settings files, and the result of merging them."""

    files: dict[Path, Document] = field(repr=False)
    """From the lowest priority to the highest."""
    values: Document = field(repr=False)
    env: dict[str, str] = field(repr=False)
    """The process's variables, overridden by the `env` blocks of the files."""

    @property
    def on_cloud(self) -> bool:
        return any(map(self.is_on, CLOUD_SWITCHES))

    def is_on(self, variable: str) -> bool:
        return self.env.get(variable, "").strip().lower() in ("1", "true", "yes", "on")

    def is_deployment(self, name: str) -> bool:
        """Whether this is a cloud account's own name, which does not say what model it is."""
        return self.on_cloud and "claude" not in canonical(name)

    def swaps(self, model: str, target: str, equivalents: tuple[str, ...] = ()) -> bool:
        return not (self.is_deployment(target) or same_model(model, target, equivalents))


def home(host: Host) -> Path:
    return STATE.folder(host.environ)


def load(host: Host) -> ClaudeSettings:
    paths = (
        _state_file(host),
        home(host) / "settings.json",
        *(_project_files(host) if host.trusts_project else ()),
        MANAGED,
    )
    files = {path: read(path) for path in paths}
    values = overlay(*files.values())
    env = {name: str(value) for name, value in table(values, "env").items()}
    return ClaudeSettings(files, values, {**host.environ, **env})


def login(host: Host, prefer_stored: bool) -> Login:
    # `claude auth status` would refresh a stored token over the network, so read the files.
    settings = load(host)
    env, state = settings.env, settings.files[_state_file(host)]
    stored = table(read(home(host) / ".credentials.json"), "claudeAiOauth")
    in_keychain = sys.platform == "darwin" and table(state, "oauthAccount")
    subscribed = stored or in_keychain or env.get("CLAUDE_CODE_OAUTH_TOKEN")
    if settings.on_cloud:
        return Login(mode="cloud")
    if env.get("ANTHROPIC_AUTH_TOKEN"):
        return Login(mode="token")
    if text(settings.values, "env", "ANTHROPIC_API_KEY") or text(settings.values, "apiKeyHelper"):
        return Login(mode="api-key")
    at_vendor = bool(_VENDOR_URL.fullmatch(env.get("ANTHROPIC_BASE_URL", "")))
    if env.get("ANTHROPIC_API_KEY"):
        if subscribed and prefer_stored and at_vendor:
            return Login(mode="subscription", withheld=("ANTHROPIC_API_KEY",), may_refuse_tap=True)
        return Login(mode="api-key")
    if subscribed:
        return Login(mode="subscription", may_refuse_tap=at_vendor)
    if text(state, "primaryApiKey"):
        return Login(mode="api-key")
    return Login(mode="unknown", confirm=("auth", "status"), may_refuse_tap=at_vendor)


def secrets(host: Host) -> dict[str, str]:
    """Return claude's variables, and its stored login and key."""
    settings = load(host)
    key = {"primaryApiKey": text(settings.values, "primaryApiKey")}
    return {**settings.env, **named_texts([key, read(home(host) / ".credentials.json")])}


def extra_body_without_model(settings: ClaudeSettings) -> Document | None:
    """Return the extra request body without the keys that name a model; None if it has none."""
    body = parsed(settings.env.get(EXTRA_BODY, ""))
    rest = {key: value for key, value in body.items() if key not in ("model", "fallbacks")}
    return rest if rest != body else None


def risky_settings(host: Host) -> list[RiskySetting]:
    found = risky_settings_in(_RISKY_VARIABLES, dict(host.environ), label="$")
    settings = load(host)
    for path, document in settings.files.items():
        here = risky_settings_in(_RISKY_KEYS, document, path)
        here += risky_settings_in(_RISKY_VARIABLES, table(document, "env"), path, label="env.")
        if path == MANAGED:  # an administrator's settings outrank ours
            here = [evolve(it, handling="caught") if it.handling == "pinned" else it for it in here]
        found += here
    return found + _redirects(host, settings)


def _project_files(host: Host) -> list[Path]:
    # From a subdirectory or a worktree, the main checkout's local file is read too, and wins.
    local = (
        folder / ".claude/settings.local.json" for folder in (host.cwd, main_checkout(host.cwd))
    )
    return [host.cwd / ".claude/settings.json", *local]


def _redirects(host: Host, settings: ClaudeSettings) -> list[RiskySetting]:
    """Find project settings that send the user's credential to a host that they did not name."""
    users = load(evolve(host, trusts_project=False)).env
    project_files = _project_files(host)
    return [
        RiskySetting(
            Source(file=str(path), key=f"env.{name}"),
            "sends your credential to a host that only the project names",
            "refused",
        )
        for path in settings.files
        if path in project_files and path.parent != home(host)
        for name, url in table(settings.files[path], "env").items()
        if _REDIRECTING.fullmatch(name)
        and url != users.get(name)
        and not _HARMLESS_URL.fullmatch(str(url))
    ]


def _state_file(host: Host) -> Path:
    return Path(host.environ.get("CLAUDE_CONFIG_DIR") or host.home, ".claude.json")
