"""The demo's project: one GSD phase of three plans, and what the scripted model does for each."""

import shlex

from attrs import frozen

from router.scripted.provider import ModelRequest, Step
from router.scripted.stage import Stage

PHASE = ".planning/phases/01-greeter"
CONFIG = """\
[model_overrides]
executor = "gpt-5.5"
verifier = "claude-opus-4-7"

[workflow]
test_command = "sh test.sh"
"""


@frozen
class _Plan:
    id: str
    file: str
    content: str
    front_matter: str

    @property
    def steps(self) -> list[Step]:
        summary = f"{PHASE}/{self.id}-SUMMARY.md"
        work = (
            f"echo {shlex.quote(self.content)} > {self.file} && "
            f"echo 'Wrote {self.file}.' > {summary} && "
            f"git add {self.file} {summary} && git commit -qm '{self.id}: add {self.file}'"
        )
        return [Step(shell=work), Step(f"Wrote {self.file}.")]


_PLANS = (
    _Plan("01-01", "hello.sh", "echo hello", "wave: 1"),
    _Plan("01-02", "world.sh", "echo world", "wave: 1\nmodel: hermes/openai/gpt-5.4"),
    _Plan(
        "01-03",
        "greet.sh",
        "sh hello.sh; sh world.sh",
        "wave: 2\ndepends_on: [01-01, 01-02]\nmodel: claude-sonnet-4-6",
    ),
)
_VERIFY = (
    f"sh greet.sh && printf -- '---\\nstatus: passed\\n---\\n' > {PHASE}/01-VERIFICATION.md && "
    f"git add {PHASE} && git commit -qm 'Verify the greeter'"
)


def lay_out_project(stage: Stage) -> None:
    stage.write("modelbind.toml", CONFIG)
    stage.write("test.sh", 'set -e\nfor script in *.sh; do sh -n "$script"; done\n')
    for plan in _PLANS:
        stage.write(
            f"{PHASE}/{plan.id}-PLAN.md",
            f"---\n{plan.front_matter}\nfiles_modified: [{plan.file}]\n---\n"
            f"<objective>Write {plan.file}.</objective>\n",
        )
    stage.commit("Plan the greeter")


def direct(request: ModelRequest) -> list[Step]:
    """Return the scripted model's steps for the plan, or the verifier, that sent the request."""
    for plan in _PLANS:
        if f"{plan.id}-PLAN.md" in request.prompt and "01-VERIFICATION.md" not in request.prompt:
            return plan.steps
    return [Step(shell=_VERIFY), Step("The greeter works.")]
