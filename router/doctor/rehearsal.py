"""Rehearse many agents at once, to learn which model each would send to which host."""

import asyncio
import tempfile
from collections.abc import Iterable
from pathlib import Path

from attrs import evolve, frozen

from receipts.proof import main_calls
from receipts.schema import Call, Receipt
from router.config.loader import Config
from router.errors import ModelbindError
from router.runs.prepare import prepare
from router.runs.request import Request
from router.runs.runner import run

AT_ONCE = 4
TIMEOUT_SECONDS = 120


@frozen
class Rehearsal:
    agents: tuple[str, ...]
    """These share a lane, a model and an effort, so one run covers them all."""
    receipt: Receipt

    @property
    def call(self) -> Call | None:
        """The main loop's first request, if it made one."""
        return next(iter(main_calls(self.receipt)), None)


async def rehearse(config: Config, agents: Iterable[str]) -> list[Rehearsal]:
    """Rehearse each group of like agents. A failure is in the receipt, which is not stored."""
    groups: dict[object, list[str]] = {}
    for agent in agents:
        groups.setdefault(_group_key(config, agent), []).append(agent)
    slots = asyncio.Semaphore(AT_ONCE)

    async def one(alike: list[str], store: str) -> Rehearsal:
        async with slots:
            done = await run(evolve(config, project=Path(store)), _request(alike[0]))
        return Rehearsal(tuple(alike), done.receipt)

    with tempfile.TemporaryDirectory(prefix="modelbind-") as store:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one(alike, store)) for alike in groups.values()]
    return [task.result() for task in tasks]


def _request(agent: str) -> Request:
    return Request(agent=agent, prompt="Say OK.", rehearse=True, timeout=TIMEOUT_SECONDS)


def _group_key(config: Config, agent: str) -> object:
    try:
        prepared = prepare(config, _request(agent))
    except ModelbindError as refusal:
        return str(refusal)
    return prepared.route.lane, prepared.launch.model, prepared.launch.effort
