import pytest

from receipts.storage.store import Store


def refusal(stage, run):
    (stored,) = Store(stage.project)
    assert stored.outcome == "refused"
    assert stored.layers.command.status == "unknown"
    return stored.failure.kind, run.exit_code


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"agent": "exector"}, ("unknown-agent", 78)),
        ({"model": "gemini-3-pro"}, ("unknown-family", 78)),
        ({"effort": "hihg"}, ("bad-effort", 78)),
        ({"prompt": " \n"}, ("bad-prompt", 2)),
        ({"prompt": "x" * (8 * 1024 * 1024 + 1)}, ("bad-prompt", 2)),
        ({"prompt": "\udcff"}, ("bad-prompt", 2)),
        ({}, ("broken-cli", 69)),
    ],
)
def test_a_refusal_gets_a_receipt(stage, dispatch, options, expected):
    assert refusal(stage, dispatch(**options)) == expected


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        ('[lanes.claude]\nprogram = "no-such-cli"', ("missing-cli", 69)),
        ('[lanes.claude]\ndormant = "on trial"', ("dormant-lane", 69)),
        ('[policy]\nallowed_models = ["gpt-*"]', ("policy", 77)),
    ],
)
def test_a_closed_lane_is_refused_and_never_replaced(stage, dispatch, toml, expected):
    stage.write(f"{stage.environ['XDG_CONFIG_HOME']}/modelbind/config.toml", toml)
    assert refusal(stage, dispatch()) == expected


def test_a_version_without_a_needed_flag_is_refused(stage, stand_in, dispatch):
    program = stand_in("finish()")
    program.write_text(program.read_text().replace("9.9.9", "1.0.0 --model --verbose --settings"))
    run = dispatch()
    assert refusal(stage, run) == ("cli-too-old", 69)
    assert "--permission-prompts" in run.receipt.failure.message


def test_a_binary_is_probed_once_until_it_changes(stage, stand_in, dispatch):
    program, log = stand_in("finish()"), stage.root / "probes"
    logging = f'open("{log}", "a").write("x"); print('
    program.write_text(program.read_text().replace("print(", logging, 1))
    assert [dispatch().receipt.cli.version for _ in range(2)] == ["9.9.9"] * 2
    assert log.read_text() == "xx"
    program.write_text(program.read_text().replace("9.9.9", "10.0.0"))
    assert dispatch().receipt.cli.version == "10.0.0"


def test_a_newer_hermes_gets_a_long_prompt_by_query_file(stage, stand_in, dispatch):
    program = stand_in("open('got', 'w').write(open(sys.argv[-1].split('=')[1]).read())", "hermes")
    flags = "--toolsets --model --cli --source --max-turns --query --query-file"
    program.write_text(program.read_text().replace("9.9.9", f"9.9.9 {flags}"))
    dispatch("hermes/x", "long " * 40_000)
    assert (stage.project / "got").read_text() == "long " * 40_000


def test_a_store_that_cannot_be_written_starts_nothing(stage, stand_in, modelbind):
    stand_in("open('started', 'w'); finish()")
    stage.write(".modelbind", "a file in the store's place")
    done = modelbind("run", "executor", "task")
    assert done.returncode == 1
    assert ".modelbind" in done.stderr
    assert not (stage.project / "started").exists()
