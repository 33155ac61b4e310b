"""Parse claude's `stream-json` events."""

import math
from datetime import UTC, datetime

from receipts.model_names import same_model
from receipts.records import Failure
from receipts.schema import Usage
from router.errors import FailureKind, failure, kind_of_status, unfinished
from router.events import Activity, AgentSpoke, ToolStarted
from router.lanes.base import Launch, Stream
from router.lanes.claude import settings
from router.lanes.run_state import RunState
from router.system.lenient_json import Document, count, find, items, parsed, table, text

_ERROR_KINDS = {
    "authentication_failed": FailureKind.AUTH,
    "billing_error": FailureKind.BILLING,
    "rate_limit": FailureKind.RATE_LIMIT,
    "model_not_found": FailureKind.UNKNOWN_MODEL,
    "max_output_tokens": FailureKind.CUT_ANSWER,
}
# claude has the model go on after `max_tokens`, and its result holds only the last part.
_GO_ON = "Output token limit hit"
_UNREACHED = "Unable to connect to API"
_LAST_EPOCH_SECOND = 2**33


class ClaudeReader:
    def __init__(self, launch: Launch) -> None:
        self.state = RunState(launch.rate_limit_wait)
        self._is_deployment = settings.load(launch).is_deployment
        self._result: Document | None = None
        self._message_id = self._error = self._stderr = ""
        self._tools: dict[str, Document] = {}
        self._tasks: list[str] = []
        self._said = self._cut_off = ""
        self._resets_at: datetime | None = None

    def feed(self, stream: Stream, line: str) -> Activity | None:
        if stream == "stderr":
            self._stderr = line.strip() or self._stderr
            return None
        event = parsed(line)
        self.state.session_id = self.state.session_id or text(event, "session_id") or None
        match event.get("type"):
            case "system":
                return self._system(event)
            case "assistant":
                return self._assistant(event)
            case "user":
                self._user(event)
            case "rate_limit_event":
                self._limits(table(event, "rate_limit_info"))
            case "result":
                self._finish(event)
        return None

    def conclude(self, exit_code: int) -> Failure | None:
        result = self._result
        if result is None:
            return self.state.trouble or unfinished(exit_code, self._stderr)
        # A failed result still says `subtype: success`, and can come with exit 0.
        if result.get("is_error") is not False or result.get("subtype") != "success":
            return self._failure(result)
        if exit_code:
            return unfinished(exit_code, self._stderr)
        if result.get("stop_reason") == "max_tokens":
            return failure(FailureKind.CUT_ANSWER)
        return None if self.state.answer.strip() else failure(FailureKind.EMPTY_ANSWER)

    def _system(self, event: Document) -> Activity | None:
        match event.get("subtype"):
            case "init":
                self._result, self.state.finished = None, False
                if not self._is_deployment(model := text(event, "model")):
                    self.state.report(model)
            case "model_fallback":
                self.state.report(text(event, "fallback_model"))
            case "background_tasks_changed":
                self._tasks = [text(task, "task_type") for task in items(event, "tasks")]
            case "api_retry":
                status = find(event, int, "error_status")
                kind = _ERROR_KINDS.get(text(event, "error")) or kind_of_status(status)
                detail = f"HTTP {status}" if status else ""
                trouble = failure(kind, detail, retry_at=self._resets_at)
                return self.state.retrying(trouble, count(event, "retry_delay_ms") / 1000)
        return None

    def _assistant(self, event: Document) -> Activity | None:
        message = table(event, "message")
        if text(message, "model") == "<synthetic>":  # written by claude itself
            self._error = text(event, "error")
            return None
        if event.get("parent_tool_use_id"):
            self.state.report(text(message, "model"), "subagent")
        else:
            if text(message, "id") != self._message_id or not self._message_id:
                self.state.answered()  # each block of a message is an event of its own
            self._message_id = text(message, "id")
            self._result, self.state.finished = None, False
            self.state.report(text(message, "model"))
        activity: Activity | None = None
        for block in items(message, "content"):
            if name := text(block, "name"):
                self._tools[text(block, "id")] = {
                    "tool_name": name,
                    "tool_input": table(block, "input"),
                }
                subject = text(block, "input", "command") or text(block, "input", "file_path")
                activity = ToolStarted(f"{name} {subject}")
            elif said := text(block, "text"):
                self._said, activity = said, AgentSpoke(said)
        return activity

    def _user(self, event: Document) -> None:
        not_run = {
            text(meta, "id")
            for meta in items(event, "tool_result_meta")
            if text(meta, "non_execution_kind") or text(meta, "call_ended") == "target_unavailable"
        }
        # A deny rule stops a file tool before any hook, and only `refused_by` tells of it.
        refused = {
            text(it, "id") for it in items(event, "tool_result_meta") if text(it, "refused_by")
        }
        for block in items(event, "message", "content"):
            if call := text(block, "tool_use_id"):
                tool = self._tools.pop(call, {})
                self.state.tool_ended(text(tool, "tool_name") or "a tool", denied=call in not_run)
                if call in not_run | refused:
                    self.state.refused_calls.append(tool)
                self._said = self._cut_off = ""
            elif text(block, "text").startswith(_GO_ON) and not event.get("parent_tool_use_id"):
                self._said, self._cut_off = "", self._cut_off + self._said

    def _limits(self, info: Document) -> None:
        for name, window in table(info, "unifiedWindows").items():
            used = find(window, float, "utilization") or count(window, "utilization")
            if math.isfinite(used):
                self.state.usage_windows[name] = float(used)
        if info.get("status") == "rejected" and 0 < count(info, "resetsAt") < _LAST_EPOCH_SECOND:
            self._resets_at = datetime.fromtimestamp(count(info, "resetsAt"), UTC)

    def _finish(self, result: Document) -> None:
        # A background task keeps claude alive, and causes another turn and result when it ends.
        self.state.left_running = self._tasks.count("local_bash")
        self._result, self.state.finished = result, self.state.left_running == len(self._tasks)
        self.state.answer = "" if result.get("is_error") else self._cut_off + text(result, "result")
        self._cut_off = ""
        if (denials := items(result, "permission_denials")) and not self.state.tools_ran:
            self.state.denied_last = text(denials[-1], "tool_name") or "a tool"
        # Unlike `usage`, this covers subagents and every result so far.
        if by_model := table(result, "modelUsage"):
            self.state.usage = _total(list(by_model.values()))
        for model in by_model:
            known = any(same_model(model, report.model) for report in self.state.reports)
            if not known and not self._is_deployment(model):
                self.state.report(model, "side" if self.state.reports else "main")

    def _failure(self, result: Document) -> Failure:
        status = find(result, int, "api_error_status")
        if text(result, "subtype").startswith("error_max_"):
            return failure(FailureKind.LIMIT_REACHED, text(result, "subtype"))
        detail = text(result, "result") or text(result, "terminal_reason")
        if self._error in _ERROR_KINDS:
            kind = _ERROR_KINDS[self._error]
        elif status or result.get("api_error") == "connection_failed" or _UNREACHED in detail:
            kind = kind_of_status(status)
        else:
            kind = FailureKind.PROVIDER_ERROR if self._error else FailureKind.CLI_ERROR
        retry_at = self._resets_at if kind == FailureKind.RATE_LIMIT else None
        return failure(kind, detail, retry_at=retry_at)


def _total(usages: list[object]) -> Usage:
    def total(key: str) -> int:
        return sum(count(usage, key) for usage in usages)

    read, written = total("cacheReadInputTokens"), total("cacheCreationInputTokens")
    return Usage(
        input_tokens=total("inputTokens") + read + written,
        output_tokens=total("outputTokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
