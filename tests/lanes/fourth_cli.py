"""A whole adapter in one file, for a CLI that prints its answer and then `END`."""

from router.errors import unfinished
from router.lanes.base import Command, Login, RunState

INSTALL = "see parrot's manual"
LOGIN_FIX = "set PARROT_KEY"
CREDENTIALS = ("PARROT_KEY",)
EFFORTS = ("low", "high")


def probe(host, scratch):
    return Command(argv=("--help",))


def offline(host, url):
    return Command(argv=(), env={"PARROT_URL": url})


def command(launch):
    model = ("--model", launch.model) if launch.model else ()
    return Command(argv=(launch.program, *model), stdin=launch.prompt)


class reader:
    def __init__(self, launch):
        self.state = RunState()

    def feed(self, stream, line):
        if line == "END":
            self.state.finished = True
        elif stream == "stdout":
            self.state.answer += line

    def conclude(self, exit_code):
        return None if self.state.finished and not exit_code else unfinished(exit_code, "")


def login(host, prefer_stored):
    return Login(mode="unknown")


def hazards(host):
    return []
