"""Where Hermes sends model requests, and how to tell them apart."""

from collections.abc import Iterator, Mapping
from string import Template
from typing import TYPE_CHECKING

from receipts.records import Source
from receipts.schema import CallClass
from router.lanes import wire_support
from router.lanes.base import Launch
from router.lanes.hermes import settings as own
from router.lanes.wire_support import Bypass, Traffic, first_set, origins, paths, proxy
from router.system.lenient_json import Document, items, read, table, text
from router.wire.network import Network, Origin, public_roots

if TYPE_CHECKING:
    from router.lanes.caller import Caller
    from router.wire.request import ModelRequest

_PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "https_proxy", "http_proxy", "all_proxy")
_CA_VARIABLES = ("HERMES_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
_URL_KEYS = ("base_url", "baseUrl", "url", "api", "inference_base_url")

# For each built-in provider, the prefix of its `_BASE_URL` variable, then its hosts.
# A test compares this with the pinned Hermes's registry.
PROVIDERS = {
    "alibaba": ("DASHSCOPE", "dashscope-intl.aliyuncs.com"),
    "alibaba-coding-plan": ("ALIBABA_CODING_PLAN", "coding-intl.dashscope.aliyuncs.com"),
    "anthropic": ("ANTHROPIC", "api.anthropic.com"),
    "arcee": ("ARCEE", "api.arcee.ai"),
    "azure-foundry": ("AZURE_FOUNDRY",),
    "bedrock": ("BEDROCK",),
    "copilot": ("COPILOT_API", "*.githubcopilot.com", "api.enterprise.githubcopilot.com"),
    "custom": ("CUSTOM",),
    "deepinfra": ("DEEPINFRA", "api.deepinfra.com"),
    "deepseek": ("DEEPSEEK", "api.deepseek.com"),
    "fireworks": ("FIREWORKS", "api.fireworks.ai"),
    "gemini": ("GEMINI", "generativelanguage.googleapis.com"),
    "gmi": ("GMI", "api.gmi-serving.com"),
    "huggingface": ("HF", "router.huggingface.co"),
    "kilocode": ("KILOCODE", "api.kilo.ai"),
    "kimi-coding": ("KIMI", "api.moonshot.ai", "api.kimi.com"),
    "kimi-coding-cn": ("KIMI", "api.moonshot.cn", "api.kimi.com"),
    "lmstudio": ("LM", "http://127.0.0.1:1234"),
    "minimax": ("MINIMAX", "api.minimax.io"),
    "minimax-cn": ("MINIMAX_CN", "api.minimaxi.com"),
    "minimax-oauth": ("MINIMAX", "api.minimax.io", "api.minimaxi.com"),
    "nous": ("NOUS_INFERENCE", "inference-api.nousresearch.com"),
    "novita": ("NOVITA", "api.novita.ai"),
    "nvidia": ("NVIDIA", "integrate.api.nvidia.com"),
    "ollama-cloud": ("OLLAMA", "ollama.com"),
    "openai-api": ("OPENAI", "api.openai.com"),
    "openai-codex": ("HERMES_CODEX", "chatgpt.com"),
    "opencode-go": ("OPENCODE_GO", "opencode.ai"),
    "opencode-zen": ("OPENCODE_ZEN", "opencode.ai"),
    "openrouter": ("OPENROUTER", "openrouter.ai"),
    "qwen-oauth": ("HERMES_QWEN", "portal.qwen.ai"),
    "stepfun": ("STEPFUN", "api.stepfun.ai", "api.stepfun.com"),
    "tencent-tokenhub": ("TOKENHUB", "tokenhub.tencentmaas.com"),
    "upstage": ("UPSTAGE", "api.upstage.ai"),
    "vertex": ("VERTEX",),
    "xai": ("XAI", "api.x.ai"),
    "xai-oauth": ("XAI", "api.x.ai"),
    "xiaomi": ("XIAOMI", "api.xiaomimimo.com"),
    "zai": ("GLM", "api.z.ai", "open.bigmodel.cn"),
}

_SIGN_IN_HOSTS = (
    "api.github.com",
    "auth.openai.com",
    "auth.x.ai",
    "console.anthropic.com",
    "platform.claude.com",
    "portal.nousresearch.com",
)


def traffic(launch: Launch) -> Traffic:
    config, env = own.load(launch), own.environment(launch)
    custom = list(own.named_providers(config).values())
    either = proxy(env, *_PROXIES)
    trusted = paths(launch, first_set(env, *_CA_VARIABLES, "CURL_CA_BUNDLE")) or (public_roots(),)
    trusted += paths(launch, *(text(entry, "ssl_ca_cert") for entry in custom))
    insecure = [it for it in _tables(custom) if str(it.get("ssl_verify")).lower() == "false"]
    return Traffic(
        model_hosts=origins(launch.base_url) | _model_hosts(launch, config, custom, env),
        sign_in_hosts={
            *map(Origin, _SIGN_IN_HOSTS),
            *wire_support.cloud_sign_in_hosts(launch, env),
        },
        network=Network(
            http_proxy=either,
            https_proxy=either,
            no_proxy=first_set(env, "no_proxy", "NO_PROXY"),
            roots=trusted,
            unverified=_urls(insecure, env),
        ),
        environ=env,
        ca_variables=_CA_VARIABLES,
        bypass=_bypass(launch, config, env),
    )


async def classify(request: "ModelRequest", caller: "Caller") -> CallClass:
    # Nothing in a request names the session, so the connection's owner has to tell.
    if not await caller.is_the_cli():
        return "other-program"
    if request.body and not request.tools:
        return "side"
    delegating = {name for name in caller.main_tools if name.endswith("delegate_task")}
    if request.body and delegating - {*request.tools}:
        return "subagent"
    # A child that may itself delegate has every tool. Hermes's own report shows a main loop that
    # has moved to the children's model.
    launch = caller.launch
    is_childs = (
        delegating and request.model != launch.model and request.model == _delegation_model(launch)
    )
    return "subagent" if is_childs else "main"


def _delegation_model(launch: Launch) -> str:
    return text(own.load(launch), "delegation", "model")


def _model_hosts(
    launch: Launch, config: Document, custom: list[object], env: Mapping[str, str]
) -> set[Origin]:
    """Return the hosts of the main model, and of fallbacks, subagents and side calls."""
    sections = ("model", "fallback_providers", "fallback_model", "delegation", "auxiliary")
    entries = list(_tables([config.get(section) for section in sections]))
    main = "custom" if launch.base_url else _provider(config, env)
    others = {text(it, "provider").strip().lower() for it in entries} - {"", "auto", "main"}
    names = {name.partition(":")[0] for name in (main, *others)}
    declared = {*table(config, "providers"), *(text(entry, "name").lower() for entry in custom)}
    if names - declared - PROVIDERS.keys():  # `auto`, or an alias: it could be any of them
        names = set(PROVIDERS)
    hosts = _urls([*entries, *custom], env)
    stored = read(own.home(launch) / "auth.json")
    for name in names & PROVIDERS.keys():
        prefix, *known = PROVIDERS[name]
        hosts |= origins(*(host if "://" in host else f"https://{host}" for host in known))
        hosts |= origins(env.get(f"{prefix}_BASE_URL"))
        logins = [table(stored, "providers", name), items(stored, "credential_pool", name)]
        hosts |= _urls(logins, env)
    if "bedrock" in names:
        region = {"HERMES_AWS_REGION": text(config, "bedrock", "region")}
        hosts |= wire_support.bedrock_hosts(launch, {**env, **region})
    if "vertex" in names:
        regions = first_set(env, "VERTEX_REGION"), text(config, "vertex", "region")
        hosts |= wire_support.vertex_hosts(*regions)
    return hosts


def _provider(config: Document, env: Mapping[str, str]) -> str:
    named = text(config, "model", "provider") or first_set(env, "HERMES_INFERENCE_PROVIDER")
    return named.strip().lower() or "auto"


def _bypass(launch: Launch, config: Document, env: Mapping[str, str]) -> Bypass | None:
    if text(config, "model", "openai_runtime").strip().lower() == "codex_app_server":
        key = "model.openai_runtime"
    elif "copilot-acp" in _provider(config, env):
        key = "model.provider"
    else:
        return None
    where = Source(file=str(own.home(launch) / "config.yaml"), key=key)
    return Bypass(where, "has another program make Hermes's requests")


def _urls(entries: object, env: Mapping[str, str]) -> set[Origin]:
    urls = (text(entry, key) for entry in _tables(entries) for key in _URL_KEYS)
    return origins(*(Template(url).safe_substitute(env) for url in urls))


def _tables(value: object, depth: int = 4) -> Iterator[Document]:
    if isinstance(value, dict):
        yield value
    if depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tables(item, depth - 1)
