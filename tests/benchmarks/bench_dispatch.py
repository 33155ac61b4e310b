"""What a dispatch adds to the bare CLI, with the guards on. The CLIs are the pinned ones."""

import statistics

from paired import MODELBIND, command, report, seconds

import router
from router.runs.preflight import preflight
from router.runs.prepare import prepare
from router.runs.request import Request
from router.runs.scratch import private_folder, write_command_files
from router.scripted.provider import Step
from router.scripted.stage import pinned_programs, staged
from router.system.environment import with_changes

MODELS = {"claude": "claude-sonnet-4-6", "codex": "gpt-5.5", "hermes": "hermes/gpt-5.5"}


def added(name, ours, bare, rounds, target="at most 0.5 s"):
    ours(), bare()
    pairs = [(seconds(ours), seconds(bare)) for _ in range(rounds)]
    extra = statistics.median(a - b for a, b in pairs)
    report(name, f"{extra:+.2f} s on {statistics.median(b for _, b in pairs):.2f} s", target)


def lane(stage, name, model, calls):
    config, prompt = stage.config(), "word " * 2000 * calls
    stage.provider.play(lambda request: [Step(shell="true")] * calls)
    prepared = prepare(config, Request(agent="executor", prompt=prompt, model=model))
    plain = prepared.command
    # The bare CLI has the same arguments, but neither hooks nor Hermes's temporary home.
    env = stage.environ if plain.follow else with_changes(stage.environ, plain.env)
    once = ("--session-id", prepared.launch.session_id)  # claude takes an id only once
    words = [pinned_programs()[name], *(word for word in plain.argv[1:] if word not in once)]
    bare = command(*words, input=(plain.stdin or "").encode(), cwd=stage.project, env=env)
    argv = (MODELBIND, "run", "executor", prompt, "--model", model)
    rounds, size = 5 if plain.follow else 7, f"{calls} tool call{'s' * (calls > 1)}"
    with private_folder(prepared.launch.scratch):
        write_command_files(plain)
        ours = command(*argv, cwd=stage.project, env=stage.environ)
        added(f"`run` on {name}, {size}, over the bare CLI", ours, bare, rounds)

        def through_api():
            assert not router.dispatch(config, "executor", prompt, model=model).exit_code

        added(f"`router.dispatch` on {name}, {size}", through_api, bare, rounds)
    if calls == 1:
        took = statistics.median(seconds(lambda: preflight(config, prepared)) for _ in range(9))
        report(f"preflight of a known {name}", f"{took * 1000:.1f} ms", "at most 0.5 s")


def main():
    with staged(pinned_programs()) as stage:
        for name, model in MODELS.items():
            for calls in (1, 10):
                lane(stage, name, model, calls)


if __name__ == "__main__":
    main()
