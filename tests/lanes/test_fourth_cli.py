"""The example in docs/lanes.md, "Adding a CLI": one value, and one line in the registry."""

import pytest

from router.config.locations import user_file
from router.errors import Exit
from router.lanes.base import Host, skill_places
from router.lanes.registry import CLIS
from tests.lanes.fourth_cli import LANE


@pytest.fixture(autouse=True)
def parrot(stage, stand_in, monkeypatch):
    stage.write(user_file(stage.environ), 'guards.disabled = ["all"]')
    stand_in("print(model, 'says', prompt); print('END')", "parrot")
    monkeypatch.setitem(CLIS, LANE.name, LANE)


@pytest.mark.parametrize("model", ["macaw-2", "parrot/macaw-2"])
def test_a_new_cli_is_routed_run_and_receipted(dispatch, model):
    run = dispatch(model, "hello")
    assert run.answer == "macaw-2 says hello"
    assert (run.receipt.outcome, run.receipt.route.lane) == ("succeeded", "parrot")
    assert run.receipt.layers.command.status == "proven"


def test_it_gets_nothing_that_it_does_not_declare(stage, dispatch):
    assert "parrot" not in skill_places(Host(cwd=stage.project, environ=stage.environ))
    assert dispatch("macaw-2", proof="wire").exit_code == Exit.WRONG_MODEL
    assert dispatch("macaw-2", access="read-only").receipt.confinement != "unconfined"
    stage.write(user_file(stage.environ), 'guards.disabled = ["all"]\nconfine = false')
    assert dispatch("macaw-2", access="read-only").exit_code == Exit.DENIED
    stage.write(user_file(stage.environ), "")
    assert dispatch("macaw-2").exit_code == Exit.DENIED
