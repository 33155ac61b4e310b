"""What a test command's output says. The samples are shortened from runs of the real runners."""

import pytest

from router.engine.workspace.runner_output import likely_cause, ran_no_tests
from router.system.git import Tree
from router.system.shell import TAIL_LINES, ShellResult

NO_CARGO = "running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored"
NO_GO = "?   \ta\t[no test files]"


@pytest.mark.parametrize(
    ("code", "tail"),
    [
        (5, "no tests ran in 0.00s"),
        (5, "a warning\n" * (TAIL_LINES - 1) + "1 warning in 0.00s"),
        (2, "==== no tests ran in 0.01s ====\nmake: *** [Makefile:2: test] Error 5"),
        (0, "Ran 0 tests in 0.000s\n\nOK"),
        (5, "Ran 0 tests in 0.000s\n\nNO TESTS RAN"),
        (1, "> jest\n\nNo tests found, exiting with code 1\n  1 file checked."),
        (1, "\x1b[31mNo test files found, exiting with code 1\n\x1b[39m"),
        (0, "1..0\n# tests 0\n# fail 0"),
        (1, '\x1b[31mError: No test files found: "test"\x1b[39m'),
        (0, "  0 passing (1ms)"),
        (1, "Error: no test specified"),
        (0, f"{NO_GO}\nok  \ta/b\t0.002s [no tests to run]"),
        (0, NO_CARGO),
    ],
)
def test_a_runner_found_nothing(code, tail):
    assert ran_no_tests(ShellResult(code, tail))


@pytest.mark.parametrize(
    ("code", "tail"),
    [
        (0, ""),
        (5, "something else"),
        (None, NO_GO),
        (4, "ERROR: file or directory not found: missing\n\nno tests ran in 0.00s"),
        (1, "no tests ran in 0.01s\nFAILED test_a.py::test_a\n1 failed in 0.02s"),
        (1, "Ran 0 tests in 0.000s\n\nFAILED (errors=1)"),
        (1, "  1 passing (3ms)\n\nNo tests found, exiting with code 1"),
        (1, "No tests found, exiting with code 0\nthe linter objects"),
        (0, "  10 passing (1ms)"),
        (0, f"{NO_GO}\nok  \ta/b\t0.002s"),
        (1, f"{NO_GO}\nFAIL\ta/b [build failed]"),
        (0, "\n".join([NO_GO] * TAIL_LINES)),
        (0, f"test result: ok. 1 passed; 0 failed\n{NO_CARGO}"),
    ],
)
def test_a_test_ran_or_may_have_or_something_broke(code, tail):
    assert not ran_no_tests(ShellResult(code, tail))


def test_the_likely_cause_names_the_cure(project):
    def cause(tail, code=1):
        checkout = Tree(project.path, project.path, project.stage.environ)
        return likely_cause(ShellResult(code, tail), checkout)

    project.write(".gitignore", ".env*\nnode_modules\ndata\nlocal_settings.py\nkeys.json\n")
    project.write("app/main.py", "")
    project.commit()
    for path in (
        ".env",
        "node_modules/a/b",
        "data/a.csv",
        "app/local_settings.py",
        "app/keys.json",
    ):
        project.write(path, "")
    assert "fails in your checkout too" in cause("assert data/2 == keys.json")
    assert "test_gate_timeout" in cause("", None)
    assert "`app/keys.json`, which git ignores" in cause("No such file or directory: 'keys.json'")
    assert "`data/`" in cause("ENOENT: no such file or directory, open '/clone/data/a.csv'")
    assert "`app/local_settings.py`" in cause("No module named 'app.local_settings'")
    assert "`a` is not installed" in cause("Cannot find module 'a' from node_modules/b")
    assert "`pnpm` is not installed" in cause("bash: line 1: pnpm: command not found", 127)
    assert "service" in cause("connect ECONNREFUSED 127.0.0.1:5432")
    project.write("app/main.py", "fixed = True")
    assert "uncommitted changes to app/main.py" in cause("assert False")
    project.write(".env.development", "")
    assert "`.env.development`" in (said := cause("KeyError: 'URL'")) and ".worktreeinclude" in said
