"""Runs phase 3, and sends itself `kill -9` on the way.

killed.py state NAME [JOBS]    as a plan enters that state
killed.py git N [JOBS]         just after its Nth git command
killed.py never - [JOBS]
"""

import itertools
import os
import signal
import sys

from router.config.loader import load_config
from router.engine.execute import execute_phase
from router.engine.state import Options
from router.system import git

how, when, *jobs = sys.argv[1:]
attempt, calls = git.attempt, itertools.count(1)


def counted(*args, **options):
    done = attempt(*args, **options)
    if how == "git" and next(calls) == int(when):
        os.kill(os.getpid(), signal.SIGKILL)
    return done


def watch(report):
    if how == "state" and any(job.status == when for job in report.plans):
        os.kill(os.getpid(), signal.SIGKILL)


git.attempt = counted
try:
    options = Options(jobs=int(jobs[0]) if jobs else None)
    sys.exit(execute_phase(load_config(), "3", options, watch).exit_code)
except KeyboardInterrupt:
    sys.exit(130)
