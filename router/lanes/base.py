"""The interface of a lane's adapter, which builds its CLI's command and reads its output.

An adapter returns data. It starts no process and writes no file.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from attrs import field, frozen

from receipts.model_names import same_model
from receipts.records import Failure, Source
from router.config.locations import home
from router.config.settings import Access
from router.events import Activity
from router.lanes.registry import CLIS
from router.lanes.run_state import RunState
from router.system.confinement import Area
from router.system.lenient_json import Document, find
from router.system.listed_files import ListedFiles

HOOK_SECONDS = 300  # the most that Hermes allows
CONFINED = (
    "modelbind lets you write only in your workspace, temporary folders and package caches; "
    "with read-only access, not in the workspace. If a write is refused, do not work round it: "
    "say so. The user can allow it with `writable` or `confine` in their modelbind config."
)
"""What a confined agent is told, beside its prompt."""

Stream = Literal["stdout", "stderr", "events"]
Handling = Literal["pinned", "caught", "refused", "unpinned", "billing"]
"""What modelbind does about a risky setting. `doctor` has a sentence for each."""
RiskTable = dict[str, tuple[str, Handling]]
"""The effect and the handling of each risky setting, by its dotted key."""


@frozen(kw_only=True)
class Host:
    """The directory and variables that a CLI runs with. They decide which settings it finds."""

    cwd: Path
    environ: Mapping[str, str] = field(repr=False)
    trusts_project: bool = True
    """False keeps the CLI from loading the project's settings, hooks and servers."""

    @property
    def home(self) -> Path:
        return home(self.environ)


@frozen(kw_only=True)
class Launch(Host):
    """One run in terms that fit every CLI. An adapter turns it into a `Command`."""

    program: str
    driver: str
    model: str | None
    effort: str | None
    prompt: str
    access: Access
    pin: bool
    """Whether to switch off the CLI's own settings that would change the model."""
    pin_subagents: bool = False
    """Whether subagents must all use `model`."""
    allowed_models: Sequence[str] | None = None
    allows_model: Callable[[str], bool] = lambda model: True
    """Whether a name matches `allowed_models`."""
    equivalents: tuple[str, ...] = ()
    rate_limit_wait: float = 0
    scratch: Path
    """A private folder that is removed after the run."""
    session_id: str
    area: Area | None = None
    """Where the operating system lets the agent write. None if it is not confined."""
    own_sandbox: bool = False
    """Whether the CLI is to enforce `area` itself. If not, its sandbox must be off."""
    writable: tuple[Path, ...] = ()
    """The folders that the user has added to `area`."""
    listed: ListedFiles = field(factory=ListedFiles)
    """The files that the run's task lists. The CLI's default protection must not cover these."""
    opened: tuple[Path, ...] = ()
    """Those of the adapter's `protected_folders` that may hold a listed file."""
    cli_flags: frozenset[str] = frozenset()
    """The flags that the installed version is known to have."""
    tapped: bool = False
    """For the reader: whether the tap is watching too."""
    forced_env: Mapping[str, str | None] = field(factory=dict, repr=False)
    """Variables that must override even the CLI's own settings files. None unsets."""
    tool_env: Mapping[str, str | None] = field(factory=dict, repr=False)
    """The user's values of those variables, to restore for the agent's tool commands."""
    base_url: str | None = None
    """The endpoint of a lane that the user defined."""
    key_env: str | None = None
    """The variable that holds that lane's credential."""
    hook: Sequence[str] = ()
    """The guards' hook command. The CLI runs it at the start, and before each tool call."""
    rules: str = ""
    """Project rules that this CLI would not find by itself."""

    @property
    def limits_subagents(self) -> bool:
        """Whether the policy forbids some models to subagents, and the run may pin them."""
        limited = self.pin_subagents or self.allowed_models is not None
        return bool(limited and self.pin and self.model)

    def must_pin(self, subagent_model: str) -> bool:
        """Whether a subagent that the CLI's settings give this model gets the bound one instead."""
        if not (self.limits_subagents and self.model and subagent_model):
            return False
        is_forbidden = self.pin_subagents or not self.allows_model(subagent_model)
        return is_forbidden and not same_model(self.model, subagent_model, self.equivalents)


@frozen(kw_only=True)
class Command:
    """A process to start, and the files and links that must be made for it first."""

    argv: tuple[str, ...] = ()
    stdin: str | None = None
    env: Mapping[str, str | None] = field(factory=dict, repr=False)
    """Changes to the caller's environment. None unsets."""
    files: Mapping[Path, str] = field(factory=dict, repr=False)
    links: Mapping[Path, Path] = field(factory=dict)
    follow: Path | None = None
    """A file that gains a line N for each event. The event itself is in the file `<follow>.N`."""
    pins: tuple[str, ...] = ()
    """The names of the settings that were overridden to hold the model."""
    secrets: Mapping[str, str] = field(factory=dict, repr=False)
    """Variables and keys from the CLI's own files, whose values may need redacting."""
    starter: tuple[str, ...] = ()
    """If set, these words are started in place of the program, and get its arguments."""


@frozen(kw_only=True)
class Login:
    """How a CLI will authenticate, as far as its files and variables tell."""

    mode: Literal["subscription", "api-key", "token", "cloud", "custom", "unknown"]
    confirm: tuple[str, ...] = ()
    """Set if no credential was found: arguments on which the CLI exits 1 if it has none."""
    withheld: tuple[str, ...] = ()
    """Variables kept from the CLI so that it uses the stored login."""
    may_refuse_tap: bool = False
    """It may be a subscription, used at a vendor's host that accepts only its own clients."""


@frozen
class RiskySetting:
    """One of a CLI's own settings that can change the model, the endpoint or the bill."""

    where: Source
    effect: str
    handling: Handling


class Reader(Protocol):
    """Parses one run's output, line by line, into its `state`."""

    state: RunState

    def feed(self, stream: Stream, line: str) -> Activity | None: ...

    def conclude(self, exit_code: int) -> Failure | None:
        """Return why the run failed, or None after a clean finish."""


@frozen(kw_only=True)
class Adapter:
    """The functions that every lane needs in order to run its CLI."""

    help_command: Callable[[Host, Path], Command]
    """Gives the arguments that list the CLI's flags, with a scratch folder as the CLI's home."""
    command: Callable[[Launch], Command]
    reader: Callable[[Launch], Reader]
    risky_settings: Callable[[Host], list[RiskySetting]]
    login: Callable[[Host, bool], Login]
    """The second argument says whether to prefer a stored login to an API key."""
    login_fix: str
    own_sandbox: Callable[[str, Area], Sequence[str]] | None = None
    """If the CLI has one: from its program, the arguments that start a command inside it."""
    protected_folders: tuple[str, ...] = ()
    """The folders at the top of a workspace that its sandbox keeps read-only by default."""
    secrets: Callable[[Host], Mapping[str, str]] = lambda host: {}
    """Gives the variables, keys and tokens in the CLI's own files, by name."""


class ScriptedSupport(Protocol):
    """How the demo, the drill and the tests set up a CLI in a scratch home. No real run uses it."""

    DRILL_MODEL: str
    """A model for which the CLI offers its tools directly."""

    def offline(self, host: Host, url: str) -> Command:
        """Return variables and files that give the CLI an invented key, and no host but `url`."""

    def mcp_files(self, host: Host, name: str, argv: Sequence[str]) -> dict[Path, str]:
        """Return the settings files that add an MCP server."""

    def mcp_tool(self, server: str, tool: str) -> dict[str, str]:
        """Return the `name`, and any `namespace`, by which a model calls that server's tool."""


@frozen(kw_only=True)
class SkillPlaces:
    """The folders in which a CLI looks for skills."""

    shared: Path
    """For all of the user's projects."""
    local: Path
    registry: Path | None = None
    """A YAML file that must list `local` under `registry_key`, or the CLI does not look there."""
    registry_key: tuple[str, ...] = ()
    long_commands: str
    """Text for the skills, which tells this CLI's agent how to run a long modelbind command."""


def skill_places(host: Host) -> dict[str, SkillPlaces]:
    """Return the folders of each lane that supports skills, for the project in `host.cwd`."""
    return {name: spec.skill_places(host) for name, spec in CLIS.items() if spec.skill_places}


def risky_settings_in(
    known: RiskTable, document: Document, file: Path | None = None, *, label: str = ""
) -> list[RiskySetting]:
    """Return those of the `known` settings that the document sets, without their values."""
    return [
        RiskySetting(Source(file=str(file) if file else None, key=label + key), effect, handling)
        for key, (effect, handling) in known.items()
        if find(document, object, *key.split("."))
    ]


def tool_env_script(
    variables: Mapping[str, str | None], script_variable: str, environ: Mapping[str, str]
) -> str:
    """Return a shell script that sets `variables` before each of the agent's tool commands.

    The CLI sources the file that `script_variable` names, so the user's own file is sourced too.
    """
    users_script = environ.get(script_variable)
    lines = [
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in {**variables, script_variable: users_script}.items()
    ]
    return "\n".join([*lines, f". {shlex.quote(users_script)}\n" if users_script else ""])
