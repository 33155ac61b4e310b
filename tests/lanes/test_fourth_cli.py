"""The how-to in docs/architecture.md: one adapter file and one line."""

import pytest

from router.lanes.registry import CLIS, Cli


@pytest.fixture(autouse=True)
def parrot(stage, stand_in, monkeypatch):
    stage.write(
        f"{stage.environ['XDG_CONFIG_HOME']}/modelbind/config.toml", 'guards.disabled = ["all"]'
    )
    stand_in("print(model, 'says', prompt); print('END')", "parrot")
    line = Cli("tests.lanes.fourth_cli", "parrot/", ("parrot-cli",), "birds", r"macaw-")
    monkeypatch.setitem(CLIS, "parrot", line)


@pytest.mark.parametrize("model", ["macaw-2", "parrot/macaw-2"])
def test_a_new_cli_is_routed_run_and_receipted(dispatch, model):
    run = dispatch(model, "hello")
    assert run.answer == "macaw-2 says hello"
    assert (run.receipt.outcome, run.receipt.route.lane) == ("succeeded", "parrot")
    assert run.receipt.layers.command.status == "proven"


def test_without_its_optional_parts_it_claims_neither_guards_nor_wire(stage, dispatch):
    assert dispatch("macaw-2", proof="wire").exit_code == 76
    stage.write(f"{stage.environ['XDG_CONFIG_HOME']}/modelbind/config.toml", "")
    assert dispatch("macaw-2").exit_code == 77
