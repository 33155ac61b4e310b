"""The long form of the property test of rules 4, 5 and 6.

python -m tests.benchmarks.stress_rules [FIRST_SEED [COUNT]]
"""

import sys
import traceback
from collections import Counter

from router.scripted.stage import staged
from tests.engine.rules_model import Trial
from tests.gsd.project import Project


def main(first=0, count=200):
    drawn, failed = Counter(), []
    for seed in range(first, first + count):
        with staged({}) as stage:
            trial = Trial(Project(stage, proof="command"), seed)
            try:
                trial.play()
            except AssertionError:
                traceback.print_exc(limit=-1)
                failed.append(seed)
            drawn += trial.drawn
    print(f"{count} projects; failed: {failed or 'none'}\n{dict(sorted(drawn.items()))}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
