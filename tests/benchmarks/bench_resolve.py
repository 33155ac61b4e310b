"""Start-up of `resolve --json`, and the cost of loading and resolving through the API."""

import json
import sys
import tempfile
import timeit
from pathlib import Path

from paired import MODELBIND, command, compare, report

import router
from router.binding.resolver import agents

EMPTY_TYPER = "import typer\napp = typer.Typer()\napp.command()(lambda: None)\napp()"
GSD = {
    "model_profile": "quality",
    "runtime": "codex",
    "model_overrides": {"gsd-verifier": "claude-opus-4-7", "gsd-debugger": "hermes/gpt-5.5"},
    "workflow": {"verifier": True, "use_worktrees": True},
}


def measure(root, own_agents):
    project = root / str(own_agents)
    (project / ".planning").mkdir(parents=True)
    (project / ".planning/config.json").write_text(json.dumps(GSD, indent=2))
    declared = (f'[agents.own-{number}]\nmodel = "gpt-5.5"\n' for number in range(own_agents))
    (project / "modelbind.toml").write_text("".join(declared))
    # Both sides get bytecode, as an installed program has.
    environ = {"HOME": str(root), "PYTHONPYCACHEPREFIX": str(root / "bytecode")}
    options = {"cwd": project, "env": environ}
    config = router.load_config(project, environ=environ)
    names = agents(config)
    compare(
        f"`resolve --json`, {len(names)} agents / an empty Typer program",
        command(MODELBIND, "resolve", "--json", **options),
        command(sys.executable, "-c", EMPTY_TYPER, **options),
        rounds=31,
        target=None if own_agents else "1.4x",
    )
    loading = best(lambda: router.load_config(project, environ=environ))
    report(f"`load_config`, {len(names)} agents", f"{loading * 1e3:.1f} ms")
    resolving = best(lambda: [router.resolve(config, name) for name in names]) / len(names)
    report(f"`resolve`, each of {len(names)} agents", f"{resolving * 1e6:.0f} µs")
    return options


def best(action):
    return min(timeit.repeat(action, number=5, repeat=5)) / 5


def main():
    with tempfile.TemporaryDirectory() as folder:
        options = measure(Path(folder), own_agents=0)
        measure(Path(folder), own_agents=315)
        compare(
            "`import router` / a bare interpreter",
            command(sys.executable, "-c", "import router", **options),
            command(sys.executable, "-c", "pass", **options),
            rounds=31,
            target="2x",
        )


if __name__ == "__main__":
    main()
