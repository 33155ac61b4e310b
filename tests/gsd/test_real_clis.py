"""One phase across the three real CLIs, with the guards on. Only the model is scripted."""

import re

import pytest

from router import execute_phase
from router.scripted.provider import Step
from tests.gsd.project import PHASE

MODELS = {"03-01": "claude-opus-4-7", "03-02": "gpt-5.5", "03-03": "hermes/openai/gpt-5.5"}


def script(request):
    target = re.search(r"\.planning/\S+-(PLAN|VERIFICATION)\.md", request.prompt)
    if not target:
        return [Step("hello")]
    if target[1] == "VERIFICATION":
        return [Step(shell=f"printf -- '---\\nstatus: passed\\n---\\n' > {target[0]}"), Step("ok")]
    name, summary = target[0].split("/")[-1][:5], target[0].replace("PLAN", "SUMMARY")
    work = f"echo {name} > {name}.txt && echo done > {summary}"
    commit = f"git add {name}.txt {summary} && git commit -m 'feat({name}): work'"
    return [Step(shell=work), Step(shell=commit), Step("Done.")]


@pytest.mark.real
def test_a_phase_runs_on_all_three_lanes_with_wire_proof(stage):
    for name, model in MODELS.items():
        after = "[03-01, 03-02]" if name == "03-03" else "[]"
        stage.write(f"{PHASE}/{name}-PLAN.md", f"---\nmodel: {model}\ndepends_on: {after}\n---\n")
    stage.write("modelbind.toml", '[model_overrides]\nverifier = "claude-sonnet-4-6"')
    stage.commit("Plan")
    stage.provider.play(script)

    report = execute_phase(stage.config(), "3", proof="wire")

    assert [state.failure for state in report.tasks] == [None] * 4 and report.verdict == "passed"
    assert [(r.route.lane, r.runtime_enforced) for r in report.receipts] == [
        (lane, True) for lane in ("claude", "codex", "hermes", "claude")
    ]
    subjects = stage.git("log", "--format=%s")
    assert all(f"feat({name}): work" in subjects for name in MODELS)
    assert stage.git("status", "--porcelain") == "" and report.usage.input_tokens > 0
