"""Paired timing. Two things are timed turn about, so that a noisy machine slows both alike."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

MODELBIND = str(Path(sys.executable).with_name("modelbind"))


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def command(*argv, **options):
    """An action that runs a program, which must succeed."""
    return lambda: subprocess.run(argv, check=True, capture_output=True, **options)


def ratio(ours, baseline, rounds):
    """The median, over `rounds` pairs, of our time divided by the baseline's; then both medians."""
    ours(), baseline()
    pairs = [(seconds(ours), seconds(baseline)) for _ in range(rounds)]
    return statistics.median(a / b for a, b in pairs), *map(
        statistics.median, zip(*pairs, strict=True)
    )


def compare(name, ours, baseline, *, rounds=15, target=None):
    found, a, b = ratio(ours, baseline, rounds)
    report(name, f"{found:.2f}x ({a * 1000:.1f} ms / {b * 1000:.1f} ms)", target)
    return found


def report(name, figure, target=None):
    print(f"| {name} | {figure} | {target or ''} |", flush=True)
