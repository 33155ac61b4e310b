"""Where claude sends model requests, and how to tell them apart."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from receipts.records import Source
from receipts.schema import CallClass
from router.lanes import wire_support
from router.lanes.base import Launch
from router.lanes.claude import settings as own
from router.lanes.wire_support import Bypass, Traffic, first_set, origins, paths, proxy
from router.system.lenient_json import read, table
from router.wire.network import ClientCertificate, Network, Origin, public_roots, system_roots

if TYPE_CHECKING:
    from router.lanes.caller import Caller
    from router.wire.request import ModelRequest

_VENDOR = "https://api.anthropic.com"
_SIGN_IN = {Origin("platform.claude.com"), Origin("console.anthropic.com")}
_UNIX_SOCKET = "ANTHROPIC_UNIX_SOCKET"
# Without this, only the vendor's own host is told what each request is for.
_REQUEST_LABELS = {"CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}
# Held at their values: claude rereads its settings as it runs, and could move to another host.
_FROZEN = ("ANTHROPIC_BASE_URL", *own.CLOUD_SWITCHES)


def traffic(launch: Launch) -> Traffic:
    settings = own.load(launch)
    env = settings.env
    hosts = origins(launch.base_url) if launch.base_url else _model_hosts(launch, settings)
    # Only those that are set: unsetting one that we missed would send its credential to the vendor.
    frozen = {name: env[name] for name in _FROZEN if name in env and not launch.base_url}
    return Traffic(
        model_hosts=hosts,
        sign_in_hosts=_SIGN_IN | wire_support.cloud_sign_in_hosts(launch, env),
        network=_network(launch, env, hosts),
        environ=env,
        ca_variables=("NODE_EXTRA_CA_CERTS",),
        env={**_REQUEST_LABELS, **frozen},
        bypass=_bypass(launch, env, hosts),
    )


async def classify(request: "ModelRequest", caller: "Caller") -> CallClass:
    if request.headers.get("x-claude-code-session-id") != caller.launch.session_id:
        return "other-program"
    stated = request.headers.get("x-claude-code-request-class")
    if stated == "main":
        return "main"
    if stated == "subagent" or "x-claude-code-agent-id" in request.headers:
        return "subagent"
    return "side" if stated or (request.readable and len(request.tools) < 2) else "main"


def _model_hosts(launch: Launch, settings: own.ClaudeSettings) -> set[Origin]:
    env = settings.env

    def uses(platform: str) -> bool:
        return settings.is_on(f"CLAUDE_CODE_USE_{platform}")

    def named(*platforms: str) -> set[Origin]:
        return origins(*(env.get(f"ANTHROPIC_{platform}_BASE_URL") for platform in platforms))

    if uses("BEDROCK") or uses("MANTLE"):
        return named("BEDROCK", "BEDROCK_MANTLE") | wire_support.bedrock_hosts(launch, env)
    if uses("VERTEX"):
        regions = (env[name] for name in env if name.startswith(("CLOUD_ML_REG", "VERTEX_REG")))
        return named("VERTEX") or wire_support.vertex_hosts("us-east5", *regions)
    if uses("FOUNDRY"):
        resource = first_set(env, "ANTHROPIC_FOUNDRY_RESOURCE")
        return named("FOUNDRY") or origins(f"https://{resource}.services.ai.azure.com")
    return origins(first_set(env, "ANTHROPIC_BASE_URL") or _VENDOR)


def _network(launch: Launch, env: Mapping[str, str], hosts: set[Origin]) -> Network:
    # One proxy serves both schemes.
    either = proxy(env, "https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
    stores = first_set(env, "CLAUDE_CODE_CERT_STORE") or "bundled,system"
    client = None
    if certificate := first_set(env, "CLAUDE_CODE_CLIENT_CERT"):
        files = paths(launch, certificate, first_set(env, "CLAUDE_CODE_CLIENT_KEY") or certificate)
        password = env.get("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", "")
        client = ClientCertificate(files[0], files[1], password)
    return Network(
        http_proxy=either,
        https_proxy=either,
        no_proxy=first_set(env, "no_proxy", "NO_PROXY"),
        roots=(
            *paths(launch, first_set(env, "NODE_EXTRA_CA_CERTS")),
            *((public_roots(),) if "bundled" in stores else ()),
            *(system_roots(env) if "system" in stores else ()),
        ),
        unverified=hosts if env.get("NODE_TLS_REJECT_UNAUTHORIZED") == "0" else (),
        client=client,
    )


def _bypass(launch: Launch, env: Mapping[str, str], hosts: set[Origin]) -> Bypass | None:
    if first_set(env, _UNIX_SOCKET):
        return Bypass(Source(key=_UNIX_SOCKET), "sends requests to a socket, past any proxy")
    managed = (
        own.MANAGED,
        *sorted(own.MANAGED.with_suffix(".d").glob("*.json")),
        own.home(launch) / "remote-settings.json",
    )
    found = (wire_support.bypass_in(table(read(file), "env"), file, hosts) for file in managed)
    return next(filter(None, found), None)
