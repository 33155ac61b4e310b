import inspect
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
from rich.pretty import pretty_repr

import receipts
import router
from router.runs.prepare import prepare
from router.runs.request import Request


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_importing_the_packages_loads_no_library():
    assert not {"pydantic", "attrs", "typer"} & modules_after("import router, receipts")


MANUAL = (Path(__file__).parents[1] / "docs/python-api.md").read_text()


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}


@pytest.mark.parametrize("name", router.__all__)
def test_every_public_name_exists_and_is_in_the_manual(name):
    assert getattr(router, name).__name__ == name
    assert re.search(rf"`(router\.)?{name}\b", MANUAL)


def test_the_blocking_and_async_forms_take_the_same_documented_keywords():
    run, phase = keywords(router.adispatch), keywords(router.aexecute_phase)
    assert keywords(router.dispatch) == run
    assert keywords(router.preview) | {"watch": None} == run | {"check": False}
    assert keywords(router.execute_phase) == phase | {"dry_run": False, "check": False}
    for function in router.adispatch, router.aexecute_phase:
        for name in keywords(function):
            assert f" {name}: " in function.__doc__
            assert f"`{name}`" in MANUAL


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (router.preview, ["executor", "task"]),
        (router.dispatch, ["executor", "task"]),
        (router.execute_phase, [3]),
    ],
    ids=["preview", "dispatch", "execute_phase"],
)
def test_every_keyword_is_passed_on_and_checked(stage, function, arguments):
    for name in keywords(function).keys() - {"watch", "check", "dry_run"}:
        with pytest.raises(ValueError, match=f"'{name}'"):
            function(stage.config(), *arguments, **{name: object()})


@pytest.mark.parametrize("show", [repr, pretty_repr])
def test_no_repr_shows_a_credential(stage, show):
    stage.environ["ANTHROPIC_API_KEY"] = "planted-key"
    config = stage.config()
    prepared = prepare(config, Request(agent="executor", prompt="task"))
    values = config, router.preview(config, "executor", "task"), prepared, prepared.command
    assert all(type(value).__name__ in show(value) for value in values)
    assert "planted-key" not in show(values)


@pytest.mark.parametrize(
    "option",
    [{"proof": "Wire"}, {"proof": True}, {"access": "readonly"}, {"timeout": "60"}, {"timeout": 0}],
)
@pytest.mark.parametrize("call", [router.preview, router.dispatch], ids=["preview", "dispatch"])
def test_a_wrong_value_is_not_taken_for_none(stage, call, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        call(stage.config(), "executor", "task", **option)


@pytest.mark.parametrize("option", [{"proof": "Wire"}, {"plans": "03-01"}, {"check": True}])
def test_a_phase_checks_its_options_too(stage, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        router.execute_phase(stage.config(), 3, **option)


def test_paths_and_times_may_be_text(stage, stand_in, dispatch):
    stand_in("finish()")
    assert dispatch(cwd=str(stage.project), transcript=f"{stage.root}/out").exit_code == 0
    assert (stage.root / "out").read_text()
    assert receipts.verify(project=stage.project, since="1d")
    assert receipts.verify(project=stage.project, since=datetime(2020, 1, 1))
    assert not receipts.verify(project=stage.project, until="1d")


def test_half_a_character_in_the_prompt_is_a_refusal(dispatch):
    assert dispatch(prompt="\ud83d").receipt.failure.kind == "bad-prompt"


def test_half_a_character_in_the_answer_can_still_be_printed(stand_in, dispatch):
    stand_in(r"finish('o\ud800k')")
    assert dispatch().answer == "o?k"
