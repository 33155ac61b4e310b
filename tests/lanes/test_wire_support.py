"""What each CLI's own settings mean for the tap."""

import json
import subprocess
from pathlib import Path

import pytest

from router.lanes.hermes.wire import PROVIDERS
from router.runs.prepare import prepare
from router.runs.request import Request
from router.scripted.stage import pinned_programs
from router.wire.network import Origin, find_origin

OPUS, GPT, HERMES = "claude-opus-4-7", "gpt-5.5", "hermes/gpt-5.5"


def traffic(stage, model):
    prepared = prepare(stage.config(), Request(agent="executor", prompt="p", model=model))
    return prepared.route.via.spec.load_wire().traffic(prepared.launch)


def hosts(stage, model):
    return set(map(str, traffic(stage, model).model_hosts))


def hermes_file(stage, name, content):
    return stage.write(Path(stage.environ["HERMES_HOME"], name), content)


def test_claudes_bedrock_region_may_come_from_an_aws_profile(stage):
    stage.environ["CLAUDE_CODE_USE_BEDROCK"] = "1"
    stage.write(stage.home / ".aws/config", "\ufeff[profile work]\r\nregion = ap-south-1\r\n")
    assert "bedrock-runtime.ap-south-1.amazonaws.com" in hosts(stage, OPUS)
    assert "api.anthropic.com" not in hosts(stage, OPUS)


def test_codexs_custom_provider_beats_its_base_url(stage):
    config = 'openai_base_url = "https://a.test"\nmodel_provider = "b"\n'
    config += '[model_providers.b]\nbase_url = "https://b.test:8443/v1"'
    stage.write(stage.home / ".codex/config.toml", config)
    assert hosts(stage, GPT) == {"b.test:8443"}


def test_hermess_hosts_are_those_of_its_provider_fallbacks_and_helpers(stage):
    config = {
        "model": {"provider": "Anthropic"},
        "fallback_providers": [{"provider": "deepseek", "model": "m"}],
        "auxiliary": {"compression": {"provider": "auto", "base_url": "https://${AUX}/v1"}},
        "mcp_servers": {"tools": {"url": "https://mcp.test"}},
    }
    pool = {
        "anthropic": [{"base_url": "https://pool.test"}],
        "xai": [{"base_url": "https://x.test"}],
    }
    hermes_file(stage, "config.yaml", json.dumps(config))
    hermes_file(stage, "auth.json", json.dumps({"credential_pool": pool}))
    hermes_file(stage, ".env", "AUX=aux.test\nANTHROPIC_BASE_URL=\nSHOP_BASE_URL=https://shop.test")
    assert hosts(stage, HERMES) == {
        "api.anthropic.com",
        "api.deepseek.com",
        "aux.test",
        "pool.test",
    }


def test_a_hermes_that_picks_its_provider_is_watched_at_them_all(stage):
    hermes_file(stage, "config.yaml", "")
    assert {"openrouter.ai", "api.deepseek.com"} < hosts(stage, HERMES)


@pytest.mark.real
def test_every_provider_of_the_pinned_hermes_is_known(stage):
    python = pinned_programs()["hermes"].resolve().with_name("python")
    source = (
        "import json; from hermes_cli.auth import PROVIDER_REGISTRY as r;"
        "print(json.dumps({p.id: [p.inference_base_url, p.base_url_env_var] for p in r.values()}))"
    )
    registry = json.loads(subprocess.check_output([python, "-c", source], env=stage.environ))
    del registry["copilot-acp"]  # refused
    assert len(registry) > 30
    for name, (url, variable) in registry.items():
        hermes_file(stage, "config.yaml", json.dumps({"model": {"provider": name}}))
        assert variable in ("", f"{PROVIDERS[name][0]}_BASE_URL")
        assert not url or find_origin(Origin.of(url), traffic(stage, HERMES).model_hosts), name


def claude_policy(stage):
    path = stage.home / ".claude/remote-settings.json"
    stage.write(path, json.dumps({"env": {"NO_PROXY": "127.0.0.1"}}))
    return OPUS, "NO_PROXY"


def claude_socket(stage):
    stage.environ["ANTHROPIC_UNIX_SOCKET"] = str(stage.root / "socket")
    return OPUS, "ANTHROPIC_UNIX_SOCKET"


def codex_dotenv(stage):
    stage.write(stage.home / ".codex/.env", f"\ufeffexport https_proxy={stage.provider.url}\r\n")
    return GPT, "https_proxy"


def hermes_app_server(stage):
    hermes_file(stage, "config.yaml", "model: {openai_runtime: codex_app_server}")
    return HERMES, "model.openai_runtime"


@pytest.mark.real
@pytest.mark.parametrize("set_up", [claude_policy, claude_socket, codex_dotenv, hermes_app_server])
def test_a_rehearsal_that_could_go_round_the_tap_is_refused(stage, dispatch, set_up):
    model, key = set_up(stage)
    receipt = dispatch(model, rehearse=True).receipt
    assert (receipt.outcome, receipt.failure.exit_code) == ("refused", 76)
    assert (receipt.failure.where.key, stage.provider.log) == (key, [])


def test_a_socks_proxy_is_refused_by_name_and_without_its_password(stage, stand_in, modelbind):
    stand_in("finish()")
    proxy = {"HTTPS_PROXY": "socks5://me:hunter2@proxy.test"}
    done = modelbind("run", "executor", "p", "--model", OPUS, "--proof", "wire", env=proxy)
    assert (done.returncode, "HTTPS_PROXY" in done.stderr) == (78, True)
    assert "hunter2" not in done.stderr


def test_a_cli_that_goes_round_the_tap_has_no_proof(stage, stand_in, dispatch):
    stand_in("turn(); finish()")
    receipt = dispatch(OPUS, proof="wire").receipt
    assert (receipt.failure.exit_code, receipt.runtime_enforced) == (76, "unknown")
    assert "ignored HTTPS_PROXY" in receipt.failure.message


def test_a_dry_run_shows_the_taps_variables_and_starts_nothing(stage, modelbind):
    done = modelbind("run", "executor", "p", "--model", GPT, "--proof", "wire", "--dry-run")
    assert (done.returncode, "127.0.0.1:PORT" in done.stdout) == (0, True)
    assert list((stage.root / "tmp").iterdir()) == []
