"""Receipts for tests, built the way dispatch builds them."""

from datetime import UTC, datetime, timedelta

from receipts.proof import assess, blank_layers
from receipts.records import BindingRecord, Failure, RouteRecord, Source
from receipts.schema import Call, Cli, Cost, PhaseRecord, Receipt, Usage

START = datetime(2026, 3, 14, 9, 0, tzinfo=UTC)
DIRECTORY = ".planning/phases/03-checkout"
PROGRAMS = {"claude": ["claude", "-p"], "codex": ["codex", "exec"], "hermes": ["hermes", "chat"]}


def id_at(second):
    digits = (second + 7) * 2654435761 % 2**32
    return f"{START + timedelta(seconds=second):%Y%m%dT%H%M%S%f}-{digits:08x}"


def call(requested, served=None, kind="main", **fields):
    fields = {"host": "api.example.com", "api": "messages", "status": 200, **fields}
    return Call(
        call_class=kind, requested_model=requested, served_model=served or requested, **fields
    )


def receipt(second=0, model="gpt-5.5", lane="codex", calls=(), **fields):
    """A run that succeeded. `model=None` is an unpinned one."""
    layers = blank_layers()
    layers.handoff.evidence.token = model
    layers.command.evidence.started = fields.get("outcome") not in ("previewed", "refused")
    layers.wire.evidence.tapped = bool(calls)
    layers.wire.evidence.calls = list(calls)
    defaults = {
        "id": id_at(second),
        "agent": "gsd-executor",
        "outcome": "succeeded",
        "binding": BindingRecord(
            kind="explicit" if model else "inherit",
            source="override",
            where=Source(file="modelbind.toml", line=4, key="model_overrides.executor"),
            resolved_model=model,
            legacy_token=model or "inherit",
            init_token=model or "",
        ),
        "route": RouteRecord(
            lane=lane,
            provider_family="anthropic" if lane == "claude" else "openai",
            execution_driver=f"{lane}-cli",
            cli_model=model,
            argv=PROGRAMS[lane] + (["--model", model] if model else []),
        ),
        "layers": layers,
        "started_at": START + timedelta(seconds=second),
        "duration_s": 42.0,
        "cli": Cli(version="1.2.3", auth="api-key", exit_code=0, finished=True),
        "usage": Usage(input_tokens=12000, output_tokens=800),
        "cost": Cost(usd=0.25),
    }
    return assess(Receipt(**defaults | fields))


def failed(message="the agent changed nothing", kind="no-work", fix="read the plan", code=1):
    """Fields for a run that failed."""
    failure = Failure(kind=kind, message=message, fix=fix, exit_code=code)
    return {"outcome": "failed", "failure": failure}


def in_phase(plan, run=0, plans=("03-01", "03-02"), expected=None, **fields):
    """The record of a merged plan or, with no plan, of a verifier that passed."""
    defaults = {"verdict": "passed", "expects_verifier": True}
    if plan:
        defaults = {
            "plan_file": f"{DIRECTORY}/{plan}-PLAN.md",
            "plan_sha256": "0" * 64,
            "merge_commit": "5f2c9e1ab7" * 4,
            "gate": "passed",
        }
    return PhaseRecord(
        **{"phase": "03", "directory": DIRECTORY} | defaults | fields,
        run_id=id_at(run).replace("-", "-f")[:-1],
        plans=list(plans),
        expected=list(plans if expected is None else expected),
        plan=plan,
    )


def phase_run():
    """Five plans: three pass, one at its second attempt; one is swapped; one is blocked."""
    plans = [f"03-0{n}" for n in range(1, 6)]

    def attempt(second, seconds, plan, model, lane, served=None, **fields):
        usage = Usage(input_tokens=6000, output_tokens=400)
        calls = [
            call(model, answer, started_s=at, usage=usage, usd=0.125)
            for at, answer in ((1.5, model), (20, served))
        ]
        merged = {"merge_commit": None, "gate": None} if fields else {}
        phase = in_phase(plan, plans=plans, **merged)
        return receipt(second, model, lane, calls, duration_s=seconds, phase=phase, **fields)

    swapped = failed("another model answered", "wrong-model", "check the gateway's fallbacks", 76)
    return [
        attempt(1, 250, "03-01", "claude-opus-4-7", "claude"),
        attempt(2, 95, "03-02", "gpt-5.4-mini", "codex", **failed()),
        attempt(100, 210, "03-02", "gpt-5.5", "codex"),
        attempt(255, 180, "03-03", "openai/gpt-5.5", "hermes"),
        attempt(315, 70, "03-04", "gpt-5.5", "codex", "gpt-5.4-mini", **swapped),
    ]
