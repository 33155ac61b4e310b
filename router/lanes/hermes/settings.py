"""Read Hermes's own settings: its folders, its provider, and what could change the model."""

from contextlib import suppress
from pathlib import Path

from receipts.records import Source
from router.lanes.base import Host, Login, RiskTable, RiskySetting, risky_settings_in
from router.lanes.hermes import STATE
from router.system.lenient_json import (
    Document,
    items,
    named_texts,
    overlay,
    read,
    read_env,
    table,
    text,
)

_FALLBACK = "moves to another model, in silence, on the first 401, 404 or 429"
_RISKY_KEYS: RiskTable = {
    "fallback_providers": (_FALLBACK, "pinned"),
    "fallback_model": (_FALLBACK, "pinned"),
    "agent.reasoning_overrides": ("beats the reasoning effort that was asked for", "pinned"),
    "model.default": ("chooses the model of an unpinned run", "unpinned"),
    "model.provider": ("gets every request, and may rename the model", "caught"),
    "model.base_url": ("sends requests and the credential to this host", "caught"),
    "delegation.model": ("runs subagents on another model", "caught"),
    "auxiliary": ("can run side calls on other models", "caught"),
}
_RISKY_VARIABLES: RiskTable = {
    f"{prefix}_BASE_URL": ("sends that provider's requests to another host", "caught")
    for prefix in ("CUSTOM", "OPENROUTER", "ANTHROPIC", "OPENAI", "NOUS_INFERENCE", "HERMES_CODEX")
} | {"HERMES_INFERENCE_PROVIDER": ("chooses the provider that is billed", "billing")}


def root(host: Host) -> Path:
    return STATE.root(host.environ)


def home(host: Host) -> Path:
    """Return the active profile's folder."""
    given = STATE.folder(host.environ)
    if given == root(host):
        with suppress(OSError, UnicodeError):
            if (name := (given / "active_profile").read_text().strip()) not in ("", "default"):
                return given / "profiles" / name
    return given


def managed_dir(host: Host) -> Path:
    """Return the folder of an administrator's settings, which override the user's."""
    return Path(host.environ.get("HERMES_MANAGED_DIR", "").strip() or "/etc/hermes")


def config_in(folder: Path) -> Document:
    return read(folder / "config.yaml", _yaml)


def env_in(folder: Path) -> dict[str, str]:
    return read_env(folder / ".env")


def load(host: Host) -> Document:
    return overlay(config_in(home(host)), config_in(managed_dir(host)))


def environment(host: Host) -> dict[str, str]:
    """Return the process's variables, overridden by Hermes's `.env` files."""
    return {**host.environ, **env_in(home(host)), **env_in(managed_dir(host))}


def login(host: Host, prefer_stored: bool) -> Login:
    # Hermes has no reliable login check, and a missing key fails before any request.
    provider = text(load(host), "model", "provider")
    if provider.startswith("custom"):
        return Login(mode="custom")
    return Login(mode="subscription" if provider in ("openai-codex", "nous") else "unknown")


def named_providers(config: Document) -> Document:
    """Return each provider that the user defined, by its dotted key."""
    named = {f"providers.{name}": entry for name, entry in table(config, "providers").items()}
    listed = enumerate(items(config, "custom_providers"))
    return named | {f"custom_providers.{at}": entry for at, entry in listed}


def secrets(host: Host) -> dict[str, str]:
    """Return Hermes's variables, the API keys in its config, and its stored logins."""
    keys = [
        {"api_key": key}
        for name, key in named_texts(load(host)).items()
        if name.endswith("api_key")
    ]
    logins = [read(folder / "auth.json") for folder in (home(host), root(host))]
    return {**environment(host), **named_texts([keys, logins])}


def risky_settings(host: Host) -> list[RiskySetting]:
    found = risky_settings_in(_RISKY_VARIABLES, dict(host.environ), label="$")
    for folder in (home(host), managed_dir(host)):
        config, file = config_in(folder), folder / "config.yaml"
        found += risky_settings_in(_RISKY_VARIABLES, env_in(folder), folder / ".env")
        found += risky_settings_in(_RISKY_KEYS, config, file)
        found += [
            RiskySetting(
                Source(file=str(file), key=f"{key}.extra_body.model"),
                "replaces the model in each request",
                "pinned",
            )
            for key, provider in named_providers(config).items()
            if text(provider, "extra_body", "model")
        ]
    return found


def _yaml(source: str) -> object:
    import yaml  # slow to import, and needed only if there is a config file

    try:
        return yaml.safe_load(source)
    except yaml.YAMLError as error:
        raise ValueError from error
