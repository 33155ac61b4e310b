"""Set up a checkout, and run the project's build and tests in it."""

import os
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from attrs import evolve

from receipts.reports.phrases import listed
from router.config.loader import Config
from router.engine.task import PROJECT_VARIABLE
from router.engine.workspace import cleaning
from router.engine.workspace.clone import Clone
from router.engine.workspace.commit import by_product_in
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
from router.system.git import Tree
from router.system.shell import ShellResult, run_shell

SETUP_SECONDS = 30 * 60
_CLOCK_TICK = 0.01
"""How far the times of files may lag behind the clock."""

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
    tree: Tree,
    environ: Mapping[str, str],
    notify: Callable[[str], None],
) -> ShellResult:
    """Run a test or a check. One that fails is run once more: another agent may have its port."""
    # Without `CI`, a runner may wait for changes.
    environ, started = {**environ, "CI": "true", PROJECT_VARIABLE: str(tree.project)}, time.time()
    first = await _run_code(config, command, tree.project, environ)
    if not first.code or ran_no_tests(first) or await in_thread(_has_rewritten, tree, started):
        return first
    second = await _run_code(config, command, tree.project, environ)
    if second.code == 0:
        notify(f"`{command}` failed once, and passed when it was run again")
    return second


def _has_rewritten(tree: Tree, since: float) -> bool:
    """A formatter mends files and fails. Run again, it would pass on what is never delivered."""
    files = (tree.project / path for path in tree.dirty("no"))
    return any(file.is_file() and file.stat().st_ctime > since - _CLOCK_TICK for file in files)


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
        self._manifests: str | None = None
        """Those for which the clone is set up."""
        self._set_ups: dict[ProjectCommand, ShellResult] = {}
        self._provided: set[Path] | None = None
        self._installed: set[Path] = set()

    async def run(self) -> Result:
        """Judge the tree that is checked out. The first is the base. Raises if it fails."""
        passed: dict[str, ProjectCommand] = {}
        excused: dict[str, str] = {}
        commands = await in_thread(self._commands)
        if self._clone:
            await self._set_up(self._clone, [it for _, it in commands if it.step == "setup"])
        is_whole = not self._has_lost_tests(commands)
        for name, command in commands:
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
                is_whole &= is_guess
        for name, said in () if self.knows_base else excused.items():
            self._notify(f"{name} fails on the base, and binds only once it has passed: {said}")
        self._passed, self.knows_base = passed, True
        has_tests = any(command.step == "test" for command in passed.values())
        return "passed" if has_tests and is_whole else "untested"

    async def run_check(self, command: str) -> ShellResult:
        """Run a task's check on the tree that was last judged."""
        return await self._run(ProjectCommand(command, detected=False, step="test"))

    def _commands(self) -> list[tuple[str, ProjectCommand]]:
        """Those of this tree, and any test that passed before: work may not drop or swap one."""
        found = project_commands(self._config, self._project, with_setup=self._clone is not None)
        earlier = [
            (name, command)
            for name, command in self._passed.items()
            if command.step == "test"
            and command not in found.values()
            and self._is_still_there(command.folder)
        ]
        before_tests = [item for item in found.items() if item[1].step != "test"]
        return [*before_tests, *earlier, *list(found.items())[len(before_tests) :]]

    def _is_still_there(self, folder: str) -> bool:
        """A package that was removed leaves its installed dependencies behind."""
        tree = evolve(self._tree(), project=self._project / folder)
        return tree.project.is_dir() and bool(tree.git("ls-files"))

    def _has_lost_tests(self, commands: list[tuple[str, ProjectCommand]]) -> bool:
        """Whether a package has gone, and no other has come. It may be where none is looked for."""
        before = {command.folder for command in self._passed.values() if command.step == "test"}
        now = {command.folder for _, command in commands if command.step == "test"}
        if has_lost := len(now) < len(before):
            self._notify(f"the tests in {listed(before - now)} are no longer found")
        return has_lost

    def _tree(self) -> Tree:
        return self._clone.tree if self._clone else self._repo.confined(self._repo.checkout)

    async def _run(self, command: ProjectCommand) -> ShellResult:
        if command.step == "setup":
            return self._set_ups[command]
        config, clone, folder = self._config, self._clone, self._project / command.folder
        environ = clone.activated(config.environ) if clone else config.environ
        if command.step == "build":
            return await _run_code(config, command.command, folder, environ)
        tree = evolve(self._tree(), project=folder)
        return await run_test(config, command.command, tree, environ, self._notify)

    async def _set_up(self, clone: Clone, setups: list[ProjectCommand]) -> None:
        """Make the clone as a fresh one would be. Dependencies stay while the manifests do."""
        manifests = await in_thread(_manifests, clone) if setups else ""
        has_dependencies = (manifests, setups) == (self._manifests, list(self._set_ups))
        # A command of the user's may generate code from any file.
        is_current = has_dependencies and all(setup.detected for setup in setups)
        if self._provided is None:
            self._provided = await in_thread(cleaning.untracked, clone)
        else:
            kept = self._installed if has_dependencies else set()
            if not is_current:
                kept = {
                    it for it in kept if by_product_in(clone.root, os.path.relpath(it, clone.root))
                }
            await in_thread(cleaning.remove_all_but, clone, self._provided | kept)
        if is_current or not (setups or self._set_ups):
            return
        self._manifests = None
        self._set_ups = {setup: await set_up(self._config, clone, setup) for setup in setups}
        self._installed = await in_thread(cleaning.untracked, clone)
        # A failure after the base may be the network's, so that set-up is tried again.
        if not self.knows_base or not any(ended.code != 0 for ended in self._set_ups.values()):
            self._manifests = manifests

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
        if any(setup.code != 0 for setup in self._set_ups.values()):
            cause = "Set-up failed first: mend that, or give your own in `worktree.setup`"
        return TryLaterError(
            FailureKind.FAILING_BASE,
            f"{name} fails on your branch as it is, so no work could be judged: {said}",
            fix=f"{cause}. To go on anyway, pass --allow-failing-base: work is then merged as "
            "untested until the tests first pass",
        )


def _manifests(clone: Clone) -> str:
    listing = ("ls-files", "-s", "--", *(f":(top,glob)**/{name}" for name in SETUP_INPUTS))
    return "".join(part.tree.git(*listing) for part in clone.with_nested)
