"""Decide whether a run succeeded, and make its messages safe to store and show."""

from collections.abc import Mapping

from attrs import evolve

from receipts import policy
from receipts.proof import main_names, mismatch
from receipts.records import Failure
from receipts.redaction.redact import redact
from receipts.schema import Outcome, Receipt
from router.config.loader import Config
from router.errors import Exit, FailureKind, failure
from router.events import Activity, Notice
from router.lanes.base import Reader
from router.lanes.run_state import RunState
from router.runs.prepare import Prepared
from router.runs.proof_plan import ProofPlan, no_wire_proof

_SHORTEST_PROMPT = 8
_QUOTE = 24
_LONGEST_ACTIVITY = 8192
_ABOUT_THE_TAP = (FailureKind.NO_WIRE_PROOF, FailureKind.TAP_BLOCKED)
_NOT_THE_TAPS_DOING = (
    FailureKind.WRONG_MODEL,
    FailureKind.POLICY,
    FailureKind.RATE_LIMIT,
    FailureKind.TIMEOUT,
)
_OUTCOMES: dict[str, Outcome] = {
    FailureKind.TIMEOUT: "timed_out",
    FailureKind.IDLE: "timed_out",
    FailureKind.INTERRUPTED: "interrupted",
}


def copy_evidence(state: RunState, receipt: Receipt) -> None:
    """Put what the CLI has said about its run into the receipt."""
    receipt.layers.diagnostics.evidence.reports = list(state.reports)
    receipt.layers.diagnostics.evidence.turns = state.turns if state.counts_requests else None
    receipt.usage = state.usage
    receipt.cli.session_id = state.session_id
    receipt.cli.usage_windows = state.usage_windows


def wrong_model(config: Config, receipt: Receipt) -> Failure | None:
    """The failure for another model on the main loop, or on a subagent that may not differ."""
    if found := mismatch(receipt):
        return failure(FailureKind.WRONG_MODEL, found)
    return policy.stray_subagent(config.agent_keys(receipt.agent), receipt)


def conclude_cli(reader: Reader, receipt: Receipt) -> Failure | None:
    """Judge a CLI that was not stopped. If it finished cleanly, mark that in the receipt."""
    found, state = reader.conclude(receipt.cli.exit_code or 0), reader.state
    receipt.layers.diagnostics.evidence.reports = list(state.reports)  # some are settled only now
    if found:
        return found
    committed = receipt.git and receipt.git.after != receipt.git.before
    # After a denied call, a commit shows that the agent did its work all the same. For a
    # read-only agent any other tool call does.
    recovered = committed or (receipt.access == "read-only" and state.tools_ran)
    if state.denied_last and not recovered:
        return failure(FailureKind.DENIED_TOOLS, state.denied_last)
    if state.left_running:
        receipt.notes.append("the agent left a command running in the background, and it was ended")
    if not (main_names(receipt) or receipt.rehearsal):
        receipt.notes.append("the CLI named no model, so a swap would not have shown")
    receipt.cli.finished = True
    return None


def weigh(
    ended: Failure | None,
    objections: list[Failure],
    plan: ProofPlan,
    state: RunState,
    receipt: Receipt,
) -> Failure | None:
    """The run's failure, from how its CLI ended and from what the guards and the tap object to.

    Unless wire proof is required, the tap fails no run. It leaves a note, or if it may have
    caused the failure, asks for another start without it.
    """
    for objection in objections:
        if plan.required or objection.kind not in _ABOUT_THE_TAP:
            return ended or objection
        if not ended:
            receipt.notes.append(no_wire_proof(objection.message))
        elif objection.kind == FailureKind.TAP_BLOCKED and not (state.turns or state.tool_calls):
            return ended if ended.kind in _NOT_THE_TAPS_DOING else objection
    return ended


def redact_failure(found: Failure, prepared: Prepared, secrets: Mapping[str, str]) -> Failure:
    """Take out of a failure the CLI's secrets, and any of the prompt that a provider quoted."""
    summary, colon, detail = redact(found.message, secrets).partition(": ")
    if found.exit_code != Exit.WRONG_MODEL:
        detail = without_quotes(detail, prepared.launch.prompt)
    return _with_login_fix(found.model_copy(update={"message": summary + colon + detail}), prepared)


def _with_login_fix(found: Failure, prepared: Prepared) -> Failure:
    if found.kind != FailureKind.AUTH:
        return found
    fix = prepared.route.adapter.login_fix
    if key_env := prepared.launch.key_env:
        fix = f"check the key in {key_env}"
    elif withheld := ", ".join(prepared.login.withheld):
        fix = f'log in again, or set auth = "api-key" to use {withheld}, which was withheld'
    return found.model_copy(update={"fix": fix})


def outcome_of(receipt: Receipt) -> Outcome:
    """The outcome of a run that has ended, from its failure and how far it got."""
    if receipt.failure is None:
        return "succeeded"
    started = receipt.layers.command.evidence.started
    return _OUTCOMES.get(receipt.failure.kind, "failed" if started else "refused")


def redact_event(activity: Activity, prompt: str, secrets: Mapping[str, str]) -> Activity:
    """Redact an event. A notice may quote a provider's error and end up in the receipt."""
    text = redact(activity.text[:_LONGEST_ACTIVITY], secrets)
    return evolve(
        activity, text=without_quotes(text, prompt) if isinstance(activity, Notice) else text
    )


def without_quotes(message: str, prompt: str) -> str:
    """Replace each part of `message` that quotes `prompt` with `[prompt]`."""
    prompt = " ".join(prompt.split())
    size = min(_QUOTE, len(prompt))
    if size < _SHORTEST_PROMPT:
        return message
    pieces: list[str] = []
    done = 0
    for start in range(len(message) - size + 1):
        if message[start : start + size] in prompt:
            if start > done or not pieces:
                pieces += message[done:start], "[prompt]"
            done = start + size
    return "".join(pieces) + message[done:]
