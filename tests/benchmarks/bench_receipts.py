"""Listing, verifying and counting receipts as the store grows; concurrent writers; redaction."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from receipts import Store
from receipts.redaction.redact import redact
from tests.benchmarks.paired import MODELBIND, command, compare, report, seconds
from tests.receipts.samples import call, id_at, receipt

WRITER = """
import sys
from receipts import Store, load
from receipts.storage.store import new_id
store, receipt = Store(sys.argv[1]), load(sys.argv[2])
print(flush=True)
sys.stdin.read()
for _ in range(25):
    receipt.id = new_id()
    for receipt.outcome in ("running", "succeeded"):
        store.save(receipt)
"""
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def filled(root, count, calls=0):
    store = Store(root / f"{count}-{calls}")
    text = receipt(calls=[call("gpt-5.5")] * calls).model_dump_json(indent=2)
    store.create()
    for number in range(count):
        store.path(id_at(number)).write_text(text.replace(id_at(0), id_at(number)))
    return store


def receipts(store, *arguments):
    return MODELBIND, "-C", str(store.root.parent), "receipts", *arguments


def rate(store, count, *arguments):
    argv = receipts(store, *arguments)
    took = min(seconds(command(*argv)) for _ in range(2))
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK, *argv]))
    megabytes = peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return f"{count / took:,.0f} a second with start-up, {megabytes:.0f} MB"


def writers(root, sample):
    argv = [sys.executable, "-c", WRITER, root, sample]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    children = [subprocess.Popen(argv, **pipes) for _ in range(64)]
    for child in children:
        child.stdout.readline()
    for child in children:  # all are ready: let them go at once
        child.stdin.close()
    assert {child.wait() for child in children} == {0}
    kept = sum(found.outcome == "succeeded" for found in Store(root))
    report("64 concurrent writers", f"{kept:,} of {64 * 25:,} receipts kept", "all")


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        small, large = filled(root, 100), filled(root, 10_000)
        os.sync()
        compare(
            "`receipts list`, 10,000 receipts / 100",
            command(*receipts(large, "list")),
            command(*receipts(small, "list")),
            target="1.5x",
        )
        compare(
            "The latest 20 through `Store`, 10,000 / 100",
            lambda: list(islice(large, 20)),
            lambda: list(islice(small, 20)),
        )
        tapped = filled(root, 10_000, calls=20)
        for arguments in (("verify", "--all"), ("metrics",)):
            name = f"`receipts {' '.join(arguments)}`"
            report(f"{name}, 10,000 receipts", rate(large, 10_000, *arguments), "5,000 a second")
            report(f"{name}, 10,000 of 20 tapped calls each", rate(tapped, 10_000, *arguments))
        writers(root / "writers", small.path(id_at(0)))
    line = '{"type":"item","text":"ran src/auth/token.py at 5f2c9e1 with password=hunter2"}\n'
    ten, one = (partial(redact, line * lines, {}) for lines in (50_000, 5_000))
    compare("Redacting 4 MB / 0.4 MB", ten, one, rounds=3, target="linear")


if __name__ == "__main__":
    main()
