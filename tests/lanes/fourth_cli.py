"""A whole lane in one file, for a CLI that prints its answer and then `END`."""

from collections.abc import Sequence
from pathlib import Path

from receipts.records import Failure
from router.errors import unfinished
from router.lanes.base import Adapter, Command, Host, Launch, Login, Stream
from router.lanes.run_state import RunState
from router.lanes.spec import LaneSpec


def command(launch: Launch) -> Command:
    model = ("--model", launch.model) if launch.model else ()
    return Command(argv=(launch.program, *model), stdin=launch.prompt)


class ParrotReader:
    def __init__(self, launch: Launch) -> None:
        self.state = RunState()

    def feed(self, stream: Stream, line: str) -> None:
        if line == "END":
            self.state.finished = True
        elif stream == "stdout":
            self.state.answer += line

    def conclude(self, exit_code: int) -> Failure | None:
        return None if self.state.finished and not exit_code else unfinished(exit_code, "")


class Scripted:
    DRILL_MODEL = "macaw-2"

    def offline(self, host: Host, url: str) -> Command:
        return Command(env={"PARROT_URL": url, "PARROT_KEY": "invented"})

    def mcp_files(self, host: Host, name: str, argv: Sequence[str]) -> dict[Path, str]:
        return {}

    def mcp_tool(self, server: str, tool: str) -> dict[str, str]:
        return {"name": tool}


ADAPTER = Adapter(
    help_command=lambda host, scratch: Command(argv=("--help",)),
    command=command,
    reader=ParrotReader,
    risky_settings=lambda host: [],
    login=lambda host, prefer_stored: Login(mode="unknown"),
    login_fix="set PARROT_KEY",
)

LANE = LaneSpec(
    name="parrot",
    prefix="parrot/",
    drivers=("parrot-cli",),
    family="birds",
    models=r"macaw-",
    efforts=("low", "high"),
    credentials=("PARROT_KEY",),
    install="see parrot's manual",
    load_adapter=lambda: ADAPTER,
    load_scripted=Scripted,
)
