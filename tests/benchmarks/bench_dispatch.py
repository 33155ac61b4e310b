"""What a default run, with its guards and its tap, adds to the bare, pinned CLI."""

import statistics
import sys

from bench_resolve import EMPTY_TYPER
from paired import MODELBIND, command, report, seconds

import router
from router.runs.preflight import preflight
from router.runs.prepare import prepare
from router.runs.request import Request
from router.runs.scratch import private_folder, write_command_files
from router.scripted.provider import Step
from router.scripted.stage import pinned_programs, staged
from router.system.environment import with_changes
from tests.runs import vendors

MODELS = {"claude": "claude-sonnet-4-6", "codex": "gpt-5.5", "hermes": "hermes/gpt-5.5"}
LOGINS = {"claude": vendors.claude_key, "codex": vendors.codex_key, "hermes": vendors.hermes_key}


def added(name, ours, bare, rounds, target):
    empty = command(sys.executable, "-c", EMPTY_TYPER)
    ours(), bare()
    times = [(seconds(ours), seconds(bare), seconds(empty)) for _ in range(rounds)]
    extra = statistics.median(a - b for a, b, _ in times)
    _, base, start = map(statistics.median, zip(*times, strict=True))
    report(name, f"{extra:+.2f} s on {base:.2f} s; {extra / start:.2f} Typer starts", target)


def lane(stage, name, model, calls, network):
    config, prompt = stage.config(), "word " * 2000 * calls
    stage.provider.play(lambda request: [Step(shell="true")] * calls)
    prepared = prepare(config, Request(agent="executor", prompt=prompt, model=model))
    plain = prepared.command
    # The bare CLI has the same arguments, but neither hooks nor Hermes's temporary home.
    env = stage.environ if plain.follow else with_changes(stage.environ, plain.env)
    env = with_changes(env, {"RUST_LOG": None})
    once = ("--session-id", prepared.launch.session_id)  # claude takes an id only once
    words = [pinned_programs()[name], *(word for word in plain.argv[1:] if word not in once)]
    bare = command(*words, input=(plain.stdin or "").encode(), cwd=stage.project, env=env)
    argv = (MODELBIND, "run", "executor", prompt, "--model", model)
    rounds, size = 7 if plain.follow else 15, f"{calls} tool call{'s' * (calls > 1)}, {network}"
    target = "at most 2.5 Typer starts" if calls == 1 else None
    with private_folder(prepared.launch.scratch):
        write_command_files(plain)
        ours = command(*argv, cwd=stage.project, env=stage.environ)
        added(f"`run` on {name}, {size}, over the bare CLI", ours, bare, rounds, target)

        def through_api():
            assert not router.dispatch(config, "executor", prompt, model=model).exit_code

        added(f"`router.dispatch` on {name}, {size}", through_api, bare, rounds, target)
    if (calls, network) == (1, "HTTP"):
        took = statistics.median(seconds(lambda: preflight(config, prepared)) for _ in range(9))
        report(f"preflight of a known {name}", f"{took * 1000:.1f} ms", "at most 0.5 s")


def main():
    with staged(pinned_programs()) as stage:
        for name, model in MODELS.items():
            for calls in (1, 10):
                lane(stage, name, model, calls, "HTTP")
        vendors.like_a_vendor(stage)
        vendors.behind_a_proxy(stage)
        for name, log_in in LOGINS.items():
            lane(stage, name, log_in(stage)[0], 1, "TLS")


if __name__ == "__main__":
    main()
