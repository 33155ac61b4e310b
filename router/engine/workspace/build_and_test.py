"""Set up a checkout, and run the project's build and tests in it."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from attrs import evolve

from router.config.loader import Config
from router.engine.workspace.clone import Clone
from router.engine.workspace.python_environment import for_tests
from router.engine.workspace.repository import Repo
from router.engine.workspace.runner_output import likely_cause, ran_no_tests
from router.engine.workspace.toolchain import (
    SETUP_INPUTS,
    ProjectCommand,
    project_commands,
)
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.runs.confine import HOW_TO_WIDEN, area_of, confine, shows_refused_write
from router.system.cancellation import in_thread
from router.system.shell import ShellResult, run_shell

SETUP_SECONDS = 30 * 60

Result = Literal["passed", "untested"]


def with_confinement_hint(config: Config, output: str) -> str:
    """Add how to allow a write, if the output of a command that failed tells of a refused one."""
    was_refused = config.settings.confine and shows_refused_write(output)
    if not was_refused or HOW_TO_WIDEN in output:
        return output
    return f"{output}\nIf it must write outside its checkout, {HOW_TO_WIDEN}"


async def _run_confined(
    config: Config, command: str, folder: Path, environ: Mapping[str, str], timeout: float
) -> ShellResult:
    confinement = confine(config, area_of(config, folder))
    environ = {**environ, **confinement.env}
    ended = await run_shell(command, folder, environ, timeout, prefix=confinement.prefix)
    return evolve(ended, tail=with_confinement_hint(config, ended.tail)) if ended.code else ended


async def run_test(
    config: Config,
    command: str,
    folder: Path,
    environ: Mapping[str, str],
    notify: Callable[[str], None],
) -> ShellResult:
    """Run a test or a check. One that fails is run once more: another agent may have its port."""
    environ = {**environ, "CI": "true"}  # or a runner may wait for changes
    first = await _run_code(config, command, folder, environ)
    if not first.code or ran_no_tests(first):
        return first
    second = await _run_code(config, command, folder, environ)
    if second.code == 0:
        notify(f"`{command}` failed once, and passed when it was run again")
    return second


async def _run_code(
    config: Config, command: str, folder: Path, environ: Mapping[str, str]
) -> ShellResult:
    # Python trusts a cache by size and whole seconds, and two merges can be closer than that.
    environ = {**for_tests(environ, folder), "PYTHONDONTWRITEBYTECODE": "1"}
    timeout = config.settings.workflow.test_gate_timeout
    return await _run_confined(config, command, folder, environ, timeout)


async def set_up(config: Config, clone: Clone, setup: ProjectCommand) -> ShellResult:
    environ, folder = dict(clone.activated(config.environ)), clone.project / setup.folder
    if setup.detected:  # it makes a `.venv`, which Poetry and Pipenv skip if one is active
        environ.pop("VIRTUAL_ENV", None)
    venv = folder / ".venv"
    had_venv = venv.exists()
    ended = await _run_confined(config, setup.command, folder, environ, SETUP_SECONDS)
    if ended.code != 0 and not had_venv:
        shutil.rmtree(venv, ignore_errors=True)  # half made, it would hide a working Python
    return ended


def failed_set_up(config: Config, setup: ProjectCommand, ended: ShellResult) -> ModelbindError:
    return ModelbindError(
        FailureKind.SETUP,
        f"`{setup.command}` {ended}",
        where=config.source("worktree", "setup"),
        fix="correct worktree.setup, and run the command again",
    )


class BuildAndTest:
    """The test gate: judges the base, and then each merge, in one checkout."""

    def __init__(
        self,
        config: Config,
        repo: Repo,
        clone: Clone | None,
        notify: Callable[[str], None],
        *,
        allow_failing: bool,
    ) -> None:
        """With no clone, it works in the user's checkout, and sets nothing up.

        With `allow_failing`, a command binds only once it has passed.
        """
        self._config, self._repo, self._clone, self._notify = config, repo, clone, notify
        self._project = clone.project if clone else repo.layout.project
        self._allow_failing = allow_failing
        self.knows_base = False
        self._passed: dict[str, ProjectCommand] = {}
        """The commands that have passed on a tree that was accepted."""
        self._installed: dict[ProjectCommand, tuple[str, ShellResult]] = {}
        """For each set-up command, the manifests for which it last ran, and how that went."""

    async def run(self) -> Result:
        """Judge the tree that is checked out. The first is the base. Raises if it fails."""
        passed: dict[str, ProjectCommand] = {}
        excused: dict[str, str] = {}
        is_red = False
        for name, command in self._commands():
            ended = await self._run(command)
            is_empty = command.step == "test" and ran_no_tests(ended)
            if ended.code == 0 and not is_empty:
                passed[name] = command
                continue
            said = f"`{command.command}` {'ran no tests' if is_empty else ended}"
            is_guess = command.optional or (command.step == "setup" and command.detected)
            if name in self._passed or not (is_empty or is_guess or self._allow_failing):
                raise await in_thread(self._failure, name, command, ended, said, excused)
            if not is_empty:
                excused[name] = said
                is_red |= command.step == "test"
        for name, said in () if self.knows_base else excused.items():
            self._notify(f"{name} fails on the base, and binds only once it has passed: {said}")
        self._passed, self.knows_base = passed, True
        has_tests = any(command.step == "test" for command in passed.values())
        return "passed" if has_tests and not is_red else "untested"

    def _commands(self) -> list[tuple[str, ProjectCommand]]:
        """Those of this tree, and any test that passed before: work may not drop or swap one."""
        found = project_commands(self._config, self._project, with_setup=self._clone is not None)
        earlier = [
            (name, command)
            for name, command in self._passed.items()
            if command.step == "test"
            and command not in found.values()
            and (self._project / command.folder).is_dir()
        ]
        before_tests = [item for item in found.items() if item[1].step != "test"]
        return [*before_tests, *earlier, *list(found.items())[len(before_tests) :]]

    async def _run(self, command: ProjectCommand) -> ShellResult:
        config, clone, folder = self._config, self._clone, self._project / command.folder
        if clone and command.step == "setup":
            return await self._install(clone, command)
        environ = clone.activated(config.environ) if clone else config.environ
        if command.step == "build":
            return await _run_code(config, command.command, folder, environ)
        return await run_test(config, command.command, folder, environ, self._notify)

    async def _install(self, clone: Clone, setup: ProjectCommand) -> ShellResult:
        """Set up again only when a manifest or lock file has changed."""
        listing = ("ls-files", "-s", "--", *(f":(top,glob)**/{name}" for name in SETUP_INPUTS))
        inputs = await in_thread(lambda: "".join(it.tree.git(*listing) for it in clone.with_nested))
        known, ended = self._installed.get(setup, (None, ShellResult(0, "")))
        if known != inputs:
            self._installed.pop(setup, None)
            ended = await set_up(self._config, clone, setup)
            if ended.code == 0 or not self.knows_base:  # a later failure may be the network's
                self._installed[setup] = inputs, ended
        return ended

    def _failure(
        self,
        name: str,
        command: ProjectCommand,
        ended: ShellResult,
        said: str,
        excused: Mapping[str, str],
    ) -> ModelbindError:
        said += "".join(f"\nBefore that, {other} failed: {why}" for other, why in excused.items())
        if self.knows_base:
            return ModelbindError(FailureKind.GATE, f"{name} fails after the merge: {said}")
        if command.step == "setup":
            return failed_set_up(self._config, command, ended)
        cause = likely_cause(ended, self._repo.checkout).rstrip(".")
        return TryLaterError(
            FailureKind.FAILING_BASE,
            f"{name} fails on your branch as it is, so no work could be judged: {said}",
            fix=f"{cause}. To go on anyway, pass --allow-failing-base: work is then merged as "
            "untested until the tests first pass",
        )
