"""Runs phase 3, and sends itself `kill -9` on the way.

killed.py state NAME [JOBS]    as a plan enters that state
killed.py git N [JOBS]         just after its Nth git command
killed.py never - [JOBS]
"""

import itertools
import os
import signal
import sys

import router
from router.system import git

how, when, *jobs = sys.argv[1:]
attempt, calls = git.try_git, itertools.count(1)


def counted(*args, **options):
    done = attempt(*args, **options)
    if how == "git" and next(calls) == int(when):
        os.kill(os.getpid(), signal.SIGKILL)
    return done


def watch(event):
    if how == "state" and isinstance(event, router.TaskChanged) and event.state.status == when:
        os.kill(os.getpid(), signal.SIGKILL)


git.try_git = counted
try:
    jobs = int(jobs[0]) if jobs else None
    sys.exit(router.execute_phase(router.load_config(), "3", jobs=jobs, watch=watch).exit_code)
except KeyboardInterrupt:
    sys.exit(130)
