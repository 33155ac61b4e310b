import asyncio
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from receipts.records import RouteRecord
from receipts.storage.store import Store
from router.errors import ConfigError, TryLaterError
from router.lanes.routing import lanes
from router.runs.limits import capacity
from router.runs.prepare import draft_receipt
from router.runs.request import Request
from router.scripted.provider import Step

HOLDER = """
import asyncio
from router.config.loader import load_config
from router.runs.limits import capacity
from router.lanes.routing import lanes
async def hold(config):
    async with capacity(config, lanes(config)["claude"]):
        print(flush=True)
        await asyncio.sleep(60)
asyncio.run(hold(load_config()))
"""


def enter(stage, lane="claude"):
    async def entered(config):
        async with capacity(config, lanes(config)[lane]):
            return True

    return asyncio.run(entered(stage.config()))


def report(stage, share, *, minutes_ago, lane="claude", ran_minutes=1):
    receipt = draft_receipt(Request(agent="executor", prompt="x"))
    receipt.started_at = datetime.now(UTC) - timedelta(minutes=minutes_ago + ran_minutes)
    receipt.duration_s, receipt.cli.usage_windows = ran_minutes * 60, {"five_hour": share}
    receipt.route = RouteRecord(lane=lane, provider_family="any", execution_driver="any")
    Store(stage.project).save(receipt)


def test_the_cap_holds_across_processes_and_a_crash_frees_its_place(stage):
    stage.write("modelbind.toml", "lanes.claude.max_concurrent = 1\nlanes.codex.max_concurrent = 1")
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER], cwd=stage.project, env=stage.environ, stdout=subprocess.PIPE
    ) as holder:
        try:
            holder.stdout.readline()
            with pytest.raises(TryLaterError, match="cap of 1"):
                enter(stage)
            assert enter(stage, "codex")
        finally:
            holder.kill()
    assert enter(stage)


def test_runs_queue_for_a_place(stage):
    stage.write("modelbind.toml", "lanes.claude.max_concurrent = 2")
    config, inside, most, notices = stage.config(), set(), [], []

    async def one(name):
        async with capacity(config, lanes(config)["claude"], wait=60, on_wait=notices.append):
            inside.add(name)
            await asyncio.sleep(0.01)
            most.append(len(inside))
            inside.remove(name)

    async def five():
        await asyncio.gather(*map(one, range(5)))

    asyncio.run(five())
    assert (len(most), max(most), len(notices)) == (5, 2, 3)


def test_work_is_refused_at_the_threshold_by_the_reading_that_ended_last(stage, stand_in, dispatch):
    stand_in("finish()")
    stage.write("modelbind.toml", "lanes.claude.max_usage.five_hour = 0.8")
    report(stage, 0.8, minutes_ago=1, ran_minutes=90)
    report(stage, 0.5, minutes_ago=3)
    run = dispatch("opus")
    assert (run.exit_code, run.receipt.failure.kind) == (75, "usage-limit")


@pytest.mark.parametrize(
    ("share", "minutes_ago", "lane"), [(0.79, 1, "claude"), (1, 6, "claude"), (1, 1, "codex")]
)
def test_a_low_stale_or_foreign_reading_refuses_nothing(stage, share, minutes_ago, lane):
    stage.write("modelbind.toml", "lanes.claude.max_usage.five_hour = 0.8")
    report(stage, share, minutes_ago=minutes_ago, lane=lane)
    assert enter(stage)


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("5h = 0.8", ConfigError),
        ("five_hour = 80", ConfigError),
        ("Five-Hour = 0.8", TryLaterError),
    ],
)
def test_no_threshold_is_ignored_in_silence(stage, setting, error):
    stage.write("modelbind.toml", f"lanes.claude.max_usage.{setting}")
    report(stage, 0.9, minutes_ago=1)
    with pytest.raises(error):
        enter(stage)


@pytest.mark.real
def test_the_usage_that_claude_reports_refuses_the_next_run(stage, dispatch):
    stage.environ.update(ANTHROPIC_API_KEY="", CLAUDE_CODE_OAUTH_TOKEN="sk-ant-oat01-invented")
    resets = int(datetime.now(UTC).timestamp()) + 7200
    window = {"status": "allowed", "5h-utilization": 0.83, "5h-reset": resets}
    headers = {f"anthropic-ratelimit-unified-{key}": str(value) for key, value in window.items()}
    stage.provider.play([Step("Done.", headers=headers, repeat=True)])
    stage.write("modelbind.toml", "lanes.claude.max_usage.five_hour = 0.8")
    assert [dispatch("claude-sonnet-4-6").exit_code for _ in range(2)] == [0, 75]
