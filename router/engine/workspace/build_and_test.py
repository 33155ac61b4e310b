"""Set up a checkout, and run the project's build and tests in it."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from attrs import evolve

from router.config.loader import Config
from router.engine.workspace.clone import Clone
from router.engine.workspace.repository import Repo
from router.engine.workspace.toolchain import (
    SETUP_INPUTS,
    ProjectCommand,
    for_tests,
    project_commands,
)
from router.errors import FailureKind, ModelbindError
from router.runs.confine import HOW_TO_WIDEN, area_of, confine
from router.system.cancellation import in_thread
from router.system.shell import ShellResult, run_shell

SETUP_SECONDS = 30 * 60
_NOT_INSTALLED = 127
_NO_TESTS_COLLECTED = 5
_REFUSALS = ("read-only file system", "permission denied", "device or resource busy")


def with_confinement_hint(config: Config, output: str) -> str:
    """Add how to allow a write, if the output of a command that failed tells of a refused one."""
    was_refused = config.settings.confine and any(text in output.lower() for text in _REFUSALS)
    if not was_refused or HOW_TO_WIDEN in output:
        return output
    return f"{output}\nIf it must write outside its checkout, {HOW_TO_WIDEN}"


async def _run_confined(
    config: Config, command: str, project: Path, environ: Mapping[str, str], timeout: float
) -> ShellResult:
    confinement = confine(config, area_of(config, project))
    environ = {**environ, **confinement.env}
    ended = await run_shell(command, project, environ, timeout, prefix=confinement.prefix)
    return evolve(ended, tail=with_confinement_hint(config, ended.tail)) if ended.code else ended


async def set_up(config: Config, clone: Clone, setup: ProjectCommand) -> ShellResult:
    environ, project = dict(clone.activated(config.environ)), clone.tree.project
    if setup.detected:  # it makes a `.venv`, which Poetry and Pipenv skip if one is active
        environ.pop("VIRTUAL_ENV", None)
    venv = project / ".venv"
    had_venv = venv.exists()
    ended = await _run_confined(config, setup.command, project, environ, SETUP_SECONDS)
    if ended.code != 0 and not had_venv:
        shutil.rmtree(venv, ignore_errors=True)  # half made, it would hide a working Python
    return ended


class BuildAndTest:
    """Judges each merge in one checkout. A command that already failed cannot fail a task."""

    def __init__(
        self, config: Config, repo: Repo, clone: Clone | None, notify: Callable[[str], None]
    ) -> None:
        """With no clone, it works in the user's checkout, and sets nothing up."""
        self._config, self._clone, self._notify = config, clone, notify
        self._project = repo.layout.project_in(clone.root if clone else repo.layout.root)
        self._noun = repo.terms.task
        self.knows_base = False
        self._commands: dict[str, ProjectCommand] = {}
        """Those of the last tree that was accepted."""
        self._failing: set[str] = set()
        """Which of them failed there."""
        self._installed: str | None = None
        """The set-up command and manifests for which set-up last ran."""

    async def run_on_base(self) -> None:
        commands = self._detect()
        for name, command in commands.items():
            ended = await self._run(name, command)
            if HOW_TO_WIDEN in ended.tail:  # to excuse this would switch off a gate that works
                message = f"{name} cannot run confined: `{command.command}` {ended}"
                raise ModelbindError(FailureKind.SYSTEM, message, fix="then run the command again")
            if ended.code != 0:
                self._failing.add(name)
                self._notify(
                    f"{name} already fails on the base, so it cannot fail a {self._noun}: "
                    f"`{command.command}` {ended}"
                )
        self._commands, self.knows_base = commands, True

    async def run_on_merge(self) -> Literal["passed", "untested"]:
        """Raises if the merge breaks a command. A task may add tests, but not drop or swap them."""
        known, found = self._commands, self._detect()
        commands = found | known
        if "setup" in found:  # it follows the lock files, which a task may change
            commands["setup"] = found["setup"]
        failing: set[str] = set()
        for name in filter(commands.__contains__, ("setup", "build", "test")):
            ended = await self._run(name, commands[name])
            if ended.code == 0:
                continue
            if name not in self._failing and (
                name in known or _is_real_fault(name, ended, failing)
            ):
                message = f"{name} fails after the merge: `{commands[name].command}` {ended}"
                raise ModelbindError(FailureKind.GATE, message)
            failing.add(name)
        self._commands, self._failing = commands, failing
        decisive = "test" if "test" in commands else "build"
        return "passed" if decisive in commands.keys() - failing else "untested"

    def _detect(self) -> dict[str, ProjectCommand]:
        return project_commands(self._config, self._project, with_setup=self._clone is not None)

    async def _run(self, name: str, command: ProjectCommand) -> ShellResult:
        clone, users = self._clone, self._config.environ
        if clone and name == "setup":
            return await self._install(clone, command)
        environ = dict(for_tests(clone.activated(users) if clone else users, self._project))
        # Python trusts a cache by size and whole seconds, and two merges can be closer than that.
        environ["PYTHONDONTWRITEBYTECODE"] = "1"
        if command.detected and name == "test":
            environ.setdefault("CI", "true")  # or Jest may wait for changes
        timeout = self._config.settings.workflow.test_gate_timeout
        return await _run_confined(self._config, command.command, self._project, environ, timeout)

    async def _install(self, clone: Clone, setup: ProjectCommand) -> ShellResult:
        """Set up again only when a manifest or lock file has changed."""
        manifests = (f":(top,glob)**/{name}" for name in SETUP_INPUTS)
        inputs = setup.command + await in_thread(clone.tree.git, "ls-files", "-s", "--", *manifests)
        if inputs == self._installed:  # nothing has changed, so the last result stands
            return ShellResult(int("setup" in self._failing), "")
        self._installed = None
        ended = await set_up(self._config, clone, setup)
        if ended.code == 0 or not (self.knows_base or HOW_TO_WIDEN in ended.tail):
            self._installed = inputs
        return ended


def _is_real_fault(name: str, ended: ShellResult, failing: set[str]) -> bool:
    """Whether a command that is new in this merge really ran, and so its failure is the task's."""
    no_runner = "No module named pytest" in ended.tail or ended.code == _NOT_INSTALLED
    no_tests = ended.code == _NO_TESTS_COLLECTED and "no tests ran" in ended.tail
    return not (name == "setup" or "setup" in failing or no_runner or no_tests)
