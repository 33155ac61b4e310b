import subprocess
import sys
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from receipts import Store
from receipts.storage.liveness import state, this_process
from receipts.storage.store import prune
from tests.receipts.samples import START, receipt

PAST, FUTURE = START, datetime.max.replace(tzinfo=UTC)


def running(second=0, deadline=FUTURE, **changes):
    process = this_process(deadline).model_copy(update=changes)
    return receipt(second, outcome="running", process=process)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "running"),
        ({"deadline": PAST}, "stalled"),
        ({"deadline": None}, "stalled"),
        ({"pid_started": 1.0}, "abandoned"),
        ({"pid_started": 1.0, "host": "another"}, "running"),
        ({"pid_started": 1.0, "host": "another", "deadline": PAST}, "stalled"),
        ({"pid": -1}, "running"),
    ],
)
def test_the_reader_decides_liveness(changes, expected):
    assert state(running(**changes)) == expected


def test_a_run_is_abandoned_once_its_process_is_gone():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        run = running(pid=child.pid, pid_started=psutil.Process(child.pid).create_time())
        assert state(run) == "running"
        child.communicate(b"\n")
    assert state(run) == "abandoned"


def test_prune_deletes_old_runs_that_are_over_and_nothing_else(tmp_path):
    store, cutoff = Store(tmp_path), START + timedelta(hours=1)
    old = {store.save(run) for run in (receipt(0), running(1, pid_started=1.0))}
    kept = [running(2), running(3, PAST), receipt(4, duration_s=7200), receipt(9000), receipt(5)]
    paths = [store.save(run) for run in kept]
    paths[-1].write_text("damaged")
    assert old < set(prune(store, cutoff, dry_run=True))
    assert set(store.files()) == old | set(paths)
    list(prune(store, cutoff))
    assert set(store.files()) == set(paths)
