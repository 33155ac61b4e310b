"""The real CLIs, under default settings, with the real LiteLLM before the scripted provider."""

import pytest
from attrs import frozen

from router.scripted.provider import ScriptedProvider, Step
from tests.gateways.proxy import KEY, litellm
from tests.runs.vendors import HAIKU, assert_caught, assert_proven, calls, hermes

pytestmark = pytest.mark.real

HEADER, DEPLOYMENT = "x-litellm-model-name", "prod-eastus"


@frozen(kw_only=True)
class Vendor:
    """LiteLLM routes by the name that is asked for, so each of its set-ups has a model's name."""

    prefix: str
    path: str
    small: str
    plain: str
    alias: str
    balanced: str
    falls_back: str
    has_backup: str
    deployed: str
    backup: str
    """The group that `has_backup` falls back to, which holds the same model."""

    def groups(self, url):
        def group(name, model, route="/first", **more):
            params = {"model": f"{self.prefix}/{model}", "api_base": url + route + self.path}
            return {"model_name": name, "litellm_params": params | {"api_key": "invented"} | more}

        return [
            group(self.plain, self.plain),
            group(self.alias, self.small),
            group(self.balanced, self.balanced, weight=0),
            group(self.balanced, self.small, weight=1),
            group(self.falls_back, self.falls_back),
            group(self.small, self.small),
            group(self.has_backup, self.has_backup),
            group(self.backup, self.has_backup, "/second"),
            group(self.deployed, DEPLOYMENT),
        ]

    def fallbacks(self):
        return [{self.falls_back: [self.small]}, {self.has_backup: [self.backup]}]


ANTHROPIC = Vendor(
    prefix="anthropic",
    path="",
    small=HAIKU,
    plain="claude-opus-4-7",
    alias="claude-opus-4-6",
    balanced="claude-opus-4-5",
    falls_back="claude-sonnet-4-6",
    has_backup="claude-sonnet-4-5",
    deployed="claude-opus-4-8",
    backup="claude-backup",
)
OPENAI = Vendor(
    prefix="openai",
    path="/v1",
    small="gpt-5.4-mini",
    plain="gpt-5.5",
    alias="gpt-5.4",
    balanced="gpt-5",
    falls_back="gpt-5.2",
    has_backup="gpt-5.1",
    deployed="gpt-4.1",
    backup="backup",
)
VENDORS = {"claude": ANTHROPIC, "codex": OPENAI, "hermes": OPENAI}
APIS = {"claude": "messages", "codex": "responses", "hermes": "chat"}
every_lane = pytest.mark.parametrize("lane", VENDORS)


# LiteLLM is slow to start, so all the tests that one worker gets share it and its provider.
@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    with ScriptedProvider() as provider:
        fallbacks = ANTHROPIC.fallbacks() + OPENAI.fallbacks()
        config = {
            "model_list": ANTHROPIC.groups(provider.url) + OPENAI.groups(provider.url),
            # A cooldown would carry one test's 429 into the next.
            "router_settings": {
                "num_retries": 0,
                "disable_cooldowns": True,
                "fallbacks": fallbacks,
            },
            "litellm_settings": {"drop_params": True},
        }
        with litellm(config, tmp_path_factory.mktemp("litellm")) as url:
            yield url, provider


@pytest.fixture
def upstream(gateway, stage):
    """Points each CLI at LiteLLM in its own settings, and returns the provider behind it."""
    url, provider = gateway
    provider.play([])
    provider.requests.clear()
    stage.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY=KEY, CODEX_API_KEY=KEY)
    model = {"provider": "custom", "base_url": f"{url}/v1", "api_key": KEY}
    hermes(stage, model=model | {"context_length": 200_000})
    codex = stage.home / ".codex/config.toml"
    table = f'name = "LiteLLM", base_url = "{url}/v1", env_key = "CODEX_API_KEY"'
    own = f'model_provider = "litellm"\nmodel_providers.litellm = {{ {table} }}\n'
    codex.write_text(own + codex.read_text().replace(stage.provider.url, url))
    return provider


@pytest.fixture
def run_on(dispatch, lane):
    return lambda model: dispatch(f"hermes/{model}" if lane == "hermes" else model)


def received(upstream):
    """The models that the provider was asked for, less side calls such as titles."""
    return [request.model for request in upstream.requests if request.tools]


@every_lane
def test_a_plain_route_is_proven(stage, upstream, run_on, lane):
    model = VENDORS[lane].plain
    upstream.play([Step(shell="touch heeded"), Step("Made it.")])
    run = run_on(model)
    assert_proven(run)
    assert [(it.api, it.named_by) for it in calls(run.receipt)] == [(APIS[lane], HEADER)] * 2
    assert (received(upstream), run.answer) == ([model] * 2, "Made it.")
    assert (stage.project / "heeded").exists()


@every_lane
@pytest.mark.parametrize("swap", ["alias", "balanced", "falls_back"])
def test_a_swap_is_caught_before_it_acts(stage, upstream, run_on, lane, swap):
    model, small = getattr(VENDORS[lane], swap), VENDORS[lane].small
    upstream.play([Step(status=429, if_model=model), Step(shell="touch heeded", if_model=small)])
    run = run_on(model)
    assert_caught(run, 1, small)
    assert received(upstream) == ([model, small] if swap == "falls_back" else [small])
    assert (calls(run.receipt)[0].named_by, run.answer) == (HEADER, "")
    assert not (stage.project / "heeded").exists()


@every_lane
def test_a_fallback_to_the_same_model_is_proven(upstream, run_on, lane):
    model = VENDORS[lane].has_backup
    upstream.play([Step(status=429)])
    run = run_on(model)
    assert_proven(run)
    assert (received(upstream), len(calls(run.receipt))) == ([model] * 2, 1)
    assert upstream.requests[1].path.startswith("/second/")


@every_lane
def test_a_swap_that_only_the_vendors_header_shows_is_caught(upstream, run_on, lane):
    model, small = VENDORS[lane].plain, VENDORS[lane].small
    upstream.play([Step(headers={"openai-model": small})])
    run = run_on(model)
    assert_caught(run, 1, small)
    assert calls(run.receipt)[0].named_by == "llm_provider-openai-model"
    assert (received(upstream), run.answer) == ([model], "")


@every_lane
def test_a_fallback_in_mid_stream_is_caught(stage, upstream, run_on, lane):
    model, small = VENDORS[lane].falls_back, VENDORS[lane].small
    # On Chat, LiteLLM falls back only if the stream broke before its first word.
    upstream.play([Step("", cut=True), Step(shell="touch heeded", if_model=small)])
    run = run_on(model)
    assert_caught(run, 1, small)
    assert (received(upstream), run.answer) == ([model, small], "")
    # On Chat, the headers have left by then, and name the first model.
    assert calls(run.receipt)[0].named_by == ("body" if lane == "hermes" else HEADER)
    assert not (stage.project / "heeded").exists()


@every_lane
def test_a_deployments_name_proves_nothing_until_it_is_declared(stage, upstream, run_on, lane):
    model = VENDORS[lane].deployed
    run = run_on(model)
    assert (run.exit_code, run.receipt.runtime_enforced, run.answer) == (0, "unknown", "done")
    stage.write("modelbind.toml", f'[equivalent_models]\n"{model}" = ["{DEPLOYMENT}"]')
    assert_proven(run_on(model))
    assert received(upstream) == [DEPLOYMENT] * 2


def test_codexs_built_in_provider_gets_past_its_websocket(stage, upstream, dispatch):
    config = stage.home / ".codex/config.toml"
    config.write_text(config.read_text().replace('model_provider = "litellm"', ""))
    run = dispatch(OPENAI.plain)
    assert_proven(run)
    assert (received(upstream), run.answer) == ([OPENAI.plain], "done")
    # LiteLLM accepts the WebSocket, and then fails each call on it.
    *on_the_socket, last = calls(run.receipt)
    assert ({it.status for it in on_the_socket}, last.named_by) == ({500}, HEADER)
