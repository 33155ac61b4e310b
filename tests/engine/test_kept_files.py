"""Rule 6: before a workspace goes, each file is merged, kept and named, or reproducible."""

from pathlib import Path

from router.engine.workspace import leftovers
from tests.gsd.project import DO_IT, plan_of


def kept(state):
    (note,) = (note for note in state.notes if note.startswith("left outside its commits: "))
    names, _, folder = note.removeprefix("left outside its commits: ").partition("; kept in ")
    return names.split(", "), Path(folder)


def test_all_that_is_not_merged_is_kept_but_for_what_set_up_and_the_build_made(project, modelbind):
    project.write(".gitignore", "data/\ndist/\n.notes/\nout/\n*.log\nnode_modules/\n.env\n.cache/")
    setup = "mkdir data node_modules; echo 1 | tee data/seed.csv node_modules/a node_modules/b made"
    build = "mkdir -p dist .cache; echo built | tee dist/app.js dist/edited.js .cache/CACHEDIR.TAG"
    project.write(
        "modelbind.toml", f"worktree.setup = '{setup}'\nworkflow.build_command = '{build}'"
    )
    own = [".env", ".notes/design.md", "CLAUDE.md", "a.log", "data/old.csv", "dist/edited.js"]
    own += ["made", "node_modules/b", "out/report.md"]
    do = (
        f"sh({build!r}); [write(path) for path in {own}]; os.utime('data/old.csv', (0, 0))",
        "open('data/big.bin', 'w').truncate(40 << 20); os.symlink('nowhere', 'data/link')",
        "write('.cache/x'); write('__pycache__/a.pyc')",
        "write('src/venv/create.py'); summarize(); sh('git add CLAUDE.md; git commit -qm Rules')",
    )
    project.plan("03-01", "; ".join(do), files_modified=["src/venv/create.py", "a.log"])
    project.commit()
    project.write("CLAUDE.md", "mine")
    project.write(".env", "mine")

    state = plan_of(project.run())

    names, folder = kept(state)
    assert names == sorted([*own, "data/big.bin", "data/link"]) and project.is_tidy()
    assert {(folder / name).read_text() for name in own} == {"03-01\n"}
    assert (folder / "data/big.bin").stat().st_size == 40 << 20
    assert project.git("ls-files", "src") == "src/venv/create.py"
    assert project.read("CLAUDE.md") == project.read(".env") == "mine"
    assert state.unkept == ("a.log was written, but is ignored or withheld",)
    assert str(folder) in " ".join(project.receipts[0].notes)

    for flags in (("0s",), ("1d", "--kept-files"), ("0s", "--kept-files", "--dry-run")):
        assert modelbind("receipts", "prune", "--older-than", *flags).returncode == 0
        assert folder.exists()
    assert (
        str(folder) in modelbind("receipts", "prune", "--older-than", "0s", "--kept-files").stdout
    )
    assert not folder.exists()


def test_ignored_files_outlast_the_plans_checks_a_wrong_model_and_a_deleted_branch(project):
    project.write(".gitignore", "*.db")
    wrong = "once() and (turn('claude-haiku-4-5'), time.sleep(60))"
    plan = project.plan("03-01", f"write(f'{{os.getpid()}}.db'); {wrong}; once('b') or summarize()")
    plan.write_text(plan.read_text() + "<automated>touch check.db</automated>")
    project.commit()
    assert project.run().exit_code == 76
    second = plan_of(project.run())
    project.git("branch", "-D", "modelbind/03-auth/03-01")
    third = plan_of(project.run())
    notes = " ".join((*second.notes, *third.notes))
    assert third.status == "done" and "check.db" not in notes
    assert [f"{start['pid']}.db; kept in" in notes for start in project.events("start")] == [
        True
    ] * 3


def test_a_change_that_git_was_told_not_to_see_is_kept(project):
    hide = "sh('git update-index --assume-unchanged README.md'); write('README.md')"
    project.plan("03-01", f"{hide}; {DO_IT}")
    project.commit()
    assert kept(plan_of(project.run()))[0] == ["README.md"]


def test_a_full_folder_does_not_hide_a_single_file_in_the_note(tmp_path):
    paths = [*(f"web/.next/{number}" for number in range(30)), "out/report.md"]
    for file in (tmp_path / "clone" / path for path in paths):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    (note,) = leftovers.move(tmp_path / "clone", paths, tmp_path / "kept")
    assert note.startswith(
        "left outside its commits: out/report.md, web/.next/ (30 files); kept in "
    )


def test_a_folder_that_is_renamed_after_the_checks_ran_is_kept(project):
    project.write(".gitignore", "out/")
    do = "write('out/draft/a.csv') if once() else (os.rename('out/draft', 'out/final'), work())"
    plan = project.plan("03-01", f"{do}; summarize()")
    plan.write_text(plan.read_text() + "<automated>ls 03-01.txt</automated>")
    project.commit()
    assert project.run().exit_code == 1
    assert kept(plan_of(project.run()))[0] == ["out/final/a.csv"]


def test_a_listed_file_that_set_up_made_is_merged_only_if_the_agent_wrote_it(project):
    project.write("modelbind.toml", "worktree.setup = 'mkdir -p gen; touch gen/a gen/b'")
    project.plan("03-01", "write('gen/a'); summarize(); commit()", files_modified=["gen"])
    project.commit()
    assert project.run().exit_code == 0 and project.git("ls-files", "gen") == "gen/a"


def test_in_place_the_users_planning_edits_and_env_outlive_a_careless_agent(project):
    project.write(".gitignore", ".env")
    project.write(".planning/PROJECT.md", "old")
    project.plan("03-01", f"sh('git restore .'); write('.env'); {DO_IT}")
    project.configure(workflow={"use_worktrees": False})
    project.commit()
    mine = (".env", ".planning/PROJECT.md")
    for path in mine:
        project.write(path, "mine")
    (note,) = plan_of(project.run()).notes
    assert {Path(note.rpartition(" ")[2], path).read_text() for path in mine} == {"mine"}


def test_a_failed_verifiers_report_is_kept(project):
    project.plan("03-01")
    project.commit()
    status = "'maybe' if once() else 'passed'"
    project.write(
        project.shared / "verifier", f"write(target, '---\\nstatus: %s\\n---' % ({status}))"
    )
    assert project.run(verify=True).exit_code == 1
    (note,) = project.run(verify=True).verifier.notes
    assert "status: maybe" in project.git("show", note.rpartition(" ")[2])
