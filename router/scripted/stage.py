"""A scratch home and project in which the real CLIs talk to the scripted provider alone."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from attrs import frozen

from router.config.loader import Config, load_config
from router.errors import FailureKind, UnavailableError
from router.lanes.base import Host
from router.lanes.registry import CLIS
from router.runs.attachments.temp_home import temp_home
from router.runs.scratch import write_command_files
from router.scripted.provider import ScriptedProvider
from router.system.git import git

PINNED = Path(__file__).parents[2] / ".tools" / "bin"
_IDENTITY = (
    "[user]\nname = modelbind\nemail = modelbind@example.invalid\n[init]\ndefaultBranch = main\n"
)


@frozen(kw_only=True)
class Stage:
    """A scratch project, the environment to run in it, and the provider that its CLIs call."""

    root: Path
    project: Path
    """A repository on `main`, with one commit."""
    environ: dict[str, str]
    provider: ScriptedProvider

    @property
    def home(self) -> Path:
        return Path(self.environ["HOME"])

    def write(self, path: str | Path, text: str) -> Path:
        """Write a file, relative to the project."""
        file = self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        return file

    def git(self, *args: str) -> str:
        return git(self.project, *args, environ=self.environ)

    def commit(self, message: str) -> None:
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)

    def config(self) -> Config:
        return load_config(self.project, environ=self.environ)


def pinned_programs(folder: Path = PINNED) -> dict[str, Path]:
    """Return the path of each CLI's pinned copy, which `make setup` installs."""
    programs = {name: folder.absolute() / name for name in CLIS}
    if missing := [name for name, path in programs.items() if not path.exists()]:
        raise UnavailableError(
            FailureKind.MISSING_CLI,
            f"the pinned {', '.join(missing)} must be in {folder}",
            fix="run `make demo` in a clone of modelbind, which installs them",
        )
    return programs


@contextmanager
def staged(
    programs: Mapping[str, Path], provider: ScriptedProvider | None = None
) -> Iterator[Stage]:
    """Make a temporary stage. It inherits no variables, and its PATH has no CLI but `programs`."""
    with (
        tempfile.TemporaryDirectory(prefix="mb-", ignore_cleanup_errors=True) as folder,
        provider or ScriptedProvider() as provider,
    ):
        root = Path(folder).resolve()
        tools = _tools(root / "bin", programs)
        (root / "tmp").mkdir()
        bare = {
            "HOME": str(Path.home()),
            "PATH": tools,
            "TMPDIR": str(root / "tmp"),
            "LANG": "C.UTF-8",
        }
        with temp_home(bare, root / "user") as environ:
            stage = Stage(root=root, project=root / "project", environ=environ, provider=provider)
            stage.write(stage.home / ".gitconfig", _IDENTITY)
            # Hermes runs commands in a login shell, which resets PATH.
            stage.write(stage.home / ".profile", f"PATH={shlex.quote(tools)}\n")
            host = Host(cwd=stage.project, environ=environ)
            for spec in CLIS.values():
                offline = spec.load_scripted().offline(host, provider.url)
                environ.update({name: value for name, value in offline.env.items() if value})
                write_command_files(offline)
            stage.write("README.md", "# Sample\n")
            stage.git("init", "--quiet")
            stage.commit("Start")
            yield stage


def _tools(folder: Path, programs: Mapping[str, Path]) -> str:
    """Return a PATH on which a CLI that is not in `programs` is `false`, to hide other copies."""
    folder.mkdir()
    needed = {name: shutil.which(name) for name in ("git", "node", "npm")}
    absent = dict.fromkeys(CLIS, shutil.which("false"))
    for name, path in {**needed, **absent, **programs}.items():
        if path:
            (folder / name).symlink_to(path)
    return os.pathsep.join([str(folder), "/usr/bin", "/bin"])
