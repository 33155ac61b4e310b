"""A phase that goes well, and the order in which its plans start."""

import re

import pytest

from receipts.gate.checkout_checks import plan_hash
from router.errors import ModelbindError
from tests.gsd.project import DO_IT, PHASE, plan_of, states


def test_a_phase_is_merged_verified_and_recorded(project, modelbind):
    project.plan("03-01")
    project.plan("03-02", f"assert Path('03-01.txt').exists(); {DO_IT}", depends_on=["03-01"])
    project.configure(workflow={"test_command": "test -f README.md"})
    project.commit()

    done = modelbind("execute-phase", "3", "--json")

    assert done.returncode == 0, done.stderr
    assert project.merges == ["03-01", "03-02", "verification"]
    assert project.is_tidy() and project.status == []
    first, second = done.json["plans"]
    assert (second["status"], second["waits_for"]) == ("done", ["03-01"])
    assert first["receipt"]["outcome"] == "succeeded"
    record = first["receipt"]["phase"]
    assert (record["expected"], record["gate"]) == (["03-01", "03-02"], "passed")
    assert record["plan_sha256"] == plan_hash((project.path / record["plan_file"]).read_bytes())
    assert project.git("show", f"{record['merge_commit']}:03-01.txt") == "03-01"
    assert done.json["verifier"]["receipt"]["phase"]["verdict"] == done.json["verdict"] == "passed"
    assert done.json["usage"]["input_tokens"] == 300
    assert modelbind("receipts", "verify", "--phase", "3").returncode == 0

    assert project.run(verify=True).exit_code == 0
    assert project.started == ["03-01", "03-02", "verification"]


def test_a_plan_starts_without_waiting_for_the_rest_of_the_wave(project):
    project.plan("03-01", wave=1)
    project.plan("03-02", f"wait_for('third'); {DO_IT}", wave=1)
    project.plan("03-03", f"signal('third'); {DO_IT}", wave=2, depends_on=["03-01"])
    project.commit()
    assert project.run().exit_code == 0


def test_barrier_finishes_each_wave_first(project):
    project.plan("03-01", wave=1)
    project.plan("03-02", f"time.sleep(0.3); {DO_IT}", wave=1)
    project.plan("03-03", f"assert Path('03-02.txt').exists(); {DO_IT}", wave=2, depends_on=["01"])
    project.commit()
    assert project.run(barrier=True).exit_code == 0


def test_the_critical_path_goes_first_and_jobs_is_a_limit(project):
    project.plan("03-01")
    project.plan("03-02")
    project.plan("03-03", depends_on=["03-02"])
    project.commit()
    project.run(jobs=1)
    assert project.started[0] == "03-02"
    assert [entry["event"] for entry in project.events()] == ["start", "end"] * 3


def test_eight_plans_get_their_worktrees_at_once(project):
    for n in range(8):
        project.plan(f"03-0{n}", f"signal('{n}'); [wait_for(str(n)) for n in range(8)]; {DO_IT}")
    project.commit()
    assert project.run(jobs=8).exit_code == 0
    assert len({entry["cwd"] for entry in project.events()}) == 8
    assert len(project.merges) == 8 and project.is_tidy()


def test_a_plan_for_a_person_is_left_until_auto(project):
    project.plan("03-01", autonomous=False)
    project.plan("03-02", depends_on=["03-01"])
    project.plan("03-03")
    project.commit()
    report = project.run(verify=True)
    assert states(report) == {"03-01": "needs-person", "03-02": "blocked", "03-03": "done"}
    assert report.exit_code == 75 and "--auto" in plan_of(report).failure.fix
    assert project.run(auto=True).exit_code == 0
    assert "take a decision's first option" in project.events("start")[1]["prompt"]


def test_a_run_that_starts_nothing_does_not_pass_as_the_one_before(project, modelbind):
    project.plan("03-01")
    project.commit()
    project.run()
    project.plan("03-02", autonomous=False)
    assert project.run().exit_code == 75
    assert modelbind("receipts", "verify").returncode == 76


def test_superseded_plans_are_skipped_and_a_halted_summary_blocks(project):
    project.plan("03-01", status="superseded")
    project.plan("03-02", depends_on=["03-01"])
    project.plan("03-03")
    project.write(f"{PHASE}/03-03-SUMMARY.md", "---\nstatus: halted\n---\n")
    project.plan("03-04", depends_on=["03-03"])
    project.commit()
    report = project.run()
    assert states(report) == {
        "03-01": "superseded",
        "03-02": "done",
        "03-03": "halted",
        "03-04": "blocked",
    }
    assert report.exit_code == 75 and project.started == ["03-02"]


@pytest.mark.slow
def test_single_plans_on_separate_clones_merge_without_conflict(project, modelbind):
    project.write(".planning/ROADMAP.md", "### Phase 3: Auth\n- [ ] 03-01\n- [ ] 03-02\n")
    project.plan("03-01")
    project.plan("03-02")
    project.commit()
    (project.stage.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    project.plan("03-01", "work(); summarize()")
    project.plan("03-02", "work(); summarize()")
    project.git("config", "user.name", "A"), project.git("config", "user.email", "a@b.invalid")
    project.commit()
    for name in ("03-01", "03-02"):
        clone = project.stage.root / name
        project.git("clone", "-q", "--depth=1", f"file://{project.path}", str(clone))
        project.git("-C", str(clone), "switch", "-q", "--detach")
        done = modelbind("-C", clone, "execute-phase", "3", "--plan", name)
        assert done.returncode == 0, done.stderr
        project.git("fetch", "-q", str(clone), f"HEAD:ci/{name}")
    for name in ("03-01", "03-02"):
        project.git("merge", "--no-edit", f"ci/{name}")
    assert project.run(verify=True).verdict == "passed"
    assert project.read(".planning/ROADMAP.md").count("[x]") == 2


@pytest.mark.parametrize(("verdict", "code"), [("gaps_found", 1), ("human_needed", 75)])
def test_the_verdict_decides_the_exit_code(project, verdict, code):
    project.plan("03-01")
    project.write(".planning/ROADMAP.md", "- [ ] **Phase 3: Auth**\n")
    project.commit()
    orders = f"write(target, '---\\nstatus: {verdict}\\n---'); write('stray.txt'); commit()"
    (project.shared / "verifier").write_text(orders)
    report = project.run(verify=True)
    assert (report.verdict, report.exit_code) == (verdict, code)
    assert project.has(f"{PHASE}/03-VERIFICATION.md") and not project.has("stray.txt")
    assert "[ ]" in project.read(".planning/ROADMAP.md")


def test_an_old_report_is_not_taken_for_the_verifiers(project):
    project.plan("03-01")
    project.write(f"{PHASE}/03-VERIFICATION.md", "---\nstatus: passed\n---\n")
    project.commit()
    (project.shared / "verifier").write_text("pass")
    report = project.run(verify=True)
    assert (report.verdict, report.verifier.failure.kind) == (None, "no-verdict")
    assert project.run(verify=True).exit_code == 1
    (project.shared / "verifier").unlink()
    assert project.run(verify=True).verdict == "passed" and project.is_tidy()


def test_the_verifiers_binding_is_checked_before_anything_starts(project):
    project.plan("03-01")
    project.configure(model_overrides={"gsd-verifier": "gemini-3-pro"})
    project.commit()
    with pytest.raises(ModelbindError) as refusal:
        project.run(verify=True)
    assert refusal.value.exit_code == 78
    assert project.started == [] and project.is_tidy()
    assert [(r.outcome, r.phase.expected) for r in project.receipts] == [("refused", ["03-01"])]


def test_a_plans_own_model_and_the_users_template_reach_the_agent(project):
    project.plan("03-01", model="claude-opus-4-7")
    project.write("modelbind.toml", 'executor_prompt = "prompt.md"')
    project.write("prompt.md", "{{plan}}\nWrite {{ summary }} for $USER.\n{{agent}}")
    project.write(".claude/agents/gsd-executor.md", "---\nmodel: haiku\n---\nYou are careful.")
    project.commit()
    assert project.run().exit_code == 0
    (start,) = project.events("start")
    assert start["model"] == "claude-opus-4-7"
    assert str(project.receipts[0].binding.where) == f"{PHASE}/03-01-PLAN.md:2 model"
    assert start["prompt"].startswith(
        f"{PHASE}/03-01-PLAN.md\nWrite {PHASE}/03-01-SUMMARY.md for $"
    )
    assert "You are careful." in start["prompt"] and "haiku" not in start["prompt"]


def test_ci_logs_hold_each_judged_receipt(project, modelbind):
    project.plan("03-01")
    project.commit()
    done = modelbind("execute-phase", "3", env={"CI": "true"})
    assert "untested" in done.stdout and "verdict passed" in done.stdout
    log = project.stage.root / "job.log"
    log.write_text(done.stderr)
    assert done.stderr.count('" 1/') == 4  # as each starts, and as it ends
    assert modelbind("receipts", "verify", log).returncode == 0


def test_on_github_each_attempt_is_one_whole_group(project, modelbind):
    project.plan("03-01")
    project.plan("03-02-100%", "pass")
    project.commit()
    log = modelbind("execute-phase", "3", env={"GITHUB_ACTIONS": "true"}).stderr
    groups = dict(re.findall(r"(?ms)^::group::(.*?)$(.*?)^::endgroup::$", log))
    assert groups.keys() == {"03-01: succeeded, sonnet", "03-02-100%25: failed, sonnet"}
    assert all(text.count('" 1/') == 1 and "::group" not in text for text in groups.values())


@pytest.mark.parametrize("ignored", ["", ".planning/"])
@pytest.mark.slow
def test_a_verdict_does_not_cover_a_plan_that_was_merged_after_it(project, modelbind, ignored):
    project.write(".gitignore", ignored)
    project.plan("03-01")
    project.commit()
    assert project.run(verify=True).verdict == "passed"
    project.plan("03-02")
    project.commit()
    assert project.run().exit_code == 0
    assert project.run().verdict is None
    gate = modelbind("receipts", "verify", "--phase", "3")
    assert gate.returncode == 76 and "the verifier ran before 03-02" in gate.stdout
    for _ in range(2):
        assert project.run(verify=True).verdict == "passed"
    assert project.started == ["03-01", "verification", "03-02", "verification"]
    assert modelbind("receipts", "verify", "--phase", "3").returncode == 0


def test_a_plan_waits_for_another_phases_unfinished_plan(project):
    project.plan("02-01", phase=".planning/phases/02-base")
    project.plan("03-01", depends_on=["02-01"])
    project.plan("03-02", depends_on=["03-01"])
    project.plan("03-03")
    project.commit()
    report = project.run(verify=True)
    assert states(report) == {"03-01": "blocked", "03-02": "blocked", "03-03": "done"}
    assert (report.exit_code, project.started) == (75, ["03-03"])
    assert "waits for 02-01" in plan_of(report).failure.message


@pytest.mark.slow
def test_the_log_of_a_killed_phase_does_not_pass_on_an_earlier_run(project, modelbind):
    project.plan("03-01")
    project.plan("03-02", "os.kill(os.getppid(), 9)")
    project.commit()
    log = ""
    for plan, code in (("03-01", 0), ("03-02", 76)):
        log += modelbind("execute-phase", "3", "--plan", plan, env={"CI": "true"}).stderr
        assert modelbind("receipts", "verify", "-", stdin=log).returncode == code


def test_the_log_of_a_resumed_phase_passes_without_the_first_jobs(project, modelbind):
    project.plan("03-01")
    project.plan("03-02", "work()")
    project.commit()
    assert project.run().exit_code == 1
    (worktree,) = project.worktrees
    project.write(worktree / PHASE / "03-02-SUMMARY.md", "Finished by hand.")
    log = modelbind("execute-phase", "3", "--no-verify", env={"CI": "true"}).stderr
    assert modelbind("receipts", "verify", "-", stdin=log).returncode == 0
    assert len(project.started) == 2
