"""What confinement adds to a run, in starts of a bare interpreter. The CLIs are the pinned ones."""

import statistics
import sys

from paired import MODELBIND, command, report, seconds

from router.scripted.provider import Step
from router.scripted.stage import PINNED, pinned_programs, staged

ROUNDS = 31


def added(stage, name, model):
    here = {"cwd": stage.project, "env": stage.environ, "input": b""}
    run = (MODELBIND, "run", "executor", "Go.", "--model", model)
    actions = command(*run, **here), command(*run, "--no-confine", **here)
    bare = command(sys.executable, "-c", "pass", **here)
    actions[0]()
    times = [[seconds(action) for action in (*actions, bare)] for _ in range(ROUNDS)]
    extra = statistics.median(on - off for on, off, _ in times)
    starts = extra / statistics.median(start for *_, start in times)
    report(f"Confinement by {name}", f"{extra * 1000:+.0f} ms; {starts:.1f} starts", "at most 3")


def main():
    with staged(pinned_programs()) as stage:
        stage.provider.play(lambda request: [Step(shell="true")])
        added(stage, "codex", "gpt-5.5")
        bwrap = stage.root / "bin/bwrap"
        bwrap.touch(0o755)  # one that cannot run, in case the machine has its own
        added(stage, "Landlock", "claude-sonnet-4-6")
        bwrap.unlink()
        bwrap.symlink_to(PINNED.parent / "bubblewrap/bin/bwrap")
        added(stage, "bubblewrap", "claude-sonnet-4-6")


if __name__ == "__main__":
    main()
