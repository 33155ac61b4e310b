"""execute-phase, with stand-in agents.

GSD_TOOLS   the gsd-tools.cjs of GSD Core 1.14.0, to compare the preview with
GSD_SAMPLES a folder of GSD projects, on whose graphs `--barrier` is compared

Name parts to run only those: preview, overhead, schedule, barrier.
"""

import heapq
import os
import random
import statistics
import sys
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from router.engine.graph import ordered_with_waits, remaining_work
from router.engine.task import TaskState
from router.gsd.order import order_plans
from router.gsd.phases import find_phase, phases_in
from router.gsd.plans import read_plans
from router.scripted.stage import staged
from tests.benchmarks.paired import MODELBIND, command, compare, report, seconds
from tests.gsd.project import Project

JOBS = 4


@contextmanager
def phase_of(count, durations=None):
    """Waves of four or more plans, each depending on one or two of the wave before."""
    rng, width = random.Random(1), max(4, count // 10)
    with staged({}) as stage:
        project, names = Project(stage), [f"03-{number:02}" for number in range(1, count + 1)]
        for at, name in enumerate(names):
            wave = at // width
            before = names[(wave - 1) * width : wave * width] if wave else []
            project.plan(
                name,
                f"time.sleep({durations[name] if durations else 0}); work(); summarize()",
                wave=wave + 1,
                depends_on=rng.sample(before, rng.randint(1, 2)) if before else [],
                files_modified=[f"{name}.txt"],
            )
        project.write(".planning/ROADMAP.md", "### Phase 3: Auth\n")
        project.commit()
        yield project


def modelbind(project, *flags):
    argv = (MODELBIND, "execute-phase", "3", *flags)
    return command(*argv, cwd=project.path, env=project.stage.environ)


def build_graph(phase, plans, barrier=False):
    return ordered_with_waits(
        [TaskState(task) for task in order_plans(phase, plans, barrier).tasks], "plan"
    )


def list_schedule(graph, durations, jobs=JOBS):
    """The wall time of the same rule, critical path first, with no overhead at all."""
    priority, waits = remaining_work(graph), {state.id: state.waits_for for state in graph}
    queue = sorted(waits, key=lambda name: -priority[name])
    now, running, done = 0, [], set()
    while queue or running:
        for name in [n for n in queue if waits[n].keys() <= done][: jobs - len(running)]:
            queue.remove(name)
            heapq.heappush(running, (now + durations[name], name))
        now, name = heapq.heappop(running)
        done.add(name)
    return now


def preview():
    with phase_of(100) as hundred, phase_of(1000) as thousand:
        ours, baseline = (modelbind(one, "--dry-run", "--json") for one in (thousand, hundred))
        compare("Phase preview, 1,000 plans / 100", ours, baseline, rounds=3, target="under 10x")
    name = "`execute-phase --dry-run --json`, 12 plans / GSD Core's `init` and `phase-plan-index`"
    if not (tools := os.environ.get("GSD_TOOLS")):
        return report(name, "not run: set GSD_TOOLS")
    with phase_of(12) as project:
        first, second = (
            command("node", tools, *words, "3", cwd=project.path, env=project.stage.environ)
            for words in (("init", "execute-phase"), ("phase-plan-index",))
        )
        ours = modelbind(project, "--dry-run", "--json")
        return compare(name, ours, lambda: (first(), second()), rounds=41, target="0.8x")


def overhead():
    for count in (12, 120):
        with phase_of(count) as project:
            each = seconds(modelbind(project, "--no-verify", "--jobs", "1")) / count
        name = f"Time per plan, {count} instant plans in turn, stand-in and start-up included"
        report(name, f"{each:.3f} s", "under 0.3 s")


def schedule():
    rng = random.Random(1)
    durations = {f"03-{number:02}": rng.uniform(10, 20) for number in range(1, 13)}
    with phase_of(12, durations) as project:
        phase = find_phase(project.path / ".planning", "3")
        ideal = list_schedule(build_graph(phase, read_plans(project.path, phase)), durations)
        wall = seconds(modelbind(project, "--no-verify"))
    figure = f"{wall / ideal:.3f}x ({wall:.1f} s / {ideal:.1f} s)"
    report("Phase of 12 plans of 10 to 20 s / an ideal list schedule", figure, "1.05x")


def barrier():
    name = "`--barrier` / default, simulated with plans of 5 to 30 minutes"
    if not (samples := os.environ.get("GSD_SAMPLES")):
        return report(name, "not run: set GSD_SAMPLES")
    rng, gains = random.Random(1), []
    for root in sorted(Path(samples).iterdir()):
        for phase in phases_in(root / ".planning/phases"):
            if len(plans := read_plans(root, phase)) > 1:
                strict, free = build_graph(phase, plans, barrier=True), build_graph(phase, plans)
                draws = [{plan.id: rng.uniform(5, 30) for plan in plans} for _ in range(50)]
                times = [sum(list_schedule(g, draw) for draw in draws) for g in (strict, free)]
                gains.append(times[0] / times[1])
    figure = (
        f"mean {statistics.mean(gains):.3f}x, median {statistics.median(gains):.3f}x, "
        f"best {max(gains):.2f}x; faster in {sum(g > 1.001 for g in gains)} of {len(gains)} phases"
    )
    return report(name, figure)


def main():
    for part in (preview, overhead, schedule, barrier):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()


if __name__ == "__main__":
    main()
