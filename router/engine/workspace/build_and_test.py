"""Set up a checkout, and run the project's build and tests in it."""

import shutil
from typing import Literal

from attrs import define, field

from router.config.loader import Config
from router.engine.shell import Exited, blocking, shell
from router.engine.workspace.repository import Tree
from router.engine.workspace.toolchain import SETUP_INPUTS, Step, for_tests, toolchain
from router.errors import FailureKind, ModelbindError

SETUP_SECONDS = 30 * 60
_NOT_INSTALLED = 127
_NO_TESTS_COLLECTED = 5


async def set_up(config: Config, tree: Tree, step: Step) -> Exited:
    # Not into the user's own environment, which an editable install would point at this worktree.
    environ = {name: value for name, value in config.environ.items() if name != "VIRTUAL_ENV"}
    venv = tree.project / ".venv"
    had_venv = venv.exists()
    ended = await shell(step.command, tree.project, environ, SETUP_SECONDS)
    if ended.code != 0 and not had_venv:
        shutil.rmtree(venv, ignore_errors=True)  # half made, it would hide a working Python
    return ended


@define
class Gate:
    config: Config
    tree: Tree
    in_place: bool
    notices: list[str]
    steps: dict[str, Step] | None = None
    """Those of the base, once it has been tried."""
    broken: set[str] = field(factory=set)
    """The steps that fail without any plan's help."""
    installed: str | None = None

    async def try_base(self) -> None:
        if self.steps is not None:
            return
        steps = self._detect()
        for name, step in steps.items():
            ended = await self._run(name, step)
            if ended.code != 0:
                self.broken.add(name)
                self.notices.append(
                    f"{name} already fails on the base, so it cannot fail a plan: "
                    f"`{step.command}` {ended}"
                )
        self.steps = steps

    async def check(self) -> Literal["passed", "untested"]:
        """Judge the merged tree. A plan may bring the project's first tests, but not drop them."""
        known = self.steps or {}
        found = self._detect()
        steps = {**found, **known, **({"setup": found["setup"]} if "setup" in found else {})}
        failing: set[str] = set()
        for name in (name for name in ("setup", "build", "test") if name in steps):
            step, ended = steps[name], await self._run(name, steps[name])
            if ended.code == 0:
                continue
            if name not in self.broken and (name in known or _blames_plan(name, ended, failing)):
                message = f"{name} fails after the merge: `{step.command}` {ended}"
                raise ModelbindError(FailureKind.GATE, message)
            failing.add(name)
        self.broken = failing
        self.steps = steps
        checks = steps.keys() - {"setup"}
        decisive = {"test"} if "test" in checks else checks
        return "passed" if checks and not decisive & failing else "untested"

    def _detect(self) -> dict[str, Step]:
        steps = toolchain(self.config, self.tree.project)
        if self.in_place:
            steps.pop("setup", None)
        return steps

    async def _run(self, name: str, step: Step) -> Exited:
        if name == "setup":
            return await self._install(step)
        environ = dict(for_tests(self.config.environ, self.tree.project))
        # Python trusts a cache by size and whole seconds, and two merges can be closer than that.
        environ["PYTHONDONTWRITEBYTECODE"] = "1"
        if step.detected and name == "test":
            environ.setdefault("CI", "true")  # or Jest may wait for changes
        timeout = self.config.settings.workflow.test_gate_timeout
        return await shell(step.command, self.tree.project, environ, timeout)

    async def _install(self, step: Step) -> Exited:
        """Set up again only when a manifest or lock file has changed."""
        manifests = (f":(top,glob)**/{name}" for name in SETUP_INPUTS)
        inputs = step.command + await blocking(self.tree.git, "ls-files", "-s", "--", *manifests)
        if inputs == self.installed:
            return Exited(int("setup" in self.broken), "")
        self.installed = None
        ended = await set_up(self.config, self.tree, step)
        if ended.code == 0 or self.steps is None:
            self.installed = inputs
        return ended


def _blames_plan(name: str, ended: Exited, failing: set[str]) -> bool:
    """For a step that the base did not have: whether it really ran, and found fault."""
    no_runner = "No module named pytest" in ended.tail or ended.code == _NOT_INSTALLED
    no_tests = ended.code == _NO_TESTS_COLLECTED and "no tests ran" in ended.tail
    return not (name == "setup" or "setup" in failing or no_runner or no_tests)
