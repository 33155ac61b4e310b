"""What modelbind needs from a CLI. Adapters return data and parse events; they do nothing else."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol, cast

from attrs import field, frozen

from receipts.schema import Failure, Source
from router.config.locations import home
from router.config.settings import Access
from router.events import Activity
from router.lanes.registry import CLIS
from router.lanes.run_state import RunState
from router.system.lenient_json import Document, find

Handling = Literal["pinned", "caught", "refused", "wire-only", "unpinned", "billing"]
HazardTable = dict[str, tuple[str, Handling]]
"""By dotted key: what the setting does, and what modelbind does about it."""


@frozen
class Hazard:
    where: Source
    effect: str
    handling: Handling


def hazards_in(
    known: HazardTable, document: Document, file: Path | None = None, *, label: str = ""
) -> list[Hazard]:
    """Names the keys that are set, and never their values."""
    return [
        Hazard(Source(file=str(file) if file else None, key=label + key), effect, handling)
        for key, (effect, handling) in known.items()
        if find(document, object, *key.split("."))
    ]


__all__ = ["Adapter", "Command", "Hazard", "Host", "Launch", "Login", "Reader", "RunState"]

Stream = Literal["stdout", "stderr", "events"]
HOOK_SECONDS = 30


@frozen(kw_only=True)
class Host:
    """Where a CLI would run: all that decides which of its own settings it finds."""

    cwd: Path
    environ: Mapping[str, str] = field(repr=False)
    trusts_project: bool = True
    """False keeps the CLI from loading the project's settings, hooks and servers."""

    @property
    def home(self) -> Path:
        return home(self.environ)


@frozen(kw_only=True)
class Launch(Host):
    """Everything that a command is made from."""

    program: str
    driver: str
    model: str | None
    effort: str | None
    prompt: str
    access: Access
    pin: bool
    pin_subagents: bool = False
    equivalents: tuple[str, ...] = ()
    rate_limit_wait: float = 0
    scratch: Path
    """A private folder that is removed after the run."""
    session_id: str
    git_dirs: tuple[Path, ...] = ()
    """What a commit in `cwd` must be able to write."""
    features: frozenset[str] = frozenset()
    """The flags that the installed version is known to have."""
    forced_env: Mapping[str, str | None] = field(factory=dict)
    """Variables that must beat the CLI's own settings files too; None unsets."""
    tool_env: Mapping[str, str | None] = field(factory=dict)
    """Variables to give back to the agent's tool commands, where the CLI allows."""
    base_url: str | None = None
    """The endpoint of a lane that the user defined."""
    key_env: str | None = None
    """The variable that holds that lane's credential."""
    hook: Sequence[str] = ()
    """The argv that judges each tool call and hears of the session's start."""
    rules: str = ""
    """Project rules that this CLI would not find by itself."""


@frozen(kw_only=True)
class Command:
    argv: tuple[str, ...]
    stdin: str | None = None
    env: Mapping[str, str | None] = field(factory=dict, repr=False)
    """Changes to the caller's environment; None unsets."""
    files: Mapping[Path, str] = field(factory=dict, repr=False)
    links: Mapping[Path, Path] = field(factory=dict)
    follow: Path | None = None
    """A growing list of numbers. Each says that the file `<follow>.<number>` holds one event."""
    pins: tuple[str, ...] = ()
    secrets: Mapping[str, str] = field(factory=dict, repr=False)
    """Variables and keys from the CLI's own files, whose values may need redacting."""
    prompt_at: int | None = None
    """Which argument holds the prompt, if one does."""


@frozen(kw_only=True)
class Login:
    mode: Literal["subscription", "api-key", "token", "cloud", "custom", "unknown"]
    confirm: tuple[str, ...] = ()
    """No credential was found. It is surely absent if the CLI exits 1 on these arguments."""
    withheld: tuple[str, ...] = ()
    """Variables kept from the CLI so that it uses the stored login."""


class Reader(Protocol):
    state: RunState

    def feed(self, stream: Stream, line: str) -> Activity | None: ...

    def conclude(self, exit_code: int) -> Failure | None:
        """None means a clean finish."""


class Adapter(Protocol):
    INSTALL: str
    LOGIN_FIX: str
    CREDENTIALS: tuple[str, ...]
    """The vendor's variables, which a lane with another endpoint never gets."""
    EFFORTS: tuple[str, ...]

    def probe(self, host: Host, scratch: Path) -> Command:
        """Arguments that print the flags of `command`, and a home that the CLI may write to."""

    def offline(self, host: Host, url: str) -> Command:
        """Variables and files for a scratch home: an invented key, and no traffic but to `url`."""

    def command(self, launch: Launch) -> Command: ...

    def reader(self, launch: Launch) -> Reader: ...

    def login(self, host: Host, prefer_stored: bool) -> Login: ...

    def hazards(self, host: Host) -> list[Hazard]: ...


@frozen(kw_only=True)
class SkillPlaces:
    shared: Path
    """For all of the user's projects."""
    local: Path
    registry: Path | None = None
    """A YAML file that must list `local` under `registry_key`, or the CLI does not look there."""
    registry_key: tuple[str, ...] = ()
    long_commands: str
    """Tells an agent how to let a dispatch run from inside this CLI."""


class Skills(Protocol):
    def places(self, host: Host) -> SkillPlaces: ...


def skill_places(host: Host) -> dict[str, SkillPlaces]:
    """By CLI, for the project in `host.cwd`."""
    parts = {name: cli.part("skills") for name, cli in CLIS.items()}
    return {name: cast(Skills, part).places(host) for name, part in parts.items() if part}
