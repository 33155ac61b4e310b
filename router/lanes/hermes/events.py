"""Parse Hermes's hook events. Its stdout mixes answer and warnings, and it can fail with exit 0."""

import re

from receipts.records import Failure
from receipts.schema import Usage
from router.errors import FailureKind, failure, kind_of_status, unfinished
from router.events import Activity, ToolStarted
from router.lanes.base import Launch, Stream
from router.lanes.run_state import RunState
from router.system.lenient_json import Document, count, find, parsed, table, text

_REASONS = {
    "billing": FailureKind.BILLING,
    "model_not_found": FailureKind.UNKNOWN_MODEL,
    "context_overflow": FailureKind.LIMIT_REACHED,
}
_CUT_SHORT = ("length", "incomplete", "content_filter", "error")
_NETWORK_ERROR = re.compile(r"Connect|Timeout|SSL|Protocol|Network")
_NO_CREDENTIAL = re.compile(r"API key|credential|provider|isn't configured|log ?in", re.IGNORECASE)
_REFUSED = re.compile(r"(Write|Delete|Move) denied: |Refusing to write")
_TRUNCATED = re.compile(r"Error: .*truncated", re.IGNORECASE)


class HermesReader:
    def __init__(self, launch: Launch) -> None:
        self.state = RunState(launch.rate_limit_wait)
        self._last_reply: Document = {}
        self._children: set[str] = set()
        self._end: Document | None = None
        self._requested = self._truncated = False
        self._no_credential = self._last_line = ""

    def feed(self, stream: Stream, line: str) -> Activity | None:
        if stream == "events":
            return self._event(parsed(line))
        if line.strip() and not line.startswith("session_id:"):
            self._last_line = line.strip()
            self._truncated |= stream == "stderr" and bool(_TRUNCATED.match(line))
            if not self._no_credential and _NO_CREDENTIAL.search(line):
                self._no_credential = line
        return None

    def conclude(self, exit_code: int) -> Failure | None:
        if self.state.trouble:
            return self.state.trouble
        if self._truncated or self._last_reply.get("finish_reason") in _CUT_SHORT:
            return failure(FailureKind.CUT_ANSWER)
        if self._end is None or exit_code:
            if self._requested:  # so what it printed may be the agent's own words
                return unfinished(exit_code, "") if exit_code else failure(FailureKind.CUT_ANSWER)
            if exit_code == 1 and self._no_credential:
                return failure(FailureKind.AUTH, self._no_credential)
            return unfinished(exit_code, self._last_line if exit_code else "")
        if not self._end.get("completed"):
            detail = "Hermes ended the session before the agent had finished"
            return failure(FailureKind.LIMIT_REACHED, detail)
        if self._children:  # they run in the background, and `chat` does not wait for them
            detail = "Hermes ended while a delegated agent was still at work"
            return failure(FailureKind.CUT_ANSWER, detail)
        # After empty replies Hermes writes an answer of its own, and calls the session completed.
        if not (count(self._last_reply, "assistant_content_chars") and self.state.answer.strip()):
            return failure(FailureKind.EMPTY_ANSWER)
        return None

    def _event(self, event: Document) -> Activity | None:
        extra, state, name = table(event, "extra"), self.state, event.get("hook_event_name")
        if extra.get("platform") == "subagent":
            if name == "post_api_request":
                state.report(text(extra, "model"), "subagent", asked=True)
                state.report(text(extra, "response_model"), "subagent")
                self._add_usage(table(extra, "usage"))
            return None
        state.session_id = state.session_id or text(event, "session_id") or None
        match name:
            case "pre_api_request":
                self._requested, state.give_up_at = True, None  # it has stopped waiting
            case "post_api_request":
                self._last_reply = extra
                state.answered()
                state.report(text(extra, "model"))
                state.report(text(extra, "response_model"))
                self._add_usage(table(extra, "usage"))
            case "api_request_error":
                return state.retrying(_classified(extra), None)
            case "subagent_start":
                self._children.add(text(extra, "child_session_id"))
            case "subagent_stop" if extra.get("child_status") != "interrupted":
                self._children.discard(text(extra, "child_session_id"))
            case "post_tool_call":
                tool, given = text(event, "tool_name"), table(event, "tool_input")
                state.tool_ended(tool, denied=extra.get("status") == "blocked")
                if extra.get("status") == "blocked" or _REFUSED.search(
                    text(extra, "error_message")
                ):
                    state.refused_calls.append({"tool_name": tool, "tool_input": given})
                return ToolStarted(f"{tool} {text(given, 'command') or text(given, 'path')}")
            case "post_llm_call":
                state.answer = text(extra, "assistant_response")
            case "on_session_end":
                self._end, state.finished = extra, True
        return None

    def _add_usage(self, usage: Document) -> None:
        if usage:
            total = self.state.usage = self.state.usage or Usage()
            total.input_tokens += count(usage, "prompt_tokens")
            total.output_tokens += count(usage, "output_tokens")
            total.cache_read_tokens += count(usage, "cache_read_tokens")
            total.cache_write_tokens += count(usage, "cache_write_tokens")


def _classified(error: Document) -> Failure:
    reason, status = text(error, "reason"), find(error, int, "status_code")
    is_network = reason == "timeout" or _NETWORK_ERROR.search(text(error, "error", "type"))
    if status is None and not is_network:
        # Its message may then be the model's own words.
        return failure(_REASONS.get(reason, FailureKind.PROVIDER_ERROR), reason)
    return failure(_REASONS.get(reason) or kind_of_status(status), text(error, "error", "message"))
