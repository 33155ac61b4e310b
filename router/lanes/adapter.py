"""What modelbind needs from a CLI. Adapters return data and parse events; they do nothing else."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol

from attrs import Factory, define, frozen

from receipts.schema import Failure, Report, Source, Usage
from router.config.keys import Access

Stream = Literal["stdout", "stderr"]


@frozen(kw_only=True)
class Host:
    """Where a CLI would run: all that decides which of its own settings it finds."""

    cwd: Path
    environ: Mapping[str, str]

    @property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path.home())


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
    scratch: Path
    """A private folder that is removed after the run."""
    session_id: str
    git_dirs: tuple[Path, ...] = ()
    """What a commit in `cwd` must be able to write."""
    features: frozenset[str] = frozenset()
    """The flags that the installed version is known to have."""
    forced_env: Mapping[str, str | None] = Factory(dict)
    """Variables that must beat the CLI's own settings files too; None unsets."""
    tool_env: Mapping[str, str | None] = Factory(dict)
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
    env: Mapping[str, str | None] = Factory(dict)
    """Changes to the caller's environment; None unsets."""
    files: Mapping[Path, str] = Factory(dict)
    links: Mapping[Path, Path] = Factory(dict)
    follow: Path | None = None
    """A file of events that is read, line by line, as if it were output."""
    pins: tuple[str, ...] = ()


@frozen(kw_only=True)
class Login:
    mode: Literal["subscription", "api-key", "token", "cloud", "custom", "unknown", "none"]
    """`none` only when it is sure."""
    withheld: tuple[str, ...] = ()
    """Variables kept from the CLI so that it uses the stored login."""


@frozen(kw_only=True)
class Hazard:
    """A setting of the CLI's own that could swap the model or the billing."""

    where: Source
    effect: str
    handling: Literal["pinned", "caught", "refused", "wire-only", "billing"]


@frozen
class Activity:
    """A step of the agent's, for people who watch."""

    kind: Literal["tool", "text", "notice"]
    text: str


@define
class Seen:
    """What a CLI has said about its run so far."""

    session_id: str | None = None
    answer: str = ""
    reports: list[Report] = Factory(list)
    usage: Usage | None = None
    usage_windows: dict[str, float] = Factory(dict)
    tool_calls: int = 0
    finished: bool = False
    """The last event so far is a final one."""
    fatal: Failure | None = None
    """Set once waiting for the CLI's own retries is pointless."""
    limited_until: datetime | None = None


class Reader(Protocol):
    seen: Seen

    def feed(self, stream: Stream, line: str) -> Activity | None: ...

    def conclude(self, exit_code: int) -> Failure | None:
        """None means a clean finish."""


class Adapter(Protocol):
    PROGRAM: str
    INSTALL: str
    HELP: tuple[str, ...]
    """The arguments that print the help in which FLAGS must appear."""
    FLAGS: tuple[str, ...]
    LOGIN_FIX: str

    def command(self, launch: Launch) -> Command: ...

    def reader(self, launch: Launch) -> Reader: ...

    def login(self, host: Host, prefer_stored: bool) -> Login: ...

    def hazards(self, host: Host) -> list[Hazard]: ...
