import pytest

from receipts import Store
from receipts.gate.checkout_checks import plan_hash
from receipts.storage import job_log
from receipts.storage.store import short_id
from tests.receipts.samples import DIRECTORY, failed, in_phase, receipt


@pytest.fixture
def store(stage):
    return Store(stage.project)


def test_list_filters_and_names_a_damaged_file(modelbind, store):
    store.save(receipt(0))
    store.save(stalled := receipt(1, outcome="running"))
    store.save(receipt(2)).write_text("{")
    done = modelbind("receipts", "list", "--state", "Stalled", "--lane", "codex", "--json")
    assert [(r["id"], r["state"]) for r in done.json["receipts"]] == [(stalled.id, "stalled")]
    assert done.returncode == 0
    assert f"{receipt(2).id}.json: not a readable receipt" in done.stderr


def test_readers_never_write(modelbind, stage):
    commands = ("list", "show", "verify", "report", "metrics")
    codes = [modelbind("receipts", command, "--json").returncode for command in commands]
    assert codes == [0, 65, 76, 0, 0]
    assert not (stage.project / ".modelbind").exists()


def test_show_takes_a_short_id_and_distrusts_stored_flags(modelbind, store):
    store.save(forged := receipt(0).model_copy(update={"runtime_enforced": True}))
    store.save(receipt(1))
    shown = modelbind("receipts", "show", short_id(forged.id), "--json").json
    assert (shown["id"], shown["runtime_enforced"]) == (forged.id, "unknown")


def test_verify_reads_framed_lines_alone_from_standard_input(modelbind):
    log = f"2026-03-14T09:00:00Z {job_log.frame(receipt(**failed()))}\n"
    done = modelbind("receipts", "verify", "-", "-", stdin=log)
    assert done.returncode == 76
    assert "the agent changed nothing" in done.stdout
    assert modelbind("receipts", "verify", "-", stdin=receipt().model_dump_json()).returncode == 76


def test_verify_takes_policy_from_the_config_it_is_given(modelbind, stage, store):
    store.save(receipt())
    stage.write("modelbind.toml", '[policy]\nallowed_models = ["gpt-*"]\n')
    base = stage.write(stage.root / "base.toml", '[agents.executor]\nallowed_lanes = ["claude"]\n')
    assert modelbind("receipts", "verify").returncode == 0
    done = modelbind("--config", base, "receipts", "verify")
    assert done.returncode == 76
    assert "may not use the codex lane" in done.stdout


def test_a_plan_added_since_the_run_fails_the_phase(modelbind, stage, store):
    stage.write(f"{DIRECTORY}/03-01-PLAN.md", "One.")
    stage.write(f"{DIRECTORY}/03-02-PLAN.md", "Two.")
    stage.write(f"{DIRECTORY}/03-03-PLAN.md", "---\nstatus: superseded\n---\n")
    store.save(receipt(phase=in_phase("03-01", plans=["03-01"], plan_sha256=plan_hash(b"One."))))
    checks = modelbind("receipts", "verify", "--phase", "3", "--json").json["checks"]
    assert [(c["name"], c["passed"]) for c in checks] == [("03-01", True), ("03-02", False)]


def test_a_broken_config_is_part_of_the_report(modelbind, stage, store):
    store.save(receipt())
    stage.write("modelbind.toml", "\n[polcy]\nmax_cost_usd = 1\n")
    summary = stage.root / "summary.md"
    environ = {"GITHUB_STEP_SUMMARY": str(summary)}
    done = modelbind("receipts", "report", "--format", "github", env=environ)
    assert done.stdout.startswith("::error file=modelbind.toml,line=2,")
    assert "1 of 2 passed" in summary.read_text()


def test_prune_takes_an_age(modelbind, store):
    store.save(receipt())
    assert modelbind("receipts", "prune", "--older-than", "30").returncode == 2
    assert modelbind("receipts", "prune", "--older-than", "1d", "--json").json["pruned"]
    assert list(store) == []


@pytest.mark.slow
def test_the_log_of_a_killed_job_does_not_pass_on_its_earlier_run(modelbind, stand_in):
    stand_in("turn(); finish()")
    log = modelbind("run", "executor", "One.", env={"CI": "true"}).stderr
    assert modelbind("receipts", "verify", "-", stdin=log).returncode == 0
    stand_in("import os; os.kill(os.getppid(), 9)")
    log += modelbind("run", "executor", "Two.", env={"CI": "true"}).stderr
    assert modelbind("receipts", "verify", "-", stdin=log).returncode == 76


def test_a_log_that_is_judged_with_no_policy_says_so(stage, modelbind, store):
    store.save(receipt())
    assert "no policy was applied" in modelbind("receipts", "verify", ".").stdout
    stage.write("modelbind.toml", '[policy]\nallowed_lanes = ["codex"]')
    assert "no policy" not in modelbind("receipts", "verify", ".").stdout
