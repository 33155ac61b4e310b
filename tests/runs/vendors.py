"""Set-ups in which a real CLI believes that it talks to its vendor, and checks of wire proof."""

import base64
import json
from pathlib import Path

from router.errors import Exit
from router.wire.certificates import issue
from router.wire.network import Origin, basic

OPUS, HAIKU, GPT, MINI = "claude-opus-4-7", "claude-haiku-4-5", "gpt-5.5", "gpt-5.4-mini"
BEDROCK, VERTEX = "bedrock-runtime.eu-west-1.amazonaws.com", "us-east5-aiplatform.googleapis.com"
VENDORS = (
    "api.anthropic.com",
    "api.openai.com",
    "chatgpt.com",
    "openrouter.ai",
    "api.deepseek.com",
    "auth.openai.com",
    "platform.claude.com",
    "generativelanguage.googleapis.com",
)
COMPANY = issue(map(Origin, (*VENDORS, BEDROCK, VERTEX, "gateway.test", "us.chatgpt.com")))
PLANTED = "planted5f3a9c"


def jwt(**claims):
    parts = ({"alg": "none"}, {"exp": 4_000_000_000, "jti": PLANTED, **claims}, {})
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return ".".join(part.rstrip("=") for part in encoded)


CHATGPT = jwt(**{"https://api.openai.com/auth": {"chatgpt_account_id": f"account-{PLANTED}"}})
TOKENS = {"id_token": CHATGPT, "access_token": CHATGPT, "refresh_token": PLANTED}


def hermes_file(stage, name):
    return Path(stage.environ["HERMES_HOME"], name)


def hermes(stage, **changes):
    path = hermes_file(stage, "config.yaml")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def calls(receipt, kind="main"):
    return [call for call in receipt.layers.wire.evidence.calls if call.call_class == kind]


def assert_proven(run):
    assert run.receipt.failure is None, run.receipt.failure
    assert (run.receipt.runtime_enforced, run.receipt.layers.wire.status) == (True, "proven")


def assert_caught(run, turn, other):
    receipt = run.receipt
    assert (run.exit_code, receipt.runtime_enforced) == (Exit.WRONG_MODEL, False), receipt.failure
    assert receipt.layers.wire.status == "contradicted"
    assert f"turn {turn} " in receipt.failure.message, receipt.failure
    assert other in receipt.failure.message, receipt.failure


def like_a_vendor(stage):
    """Have the scripted provider speak TLS and WebSocket."""
    stage.provider.tls, stage.provider.endpoint.websocket = COMPANY.server, True


def behind_a_proxy(stage):
    """No base URLs: the CLIs ask for their vendors, through a proxy that inspects TLS."""
    stage.provider.proxy_authorization = basic("me", PLANTED)
    root = str(stage.write(stage.root / "company.pem", COMPANY.root_pem))
    del stage.environ["ANTHROPIC_BASE_URL"]
    stage.environ["HTTPS_PROXY"] = stage.provider.url.replace("//", f"//me:{PLANTED}@")
    stage.environ.update({"NODE_EXTRA_CA_CERTS": root, "SSL_CERT_FILE": root})
    config = stage.home / ".codex/config.toml"
    config.write_text(config.read_text().partition("\n")[2])


def claude_key(stage):
    stage.environ["ANTHROPIC_API_KEY"] = f"sk-ant-{PLANTED}"
    stage.environ["CLAUDE_CODE_GZIP_REQUEST_BODIES"] = "1"
    return OPUS, "api.anthropic.com", "messages"


def claude_login(stage):
    login = {"accessToken": f"sk-ant-oat01-{PLANTED}", "expiresAt": 4e12, "subscriptionType": "max"}
    login["scopes"] = ["user:inference", "user:profile"]
    stage.write(stage.home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
    return OPUS, "api.anthropic.com", "messages"


def claude_bedrock(stage):
    stage.environ.update({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"})
    stage.environ.update({"AWS_ACCESS_KEY_ID": "AKIAINVENTED", "AWS_SECRET_ACCESS_KEY": PLANTED})
    stage.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    return f"eu.anthropic.{OPUS}", BEDROCK, "messages"


def claude_vertex(stage):
    stage.environ.update({"CLAUDE_CODE_USE_VERTEX": "1", "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1"})
    stage.environ.update({"CLOUD_ML_REGION": "us-east5", "ANTHROPIC_VERTEX_PROJECT_ID": PLANTED})
    stage.environ["METADATA_SERVER_DETECTION"] = "none"
    return OPUS, VERTEX, "messages"


def codex_key(stage):
    stage.environ["CODEX_API_KEY"] = f"sk-{PLANTED}"
    return GPT, "api.openai.com", "responses"


def codex_login(stage, host="chatgpt.com"):
    workspace = {"id": f"account-{PLANTED}", "workspace_backend_origin": f"https://{host}"}
    workspace["account_routing_override"] = "NO_CONSTRAINT" if host == "chatgpt.com" else "us"
    stage.provider.endpoint.documents["/accounts/check"] = {"accounts": [workspace]}
    tokens = TOKENS | {"account_id": f"account-{PLANTED}"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"}
    stage.write(stage.home / ".codex/auth.json", json.dumps(login))
    return GPT, host, "responses"


def codex_regional_login_over_http(stage):
    stage.provider.endpoint.websocket = False
    return codex_login(stage, "us.chatgpt.com")


def hermes_key(stage):
    stage.environ["OPENROUTER_API_KEY"] = f"sk-or-{PLANTED}"
    hermes(stage, model={"provider": "openrouter", "context_length": 200_000})
    return f"hermes/openai/{GPT}", "openrouter.ai", "chat"


def hermes_login(stage):
    login = {"version": 1, "providers": {"openai-codex": {"tokens": TOKENS}}}
    stage.write(hermes_file(stage, "auth.json"), json.dumps(login))
    hermes(stage, model={"provider": "openai-codex", "context_length": 200_000})
    return f"hermes/{GPT}", "chatgpt.com", "responses"


def hermes_own_ca(stage):
    named = {"name": "house", "base_url": "https://gateway.test/v1", "api_key": PLANTED}
    named["ssl_ca_cert"] = stage.environ.pop("SSL_CERT_FILE")
    model = {"provider": "custom:house", "context_length": 200_000}
    hermes(stage, model=model, custom_providers=[named])
    return f"hermes/{GPT}", "gateway.test", "chat"
