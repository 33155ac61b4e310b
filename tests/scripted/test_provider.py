import pytest

from router.scripted.provider import Script, Step
from router.wire.request import model_request


def request(tool="Bash", path="/chat/completions", **body):
    return model_request("h", path, {}, {"model": "m", "tools": [{"name": tool}], **body})


def test_steps_are_used_up_in_order_and_then_the_answer_is_done():
    script = Script([Step("a", times=2), Step("b")])
    assert [script.next(request()).text for _ in range(4)] == ["a", "a", "b", "done"]


def test_a_step_waits_for_a_request_that_fits():
    script = Script([Step("other", if_model="x", repeat=True), Step("side", side=True), Step("a")])
    asked = [request(), request(tools=[]), request(model="x"), request(model="x")]
    assert [script.next(each).text for each in asked] == ["a", "side", "other", "other"]


def test_a_director_keeps_parallel_conversations_apart():
    script = Script(lambda asked: [Step(f"{asked.prompt} 1"), Step(f"{asked.prompt} 2")])
    a, b = ({"role": "user", "content": name} for name in "ab")
    turns = [[a], [b], [a, {"role": "tool", "content": "ok"}]]
    assert [script.next(request(messages=turn)).text for turn in turns] == ["a 1", "b 1", "a 2"]


@pytest.mark.parametrize(
    ("tool", "path"),
    [
        ("Bash", "/messages"),
        ("terminal", "/messages"),
        ("terminal", "/chat/completions"),
        ("exec_command", "/responses"),
        ("exec", "/responses"),
    ],
)
def test_a_shell_step_calls_the_tool_that_is_offered(tool, path):
    asked = request(tool, path)
    (body,) = asked.reply(Step(shell="make it").answer_to(asked)).chunks
    assert f'"name": "{tool}"'.encode() in body
    assert b"make it" in body
