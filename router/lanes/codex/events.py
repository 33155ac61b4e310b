"""Parse codex's `--json` events. Its errors have no status field, so their wording is read."""

import re

from receipts.records import Failure
from receipts.redaction.terminal import without_colour
from receipts.schema import Usage
from router.errors import FailureKind, failure, kind_of_status, unfinished
from router.events import Activity, AgentSpoke, ToolStarted
from router.lanes.base import Launch, Stream
from router.lanes.codex.trace import Trace
from router.lanes.run_state import RunState
from router.system.lenient_json import Document, count, parsed, table, text

_STATUS = re.compile(r"(?:unexpected|last) status:? (\d{3})")
_WORDINGS = {
    FailureKind.AUTH: r"access token could not be refreshed|Missing environment variable",
    FailureKind.RATE_LIMIT: r"hit your usage limit|rate limit",
    FailureKind.BILLING: r"Quota exceeded|upgrade to Plus",
    FailureKind.UNKNOWN_MODEL: (
        r"model_not_found|model\b.* (?:does not exist|not found|is not supported)"
    ),
    FailureKind.LIMIT_REACHED: r"ran out of room",
    FailureKind.NETWORK: (
        r"Connection (?:failed|refused|reset)|error sending request|lookup address"
        r"|certificate|routing discovery failed"
    ),
    FailureKind.CUT_ANSWER: r"Incomplete response|stream (?:disconnected|closed) before",
}
_REROUTED = re.compile(r"model rerouted: \S+ -> (\S+)")
# A call that was stopped before it ran leaves only this line, on stderr.
_DENIED = re.compile(r"codex_core::tools::router: error=.*\b(?:rejected|blocked)\b")
# A write that the sandbox stopped, or a sandbox that could not start.
_SANDBOXED = re.compile(r"Read-only file system|^bwrap: ")
_TOOL_ITEMS = (
    "command_execution",
    "file_change",
    "mcp_tool_call",
    "web_search",
    "collab_tool_call",
)


class CodexReader:
    def __init__(self, launch: Launch) -> None:
        self.state = RunState(
            launch.rate_limit_wait, counts_requests=False, hides_stopped_commands=launch.own_sandbox
        )
        self._completed = False
        self._failure: Failure | None = None
        self._stderr = ""
        self._trace = Trace(self.state, tapped=launch.tapped)
        self._started: set[str] = set()
        self._on_http = False
        self._commands = 0

    def feed(self, stream: Stream, line: str) -> Activity | None:
        line = without_colour(line) if stream == "stderr" else line
        self.state.line_is_debug = stream == "stderr" and self._trace.feed(line)
        if self.state.line_is_debug:
            return None
        if stream == "stderr":
            if _DENIED.search(line):
                self.state.tool_ended("a command or patch", denied=True)
                self.state.refused_calls.append(None)
            self._stderr = line.strip() or self._stderr
            return None
        event, state = parsed(line), self.state
        match event.get("type"):
            case "thread.started":
                state.session_id = text(event, "thread_id")
            case "turn.started":
                self._completed = state.finished = False
            case "item.started" | "item.completed":
                return self._item(table(event, "item"), event["type"] == "item.completed")
            case "error" if (message := text(event, "message")).startswith("Reconnecting"):
                return self._retrying(message)
            case "turn.completed":
                self._completed = state.finished = True
                state.usage = _usage(table(event, "usage"))
                state.trouble = state.give_up_at = None
            case "turn.failed":
                self._failure, state.finished = _classified(text(event, "error", "message")), True
        return None

    def conclude(self, exit_code: int) -> Failure | None:
        self._trace.settle(ended=True)
        # A command that the sandbox stopped has no event.
        self.state.write_refused |= self._trace.commands > self._commands
        if self._failure:
            return self._failure
        if exit_code or not self._completed:
            return self.state.trouble or unfinished(exit_code, self._stderr)
        return None if self.state.answer.strip() else failure(FailureKind.EMPTY_ANSWER)

    def _retrying(self, message: str) -> Activity:
        # Retries of a WebSocket are numbered from 2. After them codex starts afresh over HTTP.
        self._on_http |= message.startswith("Reconnecting... 1/")
        # codex does not say how long it waits, nor when it stops waiting. Once there is
        # work to lose, a long turn after a retry must not be taken for a long wait.
        delay = 0 if self.state.turns else None
        return self.state.retrying(_classified(message), delay, counts=self._on_http)

    def _item(self, item: Document, completed: bool) -> Activity | None:
        kind, state = text(item, "type"), self.state
        if kind == "error":  # a warning: good runs have them too
            if rerouted := _REROUTED.match(text(item, "message")):
                state.report(rerouted[1])
            return None
        state.answered()
        if kind == "agent_message":
            state.answer = text(item, "text")
            return AgentSpoke(state.answer)
        if kind not in _TOOL_ITEMS:
            return None
        # What it said before a tool call was commentary. A command may also end after the answer.
        if not (completed and text(item, "id") in self._started):
            self._started.add(text(item, "id"))
            self._commands += kind == "command_execution"
            state.answer = ""
        if completed:
            state.tool_ended(kind, denied=_was_denied(item))
            return None
        state.denied_last = None  # it has started, and a server may never complete
        return ToolStarted(text(item, "command") or kind)


def _was_denied(item: Document) -> bool:
    if item.get("status") == "failed":
        return bool(_SANDBOXED.search(text(item, "aggregated_output")))
    return item.get("status") == "declined"


def _classified(message: str) -> Failure:
    if status := _STATUS.search(message):
        return failure(kind_of_status(int(status[1])), message)
    kinds = (kind for kind, words in _WORDINGS.items() if re.search(words, message, re.IGNORECASE))
    return failure(next(kinds, FailureKind.PROVIDER_ERROR), message)


def _usage(usage: Document) -> Usage:
    return Usage(
        input_tokens=count(usage, "input_tokens"),
        output_tokens=count(usage, "output_tokens"),
        cache_read_tokens=count(usage, "cached_input_tokens"),
        cache_write_tokens=count(usage, "cache_write_input_tokens"),
    )
