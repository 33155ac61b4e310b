"""Where codex sends model requests, and how to tell them apart."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from receipts.records import Source
from receipts.schema import CallClass
from router.lanes import wire_support
from router.lanes.base import Launch
from router.lanes.codex import settings as own
from router.lanes.wire_support import Bypass, Traffic, first_set, origins, paths, proxy
from router.system.lenient_json import Document, parsed, read_env, table, text
from router.wire.network import Network, Origin, system_roots

if TYPE_CHECKING:
    from router.lanes.caller import Caller
    from router.wire.request import ModelRequest

# A workspace that is tied to a region learns its host only when codex signs in.
_VENDOR = set(map(Origin, ("api.openai.com", "*.api.openai.com", "chatgpt.com", "*.chatgpt.com")))
_LOCAL_SERVERS = {"ollama": 11434, "lmstudio": 1234}
_METADATA = "x-codex-turn-metadata"
_CA_VARIABLES = ("CODEX_CA_CERTIFICATE", "SSL_CERT_FILE")


def traffic(launch: Launch) -> Traffic:
    config, dotenv = own.load(launch), read_env(own.home(launch) / ".env")
    env = {**launch.environ, **dotenv}
    hosts = origins(launch.base_url) if launch.base_url else _model_hosts(launch, config, env)
    bypass = wire_support.bypass_in(dotenv, own.home(launch) / ".env", hosts)
    if table(config, "features").get("respect_system_proxy"):
        where = Source(file=str(own.home(launch) / "config.toml"), key="respect_system_proxy")
        bypass = Bypass(where, "lets the system's proxy settings outrank the tap's")
    return Traffic(
        model_hosts=hosts,
        sign_in_hosts={Origin("auth.openai.com")} | wire_support.cloud_sign_in_hosts(launch, env),
        network=Network(
            http_proxy=proxy(env, "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"),
            https_proxy=proxy(env, "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"),
            no_proxy=first_set(env, "NO_PROXY", "no_proxy"),
            roots=(*paths(launch, first_set(env, *_CA_VARIABLES)), *system_roots(env)),
        ),
        environ=env,
        ca_variables=_CA_VARIABLES[:1],
        bypass=bypass,
    )


async def classify(request: "ModelRequest", caller: "Caller") -> CallClass:
    # On a WebSocket the headers describe the first request alone; each body describes itself.
    stated = text(request.body, "client_metadata", _METADATA) or request.headers.get(_METADATA, "")
    metadata, ours = parsed(stated), await caller.reported_session()
    thread = text(metadata, "thread_id") or request.headers.get("thread-id")
    family = (thread, text(metadata, "session_id"), text(metadata, "parent_thread_id"))
    if not ours or ours not in family:
        return "other-program"
    if request.warm_up or text(metadata, "request_kind") not in ("turn", ""):
        return "side"
    if thread == ours:
        return "main"
    return "subagent" if text(metadata, "thread_source") == "subagent" else "side"


def _model_hosts(launch: Launch, config: Document, env: Mapping[str, str]) -> set[Origin]:
    name = text(config, "model_provider") or "openai"
    provider = table(config, "model_providers", name)
    if url := text(config, "openai_base_url") if name == "openai" else text(provider, "base_url"):
        return origins(url)
    if name in _LOCAL_SERVERS:
        port = first_set(env, "CODEX_OSS_PORT") or _LOCAL_SERVERS[name]
        return origins(first_set(env, "CODEX_OSS_BASE_URL") or f"http://localhost:{port}")
    if "bedrock" in name:
        region = {"CODEX_AWS_REGION": text(provider, "aws", "region")}
        return wire_support.bedrock_hosts(launch, {**env, **region})
    return _VENDOR | origins(config.get("chatgpt_base_url"))
