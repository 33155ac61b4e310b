"""The journal, and the unfinished runs that the first release left behind."""

import hashlib
import json
import os
from pathlib import Path

import pytest

from receipts import verify
from router.engine.journal import Journal, RunEntry, Taint, WorkspaceEntry
from router.errors import Exit, ModelbindError
from router.system.git import git
from tests.gsd.project import PHASE, plan_of

# Each holds a repository as modelbind 0.1.0 left it when it was killed in the middle of a phase:
# its history, its other files and its worktrees. Never regenerate them.
FROZEN = Path(__file__).with_name("schema-1")


def restore(project, name):
    stage, text = project.stage, (FROZEN / f"{name}.json").read_text()
    digest = hashlib.sha256(str(project.path).encode()).hexdigest()[:8]
    left = json.loads(text.replace("$STAGE", str(stage.root)).replace("$DIGEST", digest))
    git(project.path, "fast-import", "--force", environ=stage.environ, stdin=left["history"])
    (project.path / ".planning/config.json").unlink()
    project.git("reset", "--quiet", "--hard")
    for path, content in left["files"].items():
        project.write(path, content)
    worktrees = Path(stage.environ["XDG_STATE_HOME"], f"modelbind/worktrees/project-{digest}")
    for plan, files in left["worktrees"].items():
        folder = worktrees / "03-auth" / plan
        project.git("worktree", "add", "--quiet", str(folder), f"modelbind/03-auth/{plan}")
        for path, content in files.items():
            project.write(folder / path, content)
    (project.shared / "resumed").touch()
    return left


@pytest.mark.parametrize("receipts", ["kept", "deleted"])
def test_a_phase_that_the_first_release_left_in_worktrees_resumes(project, receipts):
    """01 was merged, 02 broke the tests, 03 ran on a wrong model, and 04 was still running."""
    restore(project, "worktrees")
    if receipts == "deleted":
        project.git("clean", "--quiet", "-xdff", ".modelbind")

    report = project.run(jobs=1, verify=True)

    assert report.exit_code == Exit.DONE
    assert report.run_id == "20270104T114116199802-b4e1e7b2"
    assert sorted(project.merges) == ["03-01", "03-02", "03-03", "03-04", "verification"]
    assert sorted(project.started) == ["03-02", "03-03", "03-04", "verification"]
    assert project.has("half.txt")
    assert not project.has("broken")
    assert not project.has("tainted.txt")
    assert project.branches == ["main", "modelbind/rejected-03-03-c8864df2"]
    assert project.worktrees == [] and len(project.git("worktree", "list").splitlines()) == 1
    if receipts == "kept":
        assert verify(project=project.path, phase=3).exit_code == Exit.DONE


def test_a_linked_worktree_keeps_its_index_and_submodule_when_it_becomes_a_clone(project):
    restore(project, "worktrees")
    folder, library = str(project.worktrees[-1]), str(project.stage.root / "library")
    project.git("clone", "-q", ".", library)
    local = ("-C", folder, "-c", "protocol.file.allow=always")
    project.git(*local, "submodule", "-q", "add", library, "lib")
    project.write(f"{folder}/lib/README.md", "edited")
    before = project.git("-C", folder, "status", "--porcelain=2", "--branch")

    project.run(plans=("03-02",))

    assert Path(folder, ".git").is_dir() and not project.has(".git/worktrees/03-04")
    assert project.git("-C", folder, "status", "--porcelain=2", "--branch") == before
    assert project.git("-C", f"{folder}/lib", "status", "--porcelain") == " M README.md"


def test_a_phase_that_the_first_release_left_in_the_users_checkout_resumes(project):
    """01 was delivered, and 02 was running while the user's staged file was unstaged."""
    left = restore(project, "in-place")
    project.git("add", "mine.txt")
    project.git("write-tree")  # the index that the journal names
    project.git("reset", "--quiet")
    project.git("switch", "--quiet", left["branch"])

    report = project.run(verify=True)

    assert report.exit_code == Exit.DONE
    assert project.started == ["03-02", "verification"]
    assert plan_of(report, "03-02").result == "untested"
    assert project.git("ls-files", "half.txt") == "half.txt"
    assert project.has(f"{PHASE}/03-02-SUMMARY.md")
    assert project.status == ["A  mine.txt"]
    assert project.is_tidy()
    assert verify(project=project.path, phase=3).exit_code == Exit.DONE


@pytest.mark.parametrize("task", ["03-01", "03 01/é", "a" * 300])
def test_an_entry_comes_back_as_it_was_written(tmp_path, task):
    journal, not_utf8 = Journal(tmp_path), os.fsdecode(b"caf\xe9")
    entry = WorkspaceEntry(foreign=[not_utf8], documents={not_utf8: "0"}, made_by_setup=[])
    journal.write(entry, task)
    assert journal.read(WorkspaceEntry, task) == entry
    assert journal.read_all(WorkspaceEntry) == [entry]
    assert journal.read(Taint, task) is None
    journal.drop(WorkspaceEntry, task)
    assert journal.read(WorkspaceEntry, task) is None


@pytest.mark.parametrize("damage", ["", "[]", '{"run_id": "a"}', "newer"])
@pytest.mark.slow
def test_an_entry_that_cannot_be_read_stops_the_run_and_loses_nothing(project, damage):
    project.plan("03-01", "work(); once() or summarize()")
    project.commit()
    project.run()
    file = project.path / f".git/modelbind/03-auth/{RunEntry.NAME}.json"
    whole = file.read_text()
    file.write_text(json.dumps(json.loads(whole) | {"version": 2}) if damage == "newer" else damage)

    with pytest.raises(ModelbindError, match=r"run\.json: .* damaged, or newer") as refusal:
        project.run()

    assert refusal.value.exit_code == Exit.BAD_DATA
    file.write_text(whole)
    assert project.run().exit_code == Exit.DONE
    assert project.has("03-01.txt")
