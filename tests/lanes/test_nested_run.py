"""What the skills have an agent do: start a dispatch from its own shell tool."""

import shlex
import subprocess

import pytest

from receipts.storage.store import Store
from router.config.locations import user_file
from router.scripted.provider import Step
from router.scripted.stage import pinned_programs
from tests.conftest import MODELBIND
from tests.lanes.facts import HERMES

pytestmark = pytest.mark.real

CODEX = "codex exec Go. --model gpt-5.4 --sandbox"
# The stage's home is under /tmp, which the sandbox would leave writable, unlike a real home.
WITH_NETWORK = (
    f"{CODEX} workspace-write -c sandbox_workspace_write.network_access=true"
    " -c sandbox_workspace_write.exclude_slash_tmp=true"
)


def nested(stage, outer, model):
    """What the outer agent was told, when it ran modelbind."""
    # A login shell resets PATH, so the pinned programs are named in full.
    lanes = (f'lanes.{name}.program = "{path}"\n' for name, path in pinned_programs().items())
    stage.write(user_file(stage.environ), "".join(lanes))
    stage.write(stage.home / ".profile", f"PATH={stage.environ['PATH']}")
    inner = shlex.join([MODELBIND, "run", "executor", "Inner task.", "--model", model])
    stage.provider.play(
        lambda request: (
            Step("Inner answer.")
            if "Inner task." in request.prompt
            else [Step(shell=f"{inner} 2>&1")]
        )
    )
    subprocess.run(
        outer.split(),
        cwd=stage.project,
        env=stage.environ,
        input=b"",
        capture_output=True,
        check=True,
        timeout=200,
    )
    return stage.provider.requests[-1].tool_results[0]


@pytest.mark.parametrize(
    ("outer", "model", "why"),
    [
        (f"{CODEX} workspace-write", "sonnet", "inside Codex's sandbox, where no CLI can reach"),
        (WITH_NETWORK, "gpt-5.5", "Codex's sandbox keeps this shell from writing"),
        (HERMES.skills.outer_command, "sonnet", "Hermes hides provider keys"),
    ],
    ids=["no-network", "read-only-home", "hidden-key"],
)
def test_a_dispatch_says_why_it_cannot(stage, outer, model, why):
    assert why in nested(stage, outer, model)
    (receipt,) = Store(stage.project)
    assert receipt.failure
