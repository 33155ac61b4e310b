"""The quick form of the property test. tests/benchmarks/stress_rules.py runs the long one."""

import pytest

from tests.engine.rules_model import Trial


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [*range(5), 164]
)  # 164 resumes a plan in place, behind a submodule
def test_done_is_shown_and_nothing_is_lost(project, seed):
    Trial(project, seed).play()
