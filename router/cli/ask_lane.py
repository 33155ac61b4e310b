"""Ask a person at a terminal which lane to use, if the config does not say, and save it."""

import sys
from collections.abc import Iterable
from pathlib import Path

import typer

from receipts.storage.store import write_atomically
from router.binding.resolver import resolve
from router.cli.common import Globals, load, say
from router.config.loader import Config
from router.config.locations import PROJECT_FILE
from router.errors import FailureKind, ModelbindError
from router.lanes.routing import lanes, route


def load_with_a_lane(ctx: typer.Context, agents: Iterable[str], *, ask: bool = True) -> Config:
    config = load(ctx)
    given: Globals = ctx.obj
    file = given.config_file or config.project / PROJECT_FILE
    at_terminal = sys.stdin.isatty() and sys.stderr.isatty()
    if not (ask and at_terminal and file.suffix == ".toml"):
        return config
    if not any(_lacks_a_lane(config, agent) for agent in agents):
        return config
    names, lane = list(lanes(config)), ""
    say("This project leaves the model to the CLI, and does not say which CLI.")
    while lane not in names:
        lane = typer.prompt(f"Lane ({', '.join(names)})", err=True).strip().lower()
    _save_default_lane(file, lane)
    say(f'saved default_lane = "{lane}" in {file}')
    return load(ctx)


def _lacks_a_lane(config: Config, agent: str) -> bool:
    try:
        route(config, resolve(config, agent))
    except ModelbindError as error:
        return error.failure.kind == FailureKind.NO_LANE
    return False


def _save_default_lane(file: Path, lane: str) -> None:
    import tomlkit

    document = tomlkit.parse(file.read_bytes().decode("utf-8-sig") if file.exists() else "")
    document["default_lane"] = lane
    write_atomically(file.resolve(), tomlkit.dumps(document))
