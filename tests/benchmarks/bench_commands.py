"""Each remaining command and API call, on a project of a usual size and on one ten times that."""

import sys
import timeit
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

import receipts
import router
from router.scripted.stage import pinned_programs
from tests.benchmarks.bench_phase import phase_of
from tests.benchmarks.bench_receipts import filled
from tests.benchmarks.bench_resolve import EMPTY_TYPER
from tests.benchmarks.paired import MODELBIND, command, ratio, report

COMMANDS = (
    "run executor --prompt-file prompt --dry-run",
    "execute-phase 3 --dry-run",
    "receipts show",
    "receipts verify",
    "receipts report --format text",
    "receipts report --format html",
    "receipts prune --older-than 3000d",
    "payload execute-phase",
    "skills install --claude --local",
    "lanes",
    "lanes --parity",
    "doctor",
    "sandbox -- true",
)


def measure(scale):
    """12 plans, 35 agents, 100 receipts and a prompt of 10 KB, times `scale`."""
    with phase_of(12 * scale) as project:
        stage, ratios = project.stage, {}
        for name, program in pinned_programs().items():
            (stage.root / "bin" / name).unlink()
            (stage.root / "bin" / name).symlink_to(program)
        filled(stage.root, 100 * scale).root.rename(project.path / ".modelbind")
        own = (f'[agents.own-{number}]\nmodel = "o3"\n' for number in range(35 * (scale - 1)))
        project.write("modelbind.toml", "".join(own))
        project.write("prompt", prompt := "word " * 2000 * scale)
        here = {"cwd": project.path, "env": stage.environ}
        for model in ("sonnet", "gpt-5.5", "hermes/x"):  # so that each binary is known
            command(
                MODELBIND, "run", "executor", "--dry-run", "--check", "--model", model, **here
            )()
        empty = command(sys.executable, "-c", EMPTY_TYPER, **here)
        for line in COMMANDS:
            found = ratio(command(MODELBIND, *line.split(), **here), empty, rounds=5)
            ratios[f"`{line}` / an empty Typer program"] = f"{found[0]:.2f}x"

        config = router.load_config(project.path, environ=stage.environ)
        store = receipts.Store(project.path)
        path = store.path(next(iter(store)).id)
        calls = {
            "router.preview": lambda: router.preview(config, "executor", prompt),
            "router.execute_phase(dry_run=True)": lambda: router.execute_phase(
                config, 3, dry_run=True
            ),
            "receipts.load": lambda: receipts.load(path),
            "receipts.verify": lambda: receipts.verify(project=project.path),
        }
        for name, call in calls.items():
            ratios[f"`{name}`"] = f"{min(timeit.repeat(call, number=1, repeat=7)) * 1000:.2f} ms"
        return ratios


def main():
    usual, large = measure(1), measure(10)
    for name in usual:
        report(name, f"{usual[name]}; {large[name]} at ten times the size")


if __name__ == "__main__":
    main()
