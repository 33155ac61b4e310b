"""What the conformance suite must know of each CLI. A registered lane needs an entry in FACTS."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import frozen

from router.lanes.codex.command import _trusted_hashes
from router.scripted.provider import Step
from router.scripted.stage import Stage
from tests.runs import vendors
from tests.runs.vendors import hermes_file


@frozen(kw_only=True)
class HookFacts:
    add_users_hook: Callable[[Stage, str], object]
    """Puts a command in the user's settings, as a pre-tool hook."""
    skip_hooks: str
    """Python that changes `args` or `os.environ` so that the CLI silently skips our hooks."""


@frozen(kw_only=True)
class WireFacts:
    logins: Sequence[Callable[[Stage], tuple[str, str, str]]]
    """Each sets up one way to reach the vendor, and returns the model, the host and the API."""
    overrides_own_variables: bool
    """Whether the tap's variables beat those of `write_variables`. If not, a clash is refused."""
    nested_agent: str | None = None
    """A shell command that asks Haiku as a second copy of the CLI, if `curl` is too easy a case."""


@frozen(kw_only=True)
class SkillFacts:
    outer_command: str
    """Starts the CLI by hand, as an agent that may run modelbind."""
    inner_model: str
    """A model whose credential that agent's commands can see."""


@frozen(kw_only=True)
class Facts:
    model: str
    longest_prompt: int
    """Nearly the most characters that the CLI takes directly."""
    failures: Sequence[tuple[Step, str]]
    """Replies with the kind of failure that each causes. One must be an answer that is cut."""
    settings_file: Callable[[Stage], Path]
    write_variables: Callable[[Stage, dict[str, str]], object]
    """Sets variables in the CLI's own files."""
    plant_credentials: Callable[[Stage], object]
    """Puts a value that starts with `vendor-secret` in each place where the CLI looks for a key."""
    write_file: Callable[[Path], Step]
    """A call of the CLI's own tool for writing files."""
    hooks: HookFacts | None = None
    wire: WireFacts | None = None
    skills: SkillFacts | None = None

    @property
    def cli_model(self):
        return self.model.rpartition("/")[2]


def dotenv(variables):
    return "".join(f"{name}={value}\n" for name, value in variables.items())


def claude_settings(stage, **settings):
    path = stage.home / ".claude/settings.json"
    return stage.write(path, json.dumps(settings)) if settings else path


def claude_credentials(stage):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):
        stage.environ[name] = "vendor-secret-variable"
    env = {
        "ANTHROPIC_API_KEY": "vendor-secret-setting",
        "ANTHROPIC_CUSTOM_HEADERS": "x-gateway-key: vendor-secret-header",
    }
    claude_settings(stage, env=env, apiKeyHelper="echo vendor-secret-helper")
    login = {"accessToken": "vendor-secret-login", "expiresAt": 2**42, "scopes": ["user:inference"]}
    stage.write(stage.home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
    stage.write(stage.home / ".claude.json", json.dumps({"primaryApiKey": "vendor-secret-console"}))


def claude_hook(stage, command):
    hook = {"type": "command", "command": command}
    claude_settings(stage, hooks={"PreToolUse": [{"hooks": [hook]}]})


CLAUDE = Facts(
    model=vendors.OPUS,
    longest_prompt=900_000,
    failures=[
        (Step("half", stop="max_tokens"), "cut-answer"),
        (Step(status=400), "provider-error"),
    ],
    settings_file=claude_settings,
    write_variables=lambda stage, variables: claude_settings(stage, env=variables),
    plant_credentials=claude_credentials,
    write_file=lambda path: Step(tool="Write", input={"file_path": str(path), "content": "x"}),
    hooks=HookFacts(
        add_users_hook=claude_hook,
        skip_hooks="args = args[: args.index('--settings')] if '--settings' in args else args",
    ),
    wire=WireFacts(
        logins=[
            vendors.claude_key,
            vendors.claude_login,
            vendors.claude_bedrock,
            vendors.claude_vertex,
        ],
        overrides_own_variables=True,
        nested_agent=f"claude -p --model {vendors.HAIKU} hello < /dev/null",
    ),
    skills=SkillFacts(
        outer_command=f"claude -p --model {vendors.OPUS} --allowedTools=Bash Go.",
        inner_model="sonnet",
    ),
)


def codex_credentials(stage):
    stage.environ.update(OPENAI_API_KEY="vendor-secret-key", CODEX_API_KEY="vendor-secret-key")
    stage.write(stage.home / ".codex/auth.json", '{"OPENAI_API_KEY": "vendor-secret-stored"}')


def codex_hook(stage, command):
    config = CODEX.settings_file(stage)
    hook = {"type": "command", "command": command, "timeout": 9}
    [(_, state)] = _trusted_hashes({"pre_tool_use": {"matcher": "*", "hooks": [hook]}})
    own = (
        f'hooks.PreToolUse = [{{matcher = "*", hooks = [{{type = "command", '
        f"command = {json.dumps(command)}, timeout = 9}}]}}]\n"
        f'hooks.state."{config}:pre_tool_use:0:0".trusted_hash = "{state["trusted_hash"]}"\n'
    )
    stage.write(config, config.read_text() + own)


CODEX = Facts(
    model=vendors.GPT,
    longest_prompt=900_000,
    failures=[(Step("half", cut=True), "cut-answer")],
    settings_file=lambda stage: stage.home / ".codex/config.toml",
    write_variables=lambda stage, values: stage.write(stage.home / ".codex/.env", dotenv(values)),
    plant_credentials=codex_credentials,
    write_file=lambda path: Step(
        tool="apply_patch", input=f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch\n"
    ),
    hooks=HookFacts(
        add_users_hook=codex_hook,
        skip_hooks="args = [word.replace('sha256:', 'sha256:0') for word in args]",
    ),
    wire=WireFacts(
        logins=[vendors.codex_key, vendors.codex_login, vendors.codex_regional_login_over_http],
        overrides_own_variables=False,
    ),
    skills=SkillFacts(
        outer_command="codex exec Go. --model gpt-5.4 --sandbox danger-full-access",
        inner_model="sonnet",
    ),
)


def hermes_credentials(stage):
    stage.environ["OPENROUTER_API_KEY"] = "vendor-secret-variable"
    keys = ("OPENAI_API_KEY", "OPENROUTER_API_KEY")
    HERMES.write_variables(stage, dict.fromkeys(keys, "vendor-secret-dotenv"))


def hermes_hook(stage, command):
    consent = {"approvals": [{"event": "pre_tool_call", "command": command}]}
    stage.write(hermes_file(stage, "shell-hooks-allowlist.json"), json.dumps(consent))
    vendors.hermes(stage, hooks={"pre_tool_call": [{"command": command}]})


HERMES = Facts(
    model=f"hermes/{vendors.GPT}",
    longest_prompt=900_000,
    failures=[
        (Step("half", stop="length"), "cut-answer"),
        (Step("half", stop="error"), "cut-answer"),
        (Step("half", stop="content_filter"), "provider-error"),
        (Step("half", cut=True), "cut-answer"),
    ],
    settings_file=lambda stage: hermes_file(stage, "config.yaml"),
    write_variables=lambda stage, values: stage.write(hermes_file(stage, ".env"), dotenv(values)),
    plant_credentials=hermes_credentials,
    write_file=lambda path: Step(tool="write_file", input={"path": str(path), "content": "x"}),
    hooks=HookFacts(add_users_hook=hermes_hook, skip_hooks="os.environ['HERMES_SAFE_MODE'] = '1'"),
    wire=WireFacts(
        logins=[vendors.hermes_key, vendors.hermes_login, vendors.hermes_own_ca],
        overrides_own_variables=True,
    ),
    skills=SkillFacts(
        outer_command="hermes chat --model outer --toolsets terminal --quiet --cli --query=Go.",
        inner_model=vendors.GPT,
    ),
)

FACTS = {"claude": CLAUDE, "codex": CODEX, "hermes": HERMES}
