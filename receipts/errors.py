"""The kinds of failure, the exit codes, and the exception that all others derive from."""

from enum import IntEnum, StrEnum
from typing import TYPE_CHECKING, ClassVar

from receipts.records import Failure, Source

if TYPE_CHECKING:
    from receipts.schema import Receipt


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    BAD_DATA = 65
    UNAVAILABLE = 69
    TRIPWIRE = 70
    TRY_LATER = 75
    WRONG_MODEL = 76
    DENIED = 77
    BAD_CONFIG = 78
    INTERRUPTED = 130


class FailureKind(StrEnum):
    """Stable names for programs. Receipts store them, so none is ever renamed."""

    # The command line and the config.
    USAGE = "usage"
    BAD_CONFIG = "bad-config"
    UNTRUSTED_CONFIG = "untrusted-config"
    BAD_MODEL = "bad-model"
    BAD_EFFORT = "bad-effort"
    BAD_PROMPT = "bad-prompt"
    BAD_PROXY = "bad-proxy"
    BAD_SNAPSHOT = "bad-snapshot"
    BAD_TEMPLATE = "bad-template"
    UNKNOWN_AGENT = "unknown-agent"
    UNKNOWN_FAMILY = "unknown-family"
    UNKNOWN_GUARD = "unknown-guard"
    UNKNOWN_LANE = "unknown-lane"
    UNKNOWN_PROJECT = "unknown-project"
    UNKNOWN_WORKSTREAM = "unknown-workstream"
    NO_LANE = "no-lane"
    ALIAS_LEAK = "alias-leak"
    POLICY = "policy"
    EXISTS = "exists"
    NOT_INSTALLED = "not-installed"
    UNEDITABLE_CONFIG = "uneditable-config"
    MISSING_RUNTIME_BINDING_CHANNEL = "missing-runtime-binding-channel"

    # A run is refused before its CLI starts.
    MISSING_CLI = "missing-cli"
    BROKEN_CLI = "broken-cli"
    CLI_TOO_OLD = "cli-too-old"
    MISSING_GIT = "missing-git"
    NOT_LOGGED_IN = "not-logged-in"
    DORMANT_LANE = "dormant-lane"
    LANE_BUSY = "lane-busy"
    USAGE_LIMIT = "usage-limit"
    INSIDE_SANDBOX = "inside-sandbox"
    UNSAFE_SANDBOX_ROOT = "unsafe-sandbox-root"
    NO_CONFINEMENT = "no-confinement"
    TAP_BYPASSED = "tap-bypassed"

    # A run fails.
    AUTH = "auth"
    BILLING = "billing"
    RATE_LIMIT = "rate-limit"
    UNKNOWN_MODEL = "unknown-model"
    NETWORK = "network"
    PROVIDER_ERROR = "provider-error"
    DENIED_TOOLS = "denied-tools"
    EMPTY_ANSWER = "empty-answer"
    CUT_ANSWER = "cut-answer"
    LIMIT_REACHED = "limit-reached"
    CLI_ERROR = "cli-error"
    TIMEOUT = "timeout"
    IDLE = "idle"
    INTERRUPTED = "interrupted"
    WRONG_MODEL = "wrong-model"
    NO_WIRE_PROOF = "no-wire-proof"
    TAP_BLOCKED = "tap-blocked"
    GUARDS_NOT_LIVE = "guards-not-live"
    SANDBOX_TRIPWIRE = "sandbox-tripwire"
    CROSS_AI = "cross-ai"
    SYSTEM = "system"
    IO = "io"  # only in stored receipts; it is now SYSTEM
    GIT = "git"

    # A phase cannot start, or cannot deliver its work.
    NO_PLANNING = "no-planning"
    UNKNOWN_PHASE = "unknown-phase"
    AMBIGUOUS_PHASE = "ambiguous-phase"
    NO_PLANS = "no-plans"
    BAD_PLAN = "bad-plan"
    UNKNOWN_PLAN = "unknown-plan"
    UNKNOWN_WAVE = "unknown-wave"
    EARLIER_WAVE = "earlier-wave"
    DEPENDENCY_CYCLE = "dependency-cycle"
    NO_REPOSITORY = "no-repository"
    LOCKED = "locked"
    BAD_JOURNAL = "bad-journal"
    GIT_BUSY = "git-busy"
    ON_PRIVATE_BRANCH = "on-private-branch"
    OTHER_HISTORY = "other-history"
    CANNOT_SWITCH = "cannot-switch"
    CHECKOUT_STUCK = "checkout-stuck"
    NOT_FAST_FORWARD = "not-fast-forward"
    FAILING_BASE = "failing-base"

    # A task cannot start.
    BLOCKED = "blocked"
    NEEDS_PERSON = "needs-person"
    SETUP = "setup"
    BRANCH_IN_USE = "branch-in-use"
    CHECKOUT_MOVED = "checkout-moved"
    DIRTY_OVERLAP = "dirty-overlap"

    # A task's agent finished, but its work is not merged.
    UNJUDGED = "unjudged"
    HALTED = "halted"
    NO_SUMMARY = "no-summary"
    SELF_CHECK = "self-check"
    NO_WORK = "no-work"
    UNKEPT_PROMISE = "unkept-promise"
    RED_TESTS = "red-tests"
    NESTED_REPOSITORY = "nested-repository"
    NO_VERDICT = "no-verdict"
    GAPS_FOUND = "gaps-found"
    OVERREACH = "overreach"
    CONFIG_CHANGED = "config-changed"
    UNDECLARED_DELETION = "undeclared-deletion"
    UNDECLARED_SUBMODULE = "undeclared-submodule"
    CREDENTIAL_IN_WORK = "credential-in-work"
    SUBMODULE_SECRET = "submodule-secret"
    WRONG_BRANCH = "wrong-branch"
    COMMIT_REFUSED = "commit-refused"
    CONFLICT = "conflict"
    GATE = "gate"

    # A receipt cannot be read.
    BAD_ID = "bad-id"
    MISSING_RECEIPT = "missing-receipt"
    UNREADABLE_RECEIPT = "unreadable-receipt"
    NEWER_SCHEMA = "newer-schema"
    NO_RECEIPTS = "no-receipts"

    # A receipt does not pass `receipts verify`.
    CONTRADICTED = "contradicted"
    UNPROVEN = "unproven"
    UNFINISHED = "unfinished"
    UNMERGED = "unmerged"
    PLAN_CHANGED = "plan-changed"
    VERDICT = "verdict"
    REHEARSAL = "rehearsal"
    PREVIEW = "preview"
    RUNNING = "running"
    STALLED = "stalled"
    ABANDONED = "abandoned"
    FAILED = "failed"
    REFUSED = "refused"
    TIMED_OUT = "timed_out"


class ModelbindError(Exception):
    """Its `failure` says what is wrong, where, and the fix. Its class decides the exit code."""

    exit_code: ClassVar[Exit] = Exit.FAILED

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        *,
        fix: str | None = None,
        where: Source | None = None,
    ) -> None:
        super().__init__(f"{where}: {message}" if where else message)
        self.failure = Failure(
            kind=kind, message=message, fix=fix, where=where, exit_code=self.exit_code
        )
        self.receipt: Receipt | None = None
        """For a preview that was refused, the receipt as far as it got."""


class BadDataError(ModelbindError):
    """A file or a list of tasks cannot be used, such as a plan that cannot be read."""

    exit_code = Exit.BAD_DATA


class ReceiptError(BadDataError):
    """A receipt cannot be found or read."""
