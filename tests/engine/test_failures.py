"""Work that must not be merged, and how a run goes on from it."""

import pytest

from router.errors import ModelbindError
from tests.gsd.project import DO_IT, PHASE, plan_of, states

ROUTING = {"enabled": True, "tier_models": {"standard": "sonnet", "heavy": "opus"}}
NOT_DONE = {
    "no-summary": ["pass", "work(); commit()", "work(); summarize(' \\n')"],
    "self-check": [
        "work(); summarize('## Self-Check: FAILED')",
        "work(); summarize('---\\nself_check: failed\\n---')",
        "work(); summarize('---\\nstatus: blocked\\n---')",
    ],
    "overreach": [f"write('{PHASE}/03-VERIFICATION.md', '---\\nstatus: passed\\n---'); {DO_IT}"],
    "undeclared-deletion": [f"os.remove('README.md'); {DO_IT}"],
    "config-changed": [f"write('modelbind.toml', 'pin = false'); {DO_IT}"],
    "gate": [f"write('broken'); {DO_IT}"],
    "cli-error": [f"{DO_IT}; sys.exit(0)"],
}


@pytest.mark.parametrize(("kind", "do"), [(k, do) for k, ways in NOT_DONE.items() for do in ways])
def test_work_that_is_not_done_stays_on_its_branch(project, kind, do):
    project.plan("03-01", do)
    project.configure(workflow={"test_command": "test ! -e broken"})
    project.write(".planning/STATE.md", "Status: Ready to execute\n")
    before = project.commit()
    report = project.run()
    (receipt,) = project.receipts
    assert (report.exit_code, receipt.outcome, receipt.failure.kind) == (1, "failed", kind)
    assert receipt.phase.merge_commit is None
    assert receipt.phase.branch in project.branches and receipt.phase.branch in receipt.failure.fix
    assert (project.head, project.status) == (before, [])


def test_a_summary_alone_fails_though_the_plans_files_exist(project):
    project.plan("03-01", "summarize('I could not do this task.')", files_modified=["README.md"])
    project.commit()
    assert plan_of(project.run()).failure.kind == "no-work"


def test_a_failure_blocks_its_dependants_and_no_others(project):
    project.plan("03-01", "pass")
    project.plan("03-02", depends_on=["03-01"])
    project.plan("03-03")
    project.commit()
    report = project.run(verify=True)
    assert states(report) == {"03-01": "failed", "03-02": "blocked", "03-03": "done"}
    assert "03-01" in plan_of(report, "03-02").failure.message
    assert report.exit_code == 1 and project.merges == ["03-03"]
    assert report.verifier.status == "blocked"


@pytest.mark.parametrize("key", ["files_modified", "files_deleted"])
def test_a_declared_deletion_is_merged(project, key):
    project.plan("03-01", f"os.remove('README.md'); {DO_IT}", **{key: ["README.md"]})
    project.commit()
    assert project.run().exit_code == 0 and not project.has("README.md")


def test_an_agent_that_halts_waits_for_a_person(project):
    project.plan("03-01", "work(); summarize('---\\nstatus: halted\\n---\\nNeed a key.')")
    project.commit()
    for _ in range(2):
        report = project.run()
        assert (report.exit_code, states(report)) == (75, {"03-01": "halted"})
    assert project.started == ["03-01"] and project.merges == []


def test_a_conflict_resolved_by_hand_is_merged_without_the_agent(project):
    for name, other in (("03-01", "03-02"), ("03-02", "03-01")):
        project.plan(name, f"signal(name); wait_for('{other}'); write('README.md'); {DO_IT}")
    project.commit()
    (loser,) = (state for state in project.run().plans if state.failure)
    assert loser.failure.kind == "conflict" and "git merge main" in loser.failure.fix
    (worktree,) = project.worktrees
    project.git("-C", str(worktree), "merge", "--no-edit", "-X", "ours", "main")

    assert project.run().exit_code == 0
    assert project.read("README.md") == f"{loser.id}\n"
    assert len(project.started) == 2 and project.is_tidy()


def test_work_that_still_fails_goes_back_to_the_agent_with_the_reason(project):
    project.plan("03-01", f"write('broken') if once() else os.remove('broken'); {DO_IT}")
    project.configure(workflow={"test_command": "! ls broken"})
    project.commit()
    assert project.run().exit_code == 1
    assert project.run().exit_code == 0
    assert "`! ls broken` exited with 1" in project.events("start")[1]["prompt"]
    assert [(r.outcome, r.phase.gate) for r in project.receipts] == [
        ("failed", "failed"),
        ("succeeded", "passed"),
    ]


def test_the_gate_judges_the_merge_and_not_the_branch(project):
    project.plan("03-01", f"wait_for('2'); {DO_IT}")
    project.plan("03-02", f"signal('2'); {DO_IT}")
    project.configure(workflow={"test_command": "! ls 03-01.txt 03-02.txt"})
    project.commit()
    assert sorted(states(project.run()).values()) == ["done", "failed"]


def test_with_a_failing_base_allowed_the_gate_binds_once_a_plan_mends_it(project):
    project.plan("03-01")
    project.plan("03-02", f"write('ok'); {DO_IT}", depends_on=["01"])
    project.plan("03-03", f"write('ok', ''); {DO_IT}", depends_on=["02"])
    project.configure(workflow={"test_command": "test -s ok"})
    project.commit()
    report = project.run(allow_failing_base=True)
    assert [state.gate for state in report.plans] == ["untested", "passed", "failed"]
    assert "fails on the base" in report.notices[0]


def test_a_plan_may_bring_the_first_tests_but_not_drop_them(project):
    project.plan("03-01", f"write('Makefile', 'test:\\n\\ttrue\\n'); {DO_IT}")
    project.plan("03-02", f"write('Makefile', 'all:\\n'); {DO_IT}", depends_on=["01"])
    project.commit()
    assert [state.gate for state in project.run().plans] == ["passed", "failed"]


@pytest.mark.slow
def test_a_gate_that_hangs_is_ended(project):
    project.plan("03-01")
    hang = "test ! -e 03-01.txt || sleep 600"
    project.configure(workflow={"test_command": hang, "test_gate_timeout": 2})
    project.commit()
    assert "timed out" in plan_of(project.run()).failure.message


def test_a_wrong_models_work_is_never_merged_not_even_by_the_next_run(project):
    wrong = "write('wrong.txt'); summarize(); commit(); turn('claude-haiku-4-5'); time.sleep(60)"
    project.plan("03-01", f"if once(): {wrong}\n{DO_IT}")
    before = project.commit()
    assert project.run().exit_code == 76 and project.head == before
    assert project.run().exit_code == 0
    assert project.has("03-01.txt") and not project.has("wrong.txt")
    (kept,) = set(project.branches) - {"main"}
    assert project.git("show", f"{kept}:wrong.txt") == "03-01"


def test_wire_proof_that_sees_no_traffic_merges_nothing(project):
    project.plan("03-01")
    before = project.commit()
    assert project.run(proof="wire").exit_code == 76 and project.head == before


def test_failed_work_escalates_with_a_receipt_for_each_attempt(project):
    project.plan("03-01", "work(); model == 'opus' and summarize()")
    project.configure(dynamic_routing=ROUTING)
    project.commit()
    assert project.run().exit_code == 0
    assert [(r.route.cli_model, r.binding.attempt, r.outcome) for r in project.receipts] == [
        ("sonnet", 0, "failed"),
        ("opus", 1, "succeeded"),
    ]


def test_provider_escalation_is_a_visible_new_attempt(project):
    project.plan("03-01", f"model == 'sonnet' and rate_limit(3600); {DO_IT}")
    project.configure(dynamic_routing=ROUTING | {"provider_escalation": ["claude-haiku-4-5"]})
    project.commit()
    report = project.run()
    assert [(r.route.cli_model, r.outcome) for r in project.receipts] == [
        ("sonnet", "failed"),
        ("claude-haiku-4-5", "succeeded"),
    ]
    assert any("claude-haiku-4-5" in note for note in plan_of(report).notes)


def test_a_fallback_on_a_closed_lane_is_tried_again_after_its_own_rate_limit(project):
    project.plan("03-01", f"(model == 'sonnet' or once()) and rate_limit(3600); {DO_IT}")
    project.configure(dynamic_routing=ROUTING | {"provider_escalation": ["claude-haiku-4-5"]})
    project.commit()
    assert project.run().exit_code == 0
    assert [receipt.outcome for receipt in project.receipts] == ["failed", "failed", "succeeded"]


def test_every_escalation_is_preflighted(project):
    project.plan("03-01")
    project.configure(dynamic_routing=ROUTING | {"provider_escalation": ["gpt-5.5"]})
    project.commit()
    with pytest.raises(ModelbindError, match="codex"):
        project.run()
    assert project.started == []


def test_a_long_rate_limit_pauses_its_lane_and_not_the_others(project):
    lane = (
        f'[lanes.other]\nadapter = "claude"\nprefixes = ["other/"]\nprogram = "{project.program}"'
    )
    project.user_config(lane)
    project.plan("03-01", "rate_limit(3600)")
    project.plan("03-02")
    project.plan("03-03", model="other/claude-opus-4-7")
    project.commit()
    report = project.run(jobs=1)
    assert states(report) == {"03-01": "paused", "03-02": "paused", "03-03": "done"}
    assert report.exit_code == 75 and project.started == ["03-01", "03-03"]


def test_a_short_rate_limit_is_waited_out_on_the_same_model(project):
    project.plan("03-01", f"once() and rate_limit(1); {DO_IT}")
    project.commit()
    assert project.run().exit_code == 0
    assert [entry["model"] for entry in project.events("start")] == ["sonnet", "sonnet"]


CROSS = {"cross_ai_execution": True, "cross_ai_command": "grep -c '<do>' | tee cross.txt"}


@pytest.mark.parametrize(
    ("profile", "asks", "flag", "crosses"),
    [
        ("balanced", True, None, False),
        ("balanced", False, True, True),
        ("inherit", True, None, True),
        ("inherit", False, None, False),
        ("inherit", True, False, False),
    ],
)
@pytest.mark.slow
def test_cross_ai_runs_only_when_asked_for(project, profile, asks, flag, crosses):
    project.plan("03-01", cross_ai=asks)
    project.configure(model_profile=profile, workflow=CROSS)
    project.commit()
    assert project.run(cross_ai=flag).exit_code == 0
    (receipt,) = project.receipts
    assert project.has("cross.txt") == crosses == (receipt.binding is None) == (not receipt.route)


def test_cross_ai_does_not_rescue_a_refused_binding(project):
    project.plan("03-01", cross_ai=True)
    project.configure(model_overrides={"gsd-executor": "gemini-3-pro"}, workflow=CROSS)
    project.commit()
    with pytest.raises(ModelbindError, match="gemini"):
        project.run(cross_ai=True)
    assert [(r.outcome, r.route) for r in project.receipts] == [("refused", None)]


def test_a_wrong_models_work_stays_out_though_its_receipt_is_gone(project):
    wrong = "write('wrong.txt'); turn('claude-haiku-4-5'); time.sleep(60)"
    project.plan("03-01", f"if once(): {wrong}\n{DO_IT}")
    project.commit()
    assert project.run().exit_code == 76
    project.git("clean", "-qfdx")
    assert project.run().exit_code == 0
    assert project.has("03-01.txt") and not project.has("wrong.txt")


def test_work_of_a_model_that_is_now_forbidden_is_set_aside_with_the_users_edits(project):
    project.plan("03-01", "write(f'{model}.txt'); model == 'opus' and summarize()")
    project.commit()
    assert project.run().exit_code == 1
    project.write(project.worktrees[0] / "mine.txt", "mine")
    project.configure(model_overrides={"executor": "opus"}, policy={"allowed_models": ["opus"]})
    assert project.run().exit_code == 0
    assert project.has("opus.txt") and not project.has("sonnet.txt")
    (kept,) = set(project.branches) - {"main"}
    assert project.git("show", f"{kept}:mine.txt") == "mine"


def test_work_that_is_judged_again_keeps_its_model_and_expects_the_rest(project, modelbind):
    project.plan("03-01", "work()")
    project.plan("03-02", autonomous=False)
    project.commit()
    assert project.run(plans=("03-01",)).exit_code == 1
    project.write(project.worktrees[0] / PHASE / "03-01-SUMMARY.md", "Finished by hand.")
    project.configure(model_overrides={"executor": "opus"})
    done = modelbind("execute-phase", "3", "--json")
    assert (done.returncode, done.json["plans"][0]["model"]) == (75, "sonnet")
    assert modelbind("receipts", "verify").returncode == 76
