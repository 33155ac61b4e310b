"""What a verification report names, when it lapses, and what a verifier may change."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from receipts import verify
from receipts.front_matter import status_in, with_keys
from receipts.gate.verification_report import naming, standing
from router.engine.task import Task
from router.gsd.verification import code_changes
from tests.gsd.project import DO_IT, PHASE

GSD = Path(__file__).parents[2] / ".tools/gsd/node_modules/.bin/gsd-tools"
REPORT = f"{PHASE}/03-VERIFICATION.md"
PASS = "write(target, '---\\nstatus: passed\\n---')"
ROADMAP = "- [ ] **Phase 3: Auth**\n\n### Phase 3: Auth\n**Requirements**: AUTH-01\n"


def gsd(project, *args):
    command, environ = [GSD, "query", *args], project.stage.environ
    done = subprocess.run(command, cwd=project.path, env=environ, capture_output=True, check=True)
    return json.loads(done.stdout)


def gsd_status(project):
    return gsd(project, "verification.status", PHASE)["status"]


def with_requirements(project):
    project.write(".planning/ROADMAP.md", ROADMAP)
    project.write(".planning/REQUIREMENTS.md", "- [ ] **AUTH-01**: Log in\n")


def done_by_hand(project, report="---\nstatus: passed\n---\n"):
    project.plan("03-01", files_modified=["app.py"])
    project.write("app.py", "one\ntwo\n")
    project.write(f"{PHASE}/03-01-SUMMARY.md", "Done.\n")
    project.write(REPORT, report)
    project.commit()


@pytest.mark.parametrize(
    ("status", "read"),
    [
        *((one, "passed") for one in ("Passed", "'passed' # all", "**PASSED** \u2705", "passed.")),
        ("passed with gaps", "passed with gaps"),
        ("passed-ish", "passed-ish"),
        ("passed\n  with gaps", "passed with gaps"),
        ("gaps_found\nstatus: passed", "gaps_found passed"),
        ("passed | gaps_found", "passed | gaps_found"),
        ("Gaps found (2)", "gaps_found"),
    ],
)
def test_only_passed_alone_is_a_pass(tmp_path, status, read):
    (tmp_path / "report").write_text(f"---\nstatus: {status}\nscore: 5/5\n---\n")
    assert status_in(tmp_path / "report") == read


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("# Title\r\n---\r\n  Status: X\r\n  a: b\r\n---\r\nBody", {"a": "b"}),
        ("---\nstatus:\n  - X\ngaps:\n  - status: a\n---\nBody", {"gaps": [{"status": "a"}]}),
        ("---\nstatus: X\na: `b`: c\n---\nBody", {}),
        ("---\nstatus: X\na: b\na: c\n---\nBody", {}),
    ],
)
def test_setting_a_key_gives_valid_front_matter_and_loses_no_other_line(text, kept):
    new = with_keys(text, {"status": " passed"})
    before, front, _ = new.split("---\n")
    assert (before, yaml.safe_load(front)) == ("", {"status": "passed", **kept})
    others = [line.strip() for line in text.splitlines() if "X" not in line]
    assert "X" not in new and all(line in new for line in others)


@pytest.mark.parametrize(
    ("change", "lapses"),
    [
        ({"app.py": "one\r\ntwo\r\n"}, False),
        ({"other.py": "new", ".planning/STATE.md": "new", f"{PHASE}/03-UAT.md": "new"}, False),
        ({"app.py": "one\n"}, True),
        ({"app.py": None}, True),
        ({"deleted -->.py": "back"}, True),
        ({f"{PHASE}/03-01-SUMMARY.md": None}, True),
        ({f"{PHASE}/03-02-SUMMARY.md": "Done."}, True),
    ],
)
def test_a_report_lapses_with_the_content_that_it_names(tmp_path, change, lapses):
    (tmp_path / PHASE).mkdir(parents=True)
    (tmp_path / PHASE / "03-01-SUMMARY.md").write_text("Done.")
    (tmp_path / "app.py").write_text("one\ntwo\n")
    (report := tmp_path / REPORT).write_text("---\nstatus: passed\n---\n")
    for files in (["other.py"], ["app.py", "deleted -->.py"]):
        report.write_bytes(naming(tmp_path, REPORT, "passed", files, tmp_path))
    report.write_bytes(report.read_bytes().replace(b"\n", b"\r\n") + b"A later remark.")
    for path, text in change.items():
        (tmp_path / path).write_text(text) if text else (tmp_path / path).unlink()
    assert standing(tmp_path, report).changed == (list(change) if lapses else [])


@pytest.mark.parametrize(
    ("path", "is_change"),
    [
        *((path, True) for path in ("src/app.py", "notes.txt", "build/make.py", "src/new.py")),
        *((path, True) for path in ("build/new.py", "config.json", "Makefile", "promised.txt")),
        *((path, True) for path in ("requirements.txt", "pkg/new/__init__.py", "tests/test_a.py")),
        *((path, False) for path in (".coverage", "coverage.xml", "test.db", "run.log", "out.txt")),
        *((path, False) for path in ("uv.lock", "package-lock.json", "dist/app.js", "junit.xml")),
        *((path, False) for path in (".mypy_cache/3/a.json", "web/test-results/a/trace.zip")),
    ],
)
def test_by_products_are_told_from_changes(path, is_change):
    tracked = {"src/app.py", "notes.txt", "build/make.py", "package-lock.json"}
    plans = [Task(id="03-01", agent="gsd-executor", files=("promised.txt",))]
    assert code_changes([path], tracked, plans) == [path] * is_change


def test_a_verifier_may_leave_by_products_but_not_mend_the_work(project):
    done_by_hand(project)
    for orders in (
        "write('app.py', 'mended')",
        f"write('{PHASE}/03-01-SUMMARY.md', 'Better.')",
    ):
        (project.shared / "verifier").write_text(f"{orders}; {PASS}; commit()")
        report = project.run(verify=True)
        assert (report.exit_code, report.verdict) == (1, None)
        assert report.verifier.failure.kind == "overreach"
    (project.shared / "verifier").write_text(f"write('.coverage'); write('out/a.bin'); {PASS}")
    assert project.run(verify=True).verdict == "passed" and not project.has(".coverage")
    assert project.preview().verdict == "passed"
    project.write("app.py", "edited")
    assert project.preview().verdict is None


def test_a_verdict_survives_a_squash_and_a_shallow_crlf_clone(project):
    project.plan("03-01", f"write('src/a.py'); {DO_IT}")
    base = project.commit()
    assert project.run(verify=True).verdict == "passed"
    project.git("reset", "--soft", base)
    project.write("unrelated.py", "")
    project.commit("Squash")
    clone = project.stage.root / "clone"
    flags = ("-q", "--depth=1", "-c", "core.autocrlf=true")
    project.git("clone", *flags, f"file://{project.path}", str(clone))
    assert (clone / "src/a.py").read_bytes().endswith(b"\r\n")
    assert standing(clone, clone / REPORT).lapse is None
    (clone / "src/a.py").write_text("No plan lists this file.")
    assert standing(clone, clone / REPORT).changed == ["src/a.py"]


@pytest.mark.parametrize(("verdict", "counts"), [("human_needed", True), ("gaps_found", False)])
def test_a_person_can_set_passed_only_after_human_needed(project, verdict, counts):
    project.plan("03-01")
    project.commit()
    (project.shared / "verifier").write_text(PASS.replace("passed", verdict))
    project.run(verify=True)
    project.write(REPORT, project.read(REPORT).replace(f"status: {verdict}", "status: passed"))
    assert (project.preview().verdict == "passed") == counts
    assert verify(project=project.path, phase=3).passed == counts


def test_a_report_that_names_nothing_is_verified_again(project):
    done_by_hand(project)
    preview = project.preview()
    assert preview.verifier and "does not name the content" in preview.notices[0]


@pytest.mark.real
@pytest.mark.parametrize("ignored", ["", ".planning/"])
def test_gsd_accepts_a_finished_phase_until_its_code_changes(project, ignored):
    project.write(".gitignore", ignored)
    project.git("config", "core.autocrlf", "true")  # the plan has LF here, and CRLF in a workspace
    with_requirements(project)
    do = f"write('\\u00e9 [id].py'); os.symlink('README.md', 'link'); {DO_IT}"
    project.plan("03-01", do, files_modified=["README.md"])
    project.commit()
    front = "status: Passed\ncovered_files: [.planning/REQUIREMENTS.md]\ncovered_digest: v1"
    report = f"# Report\n---\n{front}\n---\n"
    (project.shared / "verifier").write_text(f"write(target, {report!r})")
    assert project.run(verify=True).exit_code == 0
    assert "[x]" in project.read(".planning/REQUIREMENTS.md")
    assert (gsd_status(project), project.preview().verdict) == ("passed", "passed")
    project.write("\u00e9 [id].py", "edited")
    assert (gsd_status(project), project.preview().verdict) == ("stale", None)


@pytest.mark.real
def test_gsds_own_fingerprint_counts_and_outlasts_the_progress_update(project):
    with_requirements(project)
    done_by_hand(project)
    files = [f"{PHASE}/03-01-PLAN.md", f"{PHASE}/03-01-SUMMARY.md", ".planning/REQUIREMENTS.md"]
    keys = gsd(project, "verification.fingerprint", PHASE, "app.py", *files)
    project.write(REPORT, f"---\nstatus: passed\n{yaml.dump(keys)}---\n")
    project.commit()
    for text, verdict in (("edited", None), ("one\r\ntwo\r\n", "passed"), ("one\ntwo\n", "passed")):
        project.write("app.py", text)
        assert project.preview().verdict == verdict
    assert project.run(verify=True).verdict == "passed" and project.started == []
    assert "[x]" in project.read(".planning/REQUIREMENTS.md") and project.status == []
    gsd(project, "frontmatter.set", REPORT, "--field", "status", "--value", "passed")
    assert (gsd_status(project), project.preview().verdict) == ("passed", "passed")
