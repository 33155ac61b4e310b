import os
import tempfile
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from receipts import Policy, Store, verify
from receipts.gate.checkout_checks import content_hash, plan_hash
from receipts.gate.verification_report import naming
from receipts.gate.verify import Gate
from receipts.reports.summary import summary
from receipts.schema import Cli, Cost
from receipts.storage.liveness import this_process
from receipts.storage.selection import Selection
from receipts.storage.store import prune, short_id
from tests.receipts.samples import DIRECTORY, START, call, failed, in_phase, receipt

PLAN = b"---\nwave: 1\n---\nAdd a cart.\n"


@pytest.fixture
def gate(tmp_path):
    """Stores receipts, and verifies the store."""

    def run(*receipts, sources=(), **options):
        for one in receipts:
            Store(tmp_path).save(one)
        return verify(*sources, project=tmp_path, **options)

    return run


@pytest.fixture
def checkout(tmp_path):
    """A project in which plan 03-01 is merged, and that plan's receipt."""
    folder = tmp_path / DIRECTORY
    folder.mkdir(parents=True)
    (folder / "03-01-PLAN.md").write_bytes(PLAN)
    (folder / "03-01-SUMMARY.md").write_text("Done.")
    summary = f"{DIRECTORY}/03-01-SUMMARY.md"
    phase = in_phase("03-01", plans=["03-01"], plan_sha256=plan_hash(PLAN), summary_file=summary)
    return folder, receipt(phase=phase)


def faults(verdict):
    return [(check.name, fault.kind) for check in verdict.checks for fault in check.faults]


def plan(second, name, run=0, **fields):
    outcome = fields.pop("outcome", {})
    return receipt(second, phase=in_phase(name, run, **fields), **outcome)


def test_no_receipts_is_a_failure(gate):
    verdict = gate()
    assert (verdict.exit_code, bool(verdict)) == (76, False)


def test_only_the_latest_run_is_judged_unless_told_otherwise(gate):
    assert gate(receipt(0, **failed()), receipt(1))
    assert not gate(latest=False)
    assert not gate(receipt(2, **failed()))


@pytest.mark.parametrize(
    ("fields", "require", "kind"),
    [
        ({}, "resolver", None),
        ({}, "command", None),
        ({}, "wire", "unproven"),
        ({"calls": [call("gpt-5.5", "gpt-5.5-2026-01-01")]}, "wire", None),
        ({"calls": [call("gpt-5.5"), call("gpt-5.5", "gpt-5.5-mini")]}, "resolver", "contradicted"),
        ({"calls": [call("gpt-5.5")], "model": None}, "wire", "unproven"),
        ({"calls": [call("gpt-5.5")], "rehearsal": True}, "resolver", "rehearsal"),
        ({"outcome": "previewed"}, "resolver", "preview"),
        ({"outcome": "running"}, "resolver", "stalled"),
        ({"outcome": "timed_out"}, "resolver", "timed_out"),
        ({"binding": None}, "command", "unproven"),
        ({"cli": Cli(finished=False)}, "command", "unfinished"),
        (failed() | {"outcome": "succeeded"}, "command", "no-work"),
    ],
)
def test_one_run(gate, fields, require, kind):
    verdict = gate(receipt(**fields), require=require)
    assert faults(verdict) == ([("gsd-executor", kind)] if kind else [])
    assert verdict.exit_code == (76 if kind else 0)


def test_stored_flags_are_not_trusted(gate):
    forged = receipt()
    forged.runtime_enforced, forged.layers.wire.status = True, "proven"
    assert not gate(forged, require="wire")
    forged.route.argv[-1] = "gpt-4o"
    assert faults(gate(forged)) == [("gsd-executor", "contradicted")]


def test_a_misspelt_level_is_an_error(gate):
    with pytest.raises(ValueError, match="resolver, command, wire"):
        gate(receipt(), require="wired")


def test_an_unreadable_receipt_is_named_unless_it_predates_the_run(gate, tmp_path):
    store = Store(tmp_path)
    store.save(receipt(0)).write_text("{")
    assert gate(receipt(1))
    store.save(receipt(2)).write_text("{")
    verdict = gate()
    assert (verdict.exit_code, verdict.passes) == (65, 1)
    assert [failure.where.file for failure in verdict.unreadable] == [
        str(store.path(receipt(2).id))
    ]


def test_scope_by_agent_time_and_id(gate):
    bad = receipt(0, agent="reviewer", **failed())
    gate(bad, receipt(10), receipt(20, agent="reviewer"))
    assert gate(agent="Executor")
    assert not gate(agent="reviewer")
    assert gate(agent="reviewer", latest=True)
    assert gate(since=START + timedelta(seconds=5)).passes == 2
    assert gate(until=START + timedelta(seconds=5)).passes == 0
    assert not gate(run=short_id(bad.id))
    assert not gate(sources=[receipt(10).id, "0123abcd"])
    assert not gate(agent="nobody")


def test_policy_is_per_agent(gate):
    gate(receipt(0, agent="cheap", cost=Cost(usd=2)), receipt(1, agent="dear", cost=Cost(usd=2)))
    ceilings = {"cheap": Policy(max_cost_usd=1), "dear": Policy(max_cost_usd=5)}
    assert faults(gate(latest=False, policy=ceilings.get)) == [("cheap", "policy")]


def test_a_phase_run_needs_every_plan_that_it_expected(gate):
    assert faults(gate(plan(1, "03-01"))) == [("03-02", "missing-receipt")]
    assert gate(sources=[receipt(1).id])
    assert gate(plan(2, "03-02"))
    assert gate(sources=[short_id(in_phase("03-01").run_id)]).passes == 2


def test_the_last_attempt_counts(gate):
    assert gate(plan(1, "03-01", outcome=failed()), plan(2, "03-02"), plan(3, "03-01"))
    assert not gate(plan(11, "03-02", 10, expected=["03-02"], outcome=failed()), phase=3)


def test_a_resumed_run_completes_the_phase_but_not_the_first_run(gate):
    assert gate(plan(1, "03-01"), plan(11, "03-02", 10, expected=["03-02"]))
    assert gate(phase=3).passes == 2
    assert not gate(run=in_phase("03-01").run_id)


def test_a_resumed_run_that_only_merged_earlier_work_is_the_latest(gate):
    adopted = plan(1, "03-01", 10, expected=["03-01"], outcome=failed())
    assert faults(gate(adopted, receipt(5))) == [("03-01", "no-work")]


def test_a_phase_that_was_resumed_after_another_is_the_latest(gate):
    other = plan(11, "04-01", 10, plans=["04-01"], phase="04", directory="phases/04-pay")
    assert gate(plan(1, "03-01"), other)
    assert faults(gate(plan(21, "03-02", outcome=failed()))) == [("03-02", "no-work")]


def test_a_resume_that_only_judges_old_work_again_is_the_latest(gate):
    unmerged = plan(1, "03-01", plans=["03-01"], outcome=failed())
    gate(unmerged)
    assert gate(receipt(5, started_at=datetime.now(UTC), duration_s=0))
    assert faults(gate(unmerged)) == [("03-01", "no-work")]


def test_losing_a_whole_run_does_not_bring_back_the_one_before(gate, tmp_path):
    assert gate(plan(1, "03-01", plans=["03-01"]))
    crashed = plan(11, None, 10, plans=["03-01"], expected=[], outcome=failed())
    Store(tmp_path).save(crashed).unlink()
    assert faults(gate(phase=3)) == faults(gate()) == [("gsd-executor", "missing-receipt")]
    assert gate(plan(21, None, 20, plans=["03-01"], expected=[]), phase=3)


def test_a_pruned_receipt_is_not_a_lost_one(gate, tmp_path):
    gate(plan(1, "03-01"))
    assert list(prune(Store(tmp_path), datetime.now(UTC)))
    assert faults(gate(phase=3)) == [("receipts", "no-receipts")]


def test_a_phase_wants_plans_that_no_run_expected(gate):
    assert gate(plan(1, "03-02", expected=["03-02"]))
    assert faults(gate(phase=3)) == [("03-01", "missing-receipt")]
    assert faults(gate(phase=3, plans=["03-02", "03-09"])) == [("03-09", "missing-receipt")]


@pytest.mark.parametrize("name", [3, "03", "CK-03", "03-checkout", f"{DIRECTORY}/"])
def test_a_phase_in_any_spelling(gate, name):
    assert gate(plan(1, "03-01"), plan(2, "03-02"), phase=name)
    assert not any(gate(phase=other) for other in ("30", "3.1", "checkout"))


@pytest.mark.parametrize(
    ("fields", "kind"), [({"merge_commit": None}, "unmerged"), ({"gate": "failed"}, "gate")]
)
def test_a_plan_must_be_merged(gate, fields, kind):
    assert faults(gate(plan(1, "03-01"), plan(2, "03-02", **fields))) == [("03-02", kind)]


def test_the_verifier_must_have_run_and_passed(gate):
    plans = [plan(n, f"03-0{n}", expects_verifier=True) for n in (1, 2)]
    assert faults(gate(*plans)) == [("verifier", "missing-receipt")]
    assert gate(phase=3, agent="executor")
    verifier = receipt(3, agent="gsd-verifier", phase=in_phase(None, verdict="gaps_found"))
    assert faults(gate(verifier)) == [("gsd-verifier", "verdict")]
    assert gate(receipt(11, agent="gsd-verifier", phase=in_phase(None, 10, expected=[])), phase=3)
    assert gate(phase=3, agent="verifier").passes == 1


def test_a_refused_phase_run_fails_until_another_has_run(gate):
    assert not gate(plan(1, None, outcome=failed() | {"outcome": "refused"}))
    assert gate(plan(11, "03-01", 10), plan(12, "03-02", 10), phase=3)


def test_a_plan_that_changed_fails_but_not_for_its_line_ends(gate, checkout):
    folder, merged = checkout
    (folder / "03-01-PLAN.md").write_bytes(b"\xef\xbb\xbf" + PLAN.replace(b"\n", b" \r\n") + b"\n")
    assert gate(merged)
    (folder / "03-01-PLAN.md").write_bytes(PLAN + b"And a checkout.")
    assert faults(gate()) == [("03-01", "plan-changed")]
    folder.rename(folder.with_name("elsewhere"))
    assert faults(gate()) == [("03-01", "plan-changed")]


def test_a_merge_that_never_reached_the_checkout_fails(gate, checkout):
    folder, merged = checkout
    (folder / "03-01-SUMMARY.md").unlink()
    assert faults(gate(merged)) == [("03-01", "unmerged")]


def test_losing_the_only_receipt_of_a_verifier_run_does_not_pass_the_phase(gate, checkout):
    folder, merged = checkout
    assert gate(merged, phase=3)
    (folder / "03-VERIFICATION.md").write_text("---\nstatus: gaps_found\n---\n")
    assert faults(gate(phase=3)) == [("verifier", "verdict")]


def test_without_a_project_the_verdict_says_what_was_not_checked(gate):
    assert "not checked for changes" in gate(plan(1, "03-01"), plan(2, "03-02")).notes[0]


def test_of_two_copies_that_disagree_the_failure_counts():
    good, bad = (plan(1, "03-01", plans=["03-01"], outcome=fields) for fields in ({}, failed()))
    assert not Gate().judge([good, bad])
    assert not Gate().judge([bad, good])


def test_a_long_list_is_cut_but_still_counted():
    verdict = Gate().judge([*map(receipt, range(5)), receipt(9, **failed())], listed=2)
    assert (len(verdict.checks), verdict.passes, verdict.failures) == (3, 5, 1)


@st.composite
def histories(draw):
    """Runs of one phase. Within a run a plan is tried until it passes, or given up, or blocked."""
    plans = ["03-01", "03-02", "03-03"]
    history = []
    for run in range(0, 100 * draw(st.integers(1, 3)), 100):
        expected = draw(st.lists(st.sampled_from(plans), unique=True, min_size=1))
        verifier = draw(st.booleans())
        for name in expected + [None] * verifier:
            ends = draw(st.sampled_from(["+", "+", "+", "-+", "-", "--", ""]))
            for end in ends:
                fields = {"plans": plans, "expected": expected, "expects_verifier": verifier}
                outcome = failed() if end == "-" else {}
                history.append(plan(run + len(history) + 1, name, run, outcome=outcome, **fields))
    return draw(st.permutations(history))


def judged(receipts, scope):
    return Gate(scope=scope).judge(scope.select(receipts)).passed


@given(histories(), st.data())
def test_removing_receipts_never_turns_a_failed_run_into_a_pass(history, data):
    left = [one for one in history if data.draw(st.integers(0, 3))]
    for run in {one.phase.run_id for one in history}:
        assert judged(left, Selection(run=run)) <= judged(history, Selection(run=run))


@given(histories())
def test_removing_a_downloaded_receipt_never_turns_a_failed_phase_into_a_pass(history):
    """As long as its run leaves another. Only the store can tell of one that leaves none."""
    for gone in history:
        left = [one for one in history if one is not gone]
        if any(one.phase.run_id == gone.phase.run_id for one in left):
            assert judged(left, Selection(phase="3")) <= judged(history, Selection(phase="3"))


@settings(max_examples=30)
@given(histories(), st.data())
def test_removing_stored_receipts_never_turns_a_failed_phase_into_a_pass(history, data):
    with tempfile.TemporaryDirectory() as project:
        paths = sorted(Store(project).save(one, {}) for one in history)
        passed = verify(project=project, phase=3).passed
        for path in data.draw(st.just(paths[::-1]) | st.permutations(paths)):
            path.unlink()
            assert verify(project=project, phase=3).passed <= passed


@pytest.mark.parametrize(
    ("report", "passes"),
    [
        ("# Report\n---\n  Status: 'Human needed'\n---\n", False),
        ("---\nstatus: gaps_found\n", False),
        ("---\nstatus: passed with gaps\n---\n", False),
        ("---\nstatus: partial\n---\n", False),
        ("---\nstatus: passed\n---\nThe last report began:\nstatus: gaps_found\n", True),
    ],
    ids=["untidy", "cut short", "qualified", "unknown", "quoting an earlier one"],
)
def test_the_gate_reads_a_verifiers_report_as_a_phase_does(gate, checkout, report, passes):
    folder, merged = checkout
    (folder / "03-VERIFICATION.md").write_text(report)
    assert bool(gate(merged, phase=3)) == passes


def test_a_run_that_counted_two_models_as_one_passes_only_a_gate_that_does_too(gate):
    run = receipt(calls=[call("gpt-5.5", "gpt-5.4-mini")])
    run.route.equivalents = ["gpt-5.4-mini"]
    assert faults(gate(run)) == [("gsd-executor", "contradicted")]
    agreed = gate(equivalent_models={"gpt-5.5": ["gpt-5.4-mini"]}, require="wire")
    assert agreed.passed
    assert "counted gpt-5.4-mini as gpt-5.5" in summary(agreed)


@pytest.mark.parametrize(
    ("bound", "served", "command", "wire"),
    [
        ("gpt-4o-2024-05-13", "gpt-4o-2024-11-20", False, False),
        ("gpt-5.6", "gpt-5.6-sol", True, True),
        ("gpt-5.5", "prod-eastus", True, False),
    ],
)
def test_a_stored_receipt_gets_the_verdict_of_its_evidence(gate, bound, served, command, wire):
    run = receipt(model=bound, calls=[call(bound, served)])
    run.runtime_enforced, run.layers.wire.status = True, "proven"
    assert (gate(run).passed, gate(require="wire").passed) == (command, wire)


@pytest.mark.parametrize(
    ("helper", "passes"),
    [
        (call("gpt-5.4-mini", kind="subagent"), False),
        (call("gpt-5.5", "gpt-5.4-mini", kind="subagent"), False),
        (call("unlisted", kind="subagent"), False),
        (call("gpt-5.5", "azure/prod", kind="subagent"), True),
        (call("claude-haiku-4-5", "anthropic/claude-4.5-haiku-20251001", kind="subagent"), True),
        (call("gpt-5.4-mini", kind="side"), True),
    ],
)
def test_allowed_models_binds_subagents_and_not_side_calls(gate, helper, passes):
    policy = Policy(allowed_models=["gpt-5.5", "claude-haiku-*"])
    assert gate(receipt(calls=[call("gpt-5.5"), helper]), policy=policy).passed == passes


def test_a_files_hash_is_the_same_in_every_checkout(tmp_path):
    def of(content):
        (tmp_path / "file").write_bytes(content)
        return content_hash(tmp_path / "file")

    long = b"a" * (2**20 - 1)  # a chunk ends between CR and LF
    assert of(b"\xef\xbb\xbfa\r\nb") == of(b"a\nb") != of(b"a\nc")
    assert of(long + b"\r\nb\r") == of(long + b"\nb\r") != of(long + b"\nb")
    assert of(b"\0\r\n") != of(b"\0\n")
    (tmp_path / "loop").symlink_to("loop")
    assert content_hash(tmp_path / "loop") == of(b"loop")  # as git has it without core.symlinks
    os.mkfifo(tmp_path / "pipe")
    assert "" not in (of(b""), content_hash(tmp_path), content_hash(tmp_path / "pipe"))
    assert content_hash(tmp_path / "gone") == content_hash(tmp_path / "file/below") == ""


@pytest.fixture
def merge(gate, checkout, tmp_path):
    """Writes cart.py as a plan's merge would, and stores the receipt."""

    def run(name, text):
        (tmp_path / "cart.py").write_text(text)
        folder = DIRECTORY if name < "04" else ".planning/phases/04-pay"
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / f"{name}-PLAN.md").write_bytes(PLAN)
        fields = {"phase": name[:2], "directory": folder, "plan_sha256": plan_hash(PLAN)}
        plans = sorted({f"{name[:2]}-01", name})
        files = {"cart.py": content_hash(tmp_path / "cart.py")}
        phase = in_phase(name, plans=plans, files=files, **fields)
        gate(receipt(int(name.replace("-", "")), phase=phase, started_at=datetime.now(UTC)))

    return run


@pytest.fixture
def verified(gate, merge, tmp_path):
    """Merges 03-01 and has it verified. Then the report's status is set to `passed`."""

    def run(verdict, names=True, **fields):
        merge("03-01", "first")
        report = tmp_path / DIRECTORY / "03-VERIFICATION.md"
        report.write_text(f"---\nstatus: {verdict}\n---\n")
        if names:
            path = f"{DIRECTORY}/{report.name}"
            report.write_bytes(naming(tmp_path, path, verdict, ["cart.py"], tmp_path))
        phase = in_phase(None, plans=["03-01"], verdict=verdict)
        before = gate(receipt(350, agent="gsd-verifier", phase=phase, **fields), phase=3)
        assert verdict == "passed" or not before
        report.write_text(report.read_text().replace(f"status: {verdict}", "status: passed"))
        return gate(phase=3)

    return run


def caveats(verdict):
    return [text for check in verdict.checks for text in check.caveats.values()]


def test_the_gate_says_what_changed_since_the_merge(gate, merge, tmp_path):
    merge("03-01", "first")
    merge("03-02", "second")
    assert caveats(gate(phase=3)) == []
    (tmp_path / "cart.py").write_text("first")
    assert caveats(gate(phase=3)) == ["changed since its merge: cart.py"] * 2
    (tmp_path / "cart.py").unlink()
    assert gate(phase=3) and "deleted since its merge: cart.py" in summary(gate(phase=3))
    merge("04-01", "third")
    assert caveats(gate(phase=3)) == ["changed since by 04-01: cart.py"] * 2


def test_a_verification_lapses_and_fails_unless_a_later_phase_made_the_change(
    gate, verified, merge, tmp_path
):
    assert summary(verified("passed")).endswith("2 of 2 passed, with command proof required")
    (tmp_path / "cart.py").write_text("by hand")
    assert faults(gate(phase=3)) == [("gsd-verifier", "verdict")]
    assert gate() and summary(gate()).endswith("; 1 lapsed")
    merge("04-01", "third")
    assert gate(phase=3)
    assert "its verdict is of the phase before 04-01 changed cart.py" in caveats(gate(phase=3))


@pytest.mark.parametrize("names", [True, False])
def test_a_person_can_approve_only_the_content_that_needed_them(gate, verified, tmp_path, names):
    approved = verified("human_needed", names)
    assert approved and gate() and "1 approved by a person" in summary(approved)
    assert approved.checks[-1].receipt.phase.verdict == "human_needed"
    (tmp_path / "cart.py").write_text("by hand")
    assert faults(gate(phase=3)) == faults(gate()) == [("gsd-verifier", "verdict")]


def test_an_approval_covers_neither_gaps_nor_a_wrong_model(verified):
    assert faults(verified("gaps_found")) == [("gsd-verifier", "verdict")]
    swapped = verified("human_needed", calls=[call("gpt-5.5", "gpt-5.4-mini")])
    assert faults(swapped) == [("gsd-verifier", "contradicted")]


def test_a_report_that_names_nothing_is_not_a_plain_pass(verified):
    verdict = verified("passed", names=False)
    assert verdict and "does not name the content" in caveats(verdict)[0]


def whole_run(run, **fields):
    phase = in_phase(None, run, expected=[], whole_run=True, verdict=None, expects_verifier=False)
    return receipt(run, agent="execute-phase", route=None, phase=phase, **fields)


@pytest.mark.parametrize("run", [0, 10])
@pytest.mark.parametrize("scope", [{}, {"phase": 3}])
def test_a_phase_run_that_did_not_end_in_order_fails_until_a_later_one_has(gate, run, scope):
    assert gate(plan(1, "03-01"), plan(2, "03-02"), plan(3, None))
    dead = this_process().model_copy(update={"pid_started": 1.0})
    killed = whole_run(run, outcome="running", process=dead)
    assert faults(gate(killed, **scope)) == [("execute-phase", "abandoned")]
    refused = whole_run(run, **failed(kind="failing-base") | {"outcome": "refused"})
    assert faults(gate(refused, **scope)) == [("execute-phase", "failing-base")]
    assert gate(plan(21, None, 20, expected=[]), **scope)


def test_a_phase_runs_own_receipt_is_not_the_verifiers(gate):
    plans = [plan(n, f"03-0{n}", expects_verifier=True) for n in (1, 2)]
    found = faults(gate(*plans, whole_run(0, **failed(kind="git"))))
    assert found == [("execute-phase", "git"), ("verifier", "missing-receipt")]


@pytest.mark.parametrize(("cli", "by_hand"), [(Cli(), True), (Cli(exit_code=0), False)])
def test_a_plan_that_a_person_finished_is_attributed_to_no_model(gate, cli, by_hand):
    verdict = gate(plan(1, "03-01", plans=["03-01"], outcome={"route": None, "cli": cli}))
    assert not verdict and ("a person finished" in verdict.checks[0].faults[0].message) == by_hand
