"""`proof = "auto"` on the real CLIs: the strongest proof that cannot break the run."""

import json
import subprocess
from contextlib import ExitStack

import pytest
from attrs import evolve

from receipts.reports.phrases import proof
from router.config.locations import user_file
from router.errors import Exit
from router.lanes.codex import trace
from router.runs.prepare import prepare
from router.runs.request import Request
from router.runs.scratch import private_folder, write_command_files
from router.scripted.provider import Step
from router.system.environment import with_changes
from router.wire.network import Network
from tests.lanes.facts import FACTS
from tests.runs import networks, vendors
from tests.runs.vendors import GPT, HAIKU, MINI, OPUS, assert_proven, behind_a_proxy

pytestmark = pytest.mark.real

LOGINS = {
    ("claude", "key"): vendors.claude_key,
    ("claude", "subscription"): vendors.claude_login,
    ("codex", "key"): vendors.codex_key,
    ("codex", "subscription"): vendors.codex_login,
    ("hermes", "key"): vendors.hermes_key,
    ("hermes", "subscription"): vendors.hermes_login,
}
NETWORKS = ("direct", "proxy", "socks", "no-websockets", "unreadable")
# The proof on each of those. `direct` is a gateway on loopback, since no test reaches a vendor.
# None: the bare CLI cannot run there either.
EXPECTED = {
    ("claude", "key"): ("wire", "wire", None, "wire", "command"),
    ("claude", "subscription"): ("wire", "command", None, "command", "command"),
    ("codex", "key"): ("wire", "wire", "command", "wire", "command"),
    ("codex", "subscription"): ("wire", "command", None, "command", "command"),
    ("hermes", "key"): ("wire", "wire", "command", "wire", "command"),
    ("hermes", "subscription"): ("wire", "wire", "command", "wire", None),
}


@pytest.fixture
def set_up(stage, monkeypatch):
    """Logs a lane in, on a network. Returns the model to bind."""

    def arrange(lane, login, network):
        vendors.like_a_vendor(stage)
        url = stage.provider.url
        if network != "direct":
            behind_a_proxy(stage)
        model = LOGINS[lane, login](stage)[0]
        if login == "subscription":
            del stage.environ["ANTHROPIC_API_KEY"], stage.environ["CODEX_API_KEY"]
        match network:
            case "direct":
                stage.environ["OPENROUTER_BASE_URL"] = f"{url}/v1"
                pool = {"openai-codex": [{**vendors.TOKENS, "source": "manual", "base_url": url}]}
                stage.write(
                    vendors.hermes_file(stage, "auth.json"), json.dumps({"credential_pool": pool})
                )
                config = stage.home / ".codex/config.toml"
                config.write_text(f'chatgpt_base_url = "{url}"\n{config.read_text()}')
            case "socks":
                stage.environ["HTTPS_PROXY"] = stack.enter_context(
                    networks.socks_proxy(stage.provider)
                )
            case "no-websockets":
                networks.refuse_websockets(monkeypatch)
            case "unreadable" if (lane, login) == ("hermes", "key"):
                stage.environ["GEMINI_API_KEY"] = "invented"
                vendors.hermes(stage, model={"provider": "gemini", "context_length": 200_000})
                networks.speak_gemini(monkeypatch)
                return "hermes/gemini-2.5-pro"
            case "unreadable":
                stage.provider.endpoint.websocket = False
                networks.add_events_that_are_not_json(monkeypatch)
        return model

    with ExitStack() as stack:
        yield arrange


def bare_cli_finishes(stage, model):
    """Start the CLI with a run's arguments, but with no tap, hook or supervisor."""
    prepared = prepare(stage.config(), Request(agent="executor", prompt="Go.", model=model))
    command = prepared.command
    environ = stage.environ if command.follow else with_changes(stage.environ, command.env)
    with private_folder(prepared.launch.scratch):
        write_command_files(command)
        done = subprocess.run(
            [stage.root / "bin" / command.argv[0], *command.argv[1:]],
            input=command.stdin or "",
            cwd=stage.project,
            env={**environ, trace.VARIABLE: "error"},
            capture_output=True,
            text=True,
            timeout=120,
        )
    return done.returncode == 0 and "done" in done.stdout


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(("lane", "login"), LOGINS)
def test_a_default_run_finishes_wherever_the_bare_cli_does(
    stage, dispatch, set_up, lane, login, network
):
    expected = EXPECTED[lane, login][NETWORKS.index(network)]
    model = set_up(lane, login, network)
    if not expected:  # the run would only wait for the same failure
        stage.environ["CLAUDE_CODE_MAX_RETRIES"] = "0"
        assert not bare_cli_finishes(stage, model)
        return
    assert bare_cli_finishes(stage, model)

    run = dispatch(model)

    assert (run.answer, run.exit_code, proof(run.receipt)) == ("done", 0, expected)
    reasons = [note for note in run.receipt.notes if note.startswith("no wire proof: ")]
    assert len(reasons) == (expected != "wire")
    assert (run.receipt.cli.auth == "subscription") == (login == "subscription")


@pytest.mark.parametrize(("lane", "login"), LOGINS)
def test_a_swap_fails_a_default_run_and_its_answer_is_not_printed(
    stage, modelbind, set_up, lane, login
):
    model, smaller = set_up(lane, login, "proxy"), HAIKU if lane == "claude" else MINI
    stage.provider.play([Step(shell="true"), Step("Swapped words.", served=smaller)])
    done = modelbind("run", "executor", "Go.", "--model", model)
    assert (done.returncode, done.stdout) == (Exit.WRONG_MODEL, "")
    assert smaller in done.stderr
    assert "Swapped words" not in done.stderr
    assert modelbind("receipts", "verify").returncode == Exit.WRONG_MODEL


def test_a_socks_proxy_is_refused_where_wire_proof_is_required(stage, dispatch):
    stage.environ["HTTPS_PROXY"] = "socks5://127.0.0.1:1080"
    receipt = dispatch(GPT, proof="wire").receipt
    assert (receipt.outcome, receipt.failure.kind) == ("refused", "bad-proxy")


@pytest.mark.parametrize("lane", ["claude", "codex"])
@pytest.mark.parametrize("trouble", ["untrusted-host", "untrusted-tap"])
def test_where_only_the_tap_cannot_connect_the_cli_starts_again_without_it(
    stage, dispatch, set_up, monkeypatch, lane, trouble
):
    model = set_up(lane, "key", "proxy")
    stage.provider.endpoint.websocket = False
    if trouble == "untrusted-host":  # as with a company CA that is only in the macOS keychain
        usual = Network.tls_context
        monkeypatch.setattr(Network, "tls_context", lambda it, on: usual(evolve(it, roots=()), on))
    else:
        monkeypatch.setattr("router.runs.attachments.wire.BUNDLE", "unused.pem")
    stage.provider.play([Step(shell="echo once >> ran")])

    run = dispatch(model)

    assert (run.exit_code, proof(run.receipt)) == (0, "command")
    [note] = run.receipt.notes
    assert note.startswith("no wire proof: ") and "certificate" in note
    assert (stage.project / "ran").read_text() == "once\n"


def test_a_providers_own_refusal_is_not_tried_again_without_the_tap(stage, dispatch):
    stage.provider.play([Step(status=403, repeat=True)])
    run = dispatch(OPUS)
    assert (run.receipt.failure.kind, len(stage.provider.requests)) == ("auth", 1)


def test_a_run_that_has_done_work_is_never_started_again(stage, dispatch, set_up, monkeypatch):
    model = set_up("claude", "key", "proxy")
    networks.block_with_a_page(monkeypatch, lambda head: bool(stage.provider.requests))
    stage.provider.play([Step(shell="true")])
    receipt = dispatch(model).receipt
    assert (receipt.outcome, receipt.layers.wire.evidence.tapped) == ("failed", True)
    assert (receipt.failure.kind, "proxy 127.0.0.1" in receipt.failure.message) == ("network", True)


@pytest.mark.parametrize("lane", ["claude", "codex", "hermes"])
def test_a_proxys_block_page_is_not_blamed_on_the_login(dispatch, set_up, monkeypatch, lane):
    model = set_up(lane, "key", "proxy")
    networks.block_with_a_page(monkeypatch, lambda head: head.method == b"POST")
    networks.refuse_websockets(monkeypatch, 426)
    failure = dispatch(model).receipt.failure
    assert (failure.kind, failure.exit_code) == ("network", Exit.FAILED)
    assert "the proxy 127.0.0.1" in failure.message
    assert "log" not in failure.fix


@pytest.mark.parametrize(
    ("lane", "login", "variable"),
    [
        ("claude", "key", "NODE_EXTRA_CA_CERTS"),
        ("codex", "subscription", "CODEX_CA_CERTIFICATE"),
        ("hermes", "key", "HERMES_CA_BUNDLE"),
    ],
)
def test_an_untrusted_company_ca_names_its_variable(stage, dispatch, set_up, lane, login, variable):
    model = set_up(lane, login, "proxy")
    del stage.environ["NODE_EXTRA_CA_CERTS"], stage.environ["SSL_CERT_FILE"]
    failure = dispatch(model).receipt.failure
    assert (failure.kind, variable in failure.fix) == ("network", True), failure


@pytest.mark.parametrize("lane", ["claude", "codex"])
def test_programs_that_the_cli_starts_can_still_call_the_model_host(stage, dispatch, set_up, lane):
    model = set_up(lane, "key", "proxy")
    own = f'guards.disabled = ["all"]\nlanes.{lane}.base_url = "https://gateway.test/v1"'
    stage.write(user_file(stage.environ), own)
    stage.environ["CURL_CA_BUNDLE"] = stage.environ["SSL_CERT_FILE"]
    fetch = f"curl -so /dev/null -w '%{{http_code}}' https://gateway.test/x > {stage.root}/tmp/"
    FACTS[lane].hooks.add_users_hook(stage, f"{fetch}hook")
    stage.provider.play([Step(shell=f"{fetch}tool")])
    assert_proven(dispatch(model))
    assert [(stage.root / "tmp" / name).read_text() for name in ("hook", "tool")] == ["404"] * 2


@pytest.mark.parametrize("lane", ["claude", "codex", "hermes"])
def test_a_local_server_works_beside_a_proxy_that_cannot_reach_it(stage, dispatch, lane):
    stage.environ.update(HTTPS_PROXY="http://127.0.0.1:9", HTTP_PROXY="http://127.0.0.1:9")
    stage.environ["NO_PROXY"] = "localhost,127.0.0.1"
    assert_proven(dispatch(FACTS[lane].model))


@pytest.mark.parametrize(("served", "exit_code"), [(OPUS, 0), ("prod-endpoint", 76), (HAIKU, 76)])
def test_a_deployment_is_proven_only_if_the_reply_shows_its_model(
    stage, dispatch, served, exit_code
):
    stage.environ.update(CLAUDE_CODE_USE_FOUNDRY="1", ANTHROPIC_FOUNDRY_API_KEY="invented")
    stage.environ["ANTHROPIC_FOUNDRY_BASE_URL"] = stage.environ.pop("ANTHROPIC_BASE_URL")
    stage.environ["ANTHROPIC_DEFAULT_OPUS_MODEL"] = "prod-endpoint"
    stage.provider.play([Step(served=served)])
    run = dispatch("opus", proof="wire")
    assert {request.model for request in stage.provider.requests if request.tools} == {
        "prod-endpoint"
    }
    enforced = {OPUS: True, HAIKU: False}.get(served, "unknown")
    assert (run.exit_code, run.receipt.runtime_enforced) == (exit_code, enforced)


def test_a_name_that_cannot_be_judged_is_printed_with_the_line_that_settles_it(stage, modelbind):
    stage.provider.play([Step(served="house-gpt", repeat=True)])
    run = ("run", "executor", "Go.", "--model", GPT)
    line = f'"{GPT}" = ["house-gpt"]'

    done = modelbind(*run)
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert f"cannot tell whether house-gpt is {GPT}" in done.stderr
    assert line in done.stderr and "proof: command" in done.stderr
    assert modelbind(*run, "--proof", "wire").returncode == Exit.WRONG_MODEL

    stage.write("modelbind.toml", f"[equivalent_models]\n{line}")
    done = modelbind(*run)
    assert f"counted house-gpt as {GPT}" in done.stderr and "proof: wire" in done.stderr
