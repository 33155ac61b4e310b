"""Read which model answered from codex's debug log, since none of its events say.

The format is not promised, so a log that says nothing only leaves the model unknown. The log
holds whole responses, and nothing of it is kept but model names.
"""

import re
from collections import Counter

from receipts.model_names import compare
from router.lanes.run_state import RunState
from router.system.lenient_json import parsed, text

VARIABLE = "RUST_LOG"
FILTER = ",".join(
    (
        "error",
        "codex_otel.trace_safe=info",  # each thread's requests
        "codex_api::sse::responses=trace",  # replies over HTTP
        "tungstenite::protocol=trace,tungstenite::protocol::frame=off",  # and over WebSocket
    )
)

_RECORD = re.compile(r"\d{4}-\d\d-\d\dT\S+ +(?P<level>[A-Z]+) ")
_REPLY = re.compile(r"(?:SSE event:|Received message) (?=\s*\{)")
_THREAD = re.compile(r" conversation\.id=(?P<id>\S+) .*?\bmodel=(?P<model>\S+)")
_REQUEST = re.compile(r'websocket_request" .*success="true"|api_request" .*status_code=2')
_IN_A_TURN = re.compile(r'"codex\.(?:turn_ttft|tool_call_received)"')
_COMMAND = re.compile(r'"codex\.tool_result" .*tool_name=exec_command .*success=true')
_CHILD = re.compile(r" child_thread_id=(\S+)")


class Trace:
    """Reports the models in the log to `state`.

    A reply does not name its thread, and may be logged just before its request. So replies are
    counted against the requests of other threads, and any left over are the main loop's.
    """

    def __init__(self, state: RunState, *, tapped: bool = False) -> None:
        self._state, self._tapped = state, tapped
        self._main_thread = self._main_model = ""
        self._subagents: set[str] = set()
        self._other_threads: dict[str, str] = {}
        self._other_requests: Counter[str] = Counter()
        self._replies: dict[str, set[str]] = {}
        """The ids of the replies that named each model."""
        self._unfinished: list[str] = []
        self.commands = 0
        """How many commands the main thread started, those that the sandbox stopped included."""

    def feed(self, line: str) -> bool:
        """Read a line of stderr, and return whether it belongs to the debug log."""
        record = _RECORD.match(line)
        if not record:
            if in_reply := bool(self._unfinished):  # a server may send JSON on several lines
                self._read_reply(line)
            return in_reply
        self._unfinished = []
        if record["level"] == "ERROR":
            return False
        if reply := _REPLY.search(line):
            self._read_reply(line[reply.end() :])
        elif thread := _THREAD.search(line):
            self._read_thread(line, thread["id"], thread["model"])
        return True

    def settle(self, *, ended: bool) -> None:
        """Report each model that answered more often than other threads asked for it."""
        for model, replies in self._replies.items():
            if not (self._main_model and compare(self._main_model, model) == "same"):
                # While it runs, each other thread may have one request that is not yet logged.
                unlogged = Counter(() if ended else self._other_threads.values())
                asked = (self._other_requests + unlogged).items()
                theirs = sum(times for name, times in asked if compare(name, model) != "different")
                # The tap knows whose reply it was, where this can only count.
                if len(replies) <= theirs or (self._tapped and self._other_threads):
                    continue
            self._state.report(model)

    def _read_reply(self, piece: str) -> None:
        self._unfinished.append(piece)
        is_whole = len(self._unfinished) == 1 or piece.startswith("}")
        if not (is_whole and (event := parsed("\n".join(self._unfinished)))):
            return
        self._unfinished = []
        if model := text(event, "response", "model"):
            self._replies.setdefault(model, set()).add(text(event, "response", "id"))
            self.settle(ended=False)

    def _read_thread(self, line: str, thread: str, model: str) -> None:
        if not self._main_thread:
            self._main_thread, self._main_model = thread, model
        self._subagents.update(_CHILD.findall(line))
        if (thread, model) == (self._main_thread, self._main_model):
            self.commands += bool(_COMMAND.search(line))
            return
        if thread == self._main_thread and _IN_A_TURN.search(line):  # codex changed its model
            self._state.report(model, asked=True)
        else:
            self._other_threads[thread] = model
            self._other_requests[model] += bool(_REQUEST.search(line))
            self._state.report(
                model, "subagent" if thread in self._subagents else "side", asked=True
            )
