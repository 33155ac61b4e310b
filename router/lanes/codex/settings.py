"""Read Codex's own settings: its login, and those that could change the model."""

from pathlib import Path

from router.lanes.base import Host, Login, RiskTable, RiskySetting, risky_settings_in
from router.lanes.codex import STATE
from router.system.git import checkout_root
from router.system.lenient_json import (
    Document,
    named_texts,
    overlay,
    read,
    read_env,
    read_toml,
    table,
    text,
)

_RISKY_KEYS: RiskTable = {
    "model": ("chooses the model of an unpinned run", "unpinned"),
    "model_provider": ("sends requests to another provider", "caught"),
    "openai_base_url": ("sends requests and the credential to another host", "caught"),
    "chatgpt_base_url": ("sends a ChatGPT login's requests to another host", "caught"),
    "agents": ("can run subagents on other models", "caught"),
    "service_tier": ("changes the price of each request", "billing"),
}
_RISKY_VARIABLES: RiskTable = {
    "CODEX_API_KEY": ("bills per token, unless a stored login is used instead", "billing"),
    "OPENAI_API_KEY": ("is ignored by `codex exec`, unless a provider names it", "billing"),
    "OPENAI_BASE_URL": ("is ignored by codex, so requests go to OpenAI", "billing"),
}


def home(host: Host) -> Path:
    return STATE.folder(host.environ)


def load(host: Host) -> Document:
    """Merge the system's and the user's config. A project's may not choose the provider."""
    return overlay(*map(read_toml, _files(host)))


def login(host: Host, prefer_stored: bool) -> Login:
    config, stored = load(host), read(home(host) / "auth.json")
    provider = text(config, "model_provider") or "openai"
    uses_openai_login = table(config, "model_providers", provider).get("requires_openai_auth")
    if provider != "openai" and not uses_openai_login:
        return Login(mode="custom")
    at_vendor = provider == "openai" and not text(config, "openai_base_url")
    has_gateway = text(config, "openai_base_url") or text(
        config, "model_providers", provider, "base_url"
    )
    subscribed = table(stored, "tokens") and stored.get("auth_mode") != "apikey"
    if host.environ.get("CODEX_API_KEY"):
        if subscribed and prefer_stored and at_vendor:
            return Login(mode="subscription", withheld=("CODEX_API_KEY",), may_refuse_tap=True)
        return Login(mode="api-key")
    if subscribed:
        return Login(mode="subscription", may_refuse_tap=not has_gateway)
    if text(stored, "OPENAI_API_KEY"):
        return Login(mode="api-key")
    # The login may be in the keyring, and a gateway may need none.
    confirm = ("login", "status") if at_vendor else ()
    return Login(mode="unknown", confirm=confirm, may_refuse_tap=not has_gateway)


def secrets(host: Host) -> dict[str, str]:
    """Return codex's variables, its stored login, and its providers' tokens."""
    providers = named_texts(table(load(host), "model_providers"))
    tokens = {name: value for name, value in providers.items() if name.endswith("bearer_token")}
    return {
        **read_env(home(host) / ".env"),
        **named_texts([read(home(host) / "auth.json"), tokens]),
    }


def risky_settings(host: Host) -> list[RiskySetting]:
    found = risky_settings_in(_RISKY_VARIABLES, dict(host.environ), label="$")
    for path in (*_files(host), *_project_files(host)):
        found += risky_settings_in(_RISKY_KEYS, read_toml(path), path)
    return found


def layers(host: Host) -> list[Document]:
    """Every config that codex may read, with the project's, which it reads only if it trusts it."""
    return [read_toml(path) for path in (*_files(host), *_project_files(host))]


def _project_files(host: Host) -> list[Path]:
    root = checkout_root(host.cwd)
    folders = [folder for folder in (host.cwd, *host.cwd.parents) if folder.is_relative_to(root)]
    return [folder / ".codex/config.toml" for folder in folders or [host.cwd]]


def _files(host: Host) -> tuple[Path, Path]:
    return Path("/etc/codex/config.toml"), home(host) / "config.toml"
