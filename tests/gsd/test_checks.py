"""A plan's `<automated>` checks and listed files, as planners write them."""

import shlex
import subprocess
import time
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.engine.task import PROJECT_VARIABLE, covers
from router.errors import BadDataError
from router.gsd.plans import read_plan

FILE = "src/app.py"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("the user's") / "shop"
    (folder / "src").mkdir(parents=True)
    (folder / FILE).write_text("checkout")
    (folder / "{{name}}.txt").touch()
    return folder


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state") / "work space"
    (folder / "src").mkdir(parents=True)
    (folder / FILE).write_text("workspace")
    return folder


def step(command, name="Task 1: Add it", done=""):
    verify = f"<verify>\n    <automated>{command}</automated>\n  </verify>"
    return (
        f'<task type="auto">\n  <name>{name}</name>\n  {verify}\n  <done>{done}</done>\n</task>\n'
    )


def read(project, text):
    (project / "PLAN.md").write_bytes(text.encode())
    return read_plan(project, ".", "PLAN", "PLAN.md").task


def check(project, command, **words):
    (only,) = read(project, step(command, **words)).checks
    return only


def output(command, workspace):
    environ = {PROJECT_VARIABLE: str(workspace), "PATH": "/usr/bin:/bin"}
    argv = ["bash", "-c", command]
    return subprocess.run(argv, cwd=workspace, env=environ, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("written", "command"),
    [
        ("a &amp;&amp; b 2&gt;&amp;1 &lt; &quot;c&#39;&quot;", 'a && b 2>&1 < "c\'"'),
        ("grep '?a=1&copy=1&lt=2&nbsp;' f && b", "grep '?a=1&copy=1&lt=2&nbsp;' f && b"),
        ("grep '&amp;lt;' f", "grep '&lt;' f"),
        ("<![CDATA[grep '&amp;' f && b]]>", "grep '&amp;' f && b"),
        ("\n  ```bash\n  a\n  b\n  ```\n  Both pass.\n", "a\nb"),
        ("`npm test`", "npm test"),
        ("\n  - `a`\n  - `b`\n", "a\nb"),
        ("test `a` = `b`", "test `a` = `b`"),
        ("\r\n    a \\\r\n      -b\r\n    c\r\n  ", "a \\\n  -b\nc"),
        ("\n    python - <<E\n    if a:\n      b\n    E\n  ", "python - <<E\nif a:\n  b\nE"),
        ("<!-- why -->\n  a", "a"),
        ("grep -c '<task>' f | grep '<automated>'", "grep -c '<task>' f | grep '<automated>'"),
    ],
)
def test_a_check_is_read_as_written(project, written, command):
    found = check(project, written)
    assert (found.command, found.skipped) == (command, "")


def test_each_check_names_its_task_and_examples_are_not_checks(project):
    text = f"""<objective>Each `<verify><automated>` counts, and <automated> too.</objective>
    <!-- {step("commented")} -->
    <task><name>Write a &lt;plan&gt;</name><action>{step("example")}</action>
    <automated>a</automated><automated kind="x">b</automated></task>
    {step("c", "Task 7: Next")}
    <task><verify><automated><command>d</command> <command>D=1</command></verify></task>
    <verification><automated>e</automated></verification>"""
    assert [(one.step, one.command) for one in read(project, text).checks] == [
        ("Task 1: Write a <plan>", "a"),
        ("Task 1: Write a <plan>", "b"),
        ("Task 7: Next", "c"),
        ("Task 3", "d"),
        ("Task 3", "D=1"),
        ("Check 1", "e"),
    ]


ROOTS = [
    "/Users/ann/code/shop",
    "/home/ann/old-name",
    "/home/runner/work/shop/shop",
    "/srv/shop",
    "/Users/ann/.studio/shop",
    "~/code/shop",
    "$HOME/code/shop",
    "${HOME}/old-name",
    "C:/Users/Ann/Dev/Shop",
    "D:/projects/old-name",
    "/c/Users/Ann/shop",
    "/mnt/c/Users/Ann/old-name",
    "/Users/ann/shop/.claude/worktrees/agent-1",
    "/Users/ann/old-name/.worktrees/x",
]
USES = [
    "cd {} && cat src/app.py",
    'cd "{}" && cat src/app.py',
    "cd '{}/src'; cat app.py",
    "cat {}/src/app.py",
    "cd {} 2>/dev/null && cat src/app.py",
    'F={}/src/app.py; cat "$F"',
    'echo "$(cat {}/src/app.py)"',
    "cat <{}/src/app.py",
    "bash -c 'cd {} && cat src/app.py'",
    'bash -c "cd {}; cat src/app.py"',
    "sh -c \"cat '{}/src/app.py'\"",
    "awk 'BEGIN {{ getline x < \"{}/src/app.py\"; print x }}'",
    "bash <<'E'\nx=src; cd {}\ncat $x/app.py\nE",
    "xargs -I@ cat @ <<'E'\n{}/src/app.py\nE",
]


@pytest.mark.parametrize("use", USES)
def test_the_projects_path_leads_to_the_workspace(project, workspace, use):
    for root in ROOTS:
        found = check(project, use.format(root))
        assert not found.skipped, root
        assert output(found.command, workspace).strip() == "workspace", root


@pytest.mark.parametrize(
    "written",
    [
        r'cd "C:\Users\Ann Lee\My Code\shop" && cat src/app.py',
        r"cat C:\Users\Ann\shop\src\app.py",
        r"cat '\\wsl$\Ubuntu\home\ann\shop\src\app.py'",
        r"cat /Users/ann/My\ Code/shop/src/app.py",
        "cd /Users/ann/My Code/old name && cat src/app.py",
        'cat "$HOME"/code/shop/src/app.py',
        'cat ~/"My Code/shop"/src/app.py',
        'cat /Users/ann/"My Code"/shop/src/app.py',
        'cat "/Users/ann/My Code/shop"/src/app.py',
        'cat "HERE/src/app.py"',
        "cd /builds/team/shop && cat /builds/team/shop/src/app.py",
        "grep -hf /Users/ann/shop/src/app.py src/app.py | tr -d '\\n'",
        "cd HERE && cat src/app.py",
        'D=.; cat "$D"/src/app.py',
    ],
)
def test_odd_spellings_of_the_path_lead_there_too(project, workspace, written):
    found = check(project, written.replace("HERE", str(project)))
    assert not found.skipped and str(project) not in found.command
    assert output(found.command, workspace) == "workspace"


def test_another_folder_is_not_taken_for_the_project(project):
    text = "@/Users/ann/old-name/.planning/STATE.md\n" + "".join(
        step(f"cd /Users/ann/{name} && make") for name in ("other", "old-name", "old-name-2")
    )
    assert [bool(one.skipped) for one in read(project, text).checks] == [True, False, True]


def test_the_rest_of_the_users_repository_is_outside(tmp_path):
    (tmp_path / ".git/objects").mkdir(parents=True)
    (tmp_path / "api").mkdir()
    assert "outside" in check(tmp_path / "api", f"cd {tmp_path}/web && make").skipped


RUNS = r"""
grep -q deploy Makefile
pytest tests/test_migrations.py -k seed
test -f prisma/seed.ts && wc -l scripts/deploy.sh
! grep -q TODO src/app.py
make build >/dev/null 2>&1
npm test > /tmp/x && cat /tmp/x
grep -rn "/home/feed" src/ && grep -q "/api/users" src/app.py
grep -q "curl" README.md && echo "now run the deploy"
! grep -r /Users/ann src
npm run test:migrate && cargo test migrate && go build ./cmd/migrate
bash -n scripts/deploy.sh && shellcheck deploy.sh && node --check seed.js
python -m py_compile scripts/seed.py && npx tsc --noEmit prisma/seed.ts
python sim.py --seed 1 && task before-push && npm run verify:release
npx prisma validate && terraform validate && docker compose config -q
git log --oneline --grep deploy
cd src && cat ../README.md
CI=true /usr/bin/env python3 -c "print('the end')"
PATH=$HOME/.cargo/bin:$PATH cargo test
node server.js & sleep 1; curl -f localhost:3000/health
node scripts/route.js /api/users
[ "$(cat a)" == b ] && [[ -f a ]]
Rscript check.R
node test/seed.test.js
find . -name '*.py' -exec grep -l x {} +
for f in a b; do test -f "${f}.py" || exit 1; done
./tool --bad; test $? -ne 0
"""
SKIPS = r"""
shell: MISSING — Wave 0 must create tests/a.py first
shell: Verify that the page loads
shell: open the page and look
shell: N/A
shell: npm test passes
shell: `npm test` exits 0
shell: grep -c x src/app.py == 0
shell: [a real check of the one path]
shell: pytest <test file> -x
shell: 手动验证
shell: # nothing to run
valid: grep x src/(admin)/a.ts
Windows: cd a; (Test-Path b) -and (Test-Path c)
Windows: .venv/Scripts/python.exe -m pytest
fail: ! pytest tests/test_new.py
fail: npm test # should fail
outside: cat ~/.config/shop/config.toml
outside: test -f /etc/shop/shop.conf
outside: [ -f ~/.claude/hooks/a.py ]
outside: cd ../sibling && make
outside: cd ~/.tool && ls src
outside: cd /opt/vendor && make
outside: python -c "open('/Users/ann/data/big.csv')"
outside: tool --data=/mnt/share/a.csv
service: curl -s http://localhost:3000/health | grep ok
service: test "$(psql -c 'select 1')"
service: npm test && docker compose up -d
service: gh pr view
server: npm run dev
root: sudo make install
deploys: npm run build && npm run deploy:prod
deploys: make test deploy
deploys: ./scripts/deploy.sh
deploys: bash -c 'terraform apply'
deploys: npx wrangler deploy
migrates: npx prisma migrate dev
migrates: uv run alembic upgrade head
migrates: python manage.py migrate
migrates: bundle exec rails db:migrate
migrates: pnpm --filter api db:push
migrates: go run ./cmd/migrate
seeds: npx tsx prisma/seed.ts
seeds: python -m app.seed -c dev.toml
seeds: npm run seed:test
publishes: cargo publish
pushes: git -C src push origin main
"""


@pytest.mark.parametrize("command", RUNS.strip().splitlines())
def test_an_ordinary_check_runs_unchanged(project, command):
    found = check(project, command)
    assert (found.command, found.skipped) == (command, "")


@pytest.mark.parametrize("line", SKIPS.strip().splitlines())
def test_a_check_that_cannot_run_here_says_why(project, line):
    reason, command = line.split(": ", 1)
    assert reason in check(project, command).skipped


@pytest.mark.parametrize(
    ("name", "done", "is_red"),
    [
        ("Task 1 (RED): Cover login", "", True),
        ("Task 1: RED \u2014 login", "", True),
        ("Write failing tests for login", "", True),
        ("Cover login", "New tests fail (RED), existing tests still pass.", True),
        ("Cover login", "Running it now FAILS; it will go green after Task 2.", True),
        ("Cover login", "The test fails because login.py does not exist yet", True),
        ("Login (RED\u2192GREEN)", "", False),
        ("Write failing tests, then implement login", "", False),
        ("Login", "Six tests pass (started RED, end GREEN)", False),
        ("Login", "Tests fail before the change and pass after it", False),
        ("Fix the failing tests", "No tests fail", False),
        ("Add a guard", "The test fails if the key is missing", False),
        ("Add a red badge", "The badge is RED on errors", False),
    ],
)
def test_only_a_step_that_ends_red_is_meant_to_fail(project, name, done, is_red):
    task = read(project, step("pytest", name, done))
    assert (bool(task.checks[0].skipped), task.leaves_tests_red) == (is_red, is_red)


def test_a_search_that_should_find_nothing_is_meant_to_fail(project):
    done = 'grep "legacy" src returns no matches'
    assert check(project, "grep -r legacy src", done=done).skipped
    assert not check(project, "! grep -r legacy src", done=done).skipped
    assert not check(project, "grep -r modern src", done=done).skipped


RED = step("pytest", "Write failing tests")


@pytest.mark.parametrize(
    ("text", "skipped", "leaves_red"),
    [
        (RED + step("pytest", "Add login"), [True, False], False),
        (RED + step("test -f a.sql", "Add a table"), [True, False], True),
        (
            "<objective>These tests stay red until plan 02.</objective>"
            + step("pytest")
            + step("test -f a.py"),
            [True, False],
            True,
        ),
        (
            "<objective>Write failing tests, then implement.</objective>" + step("pytest"),
            [False],
            False,
        ),
        (
            "<objective>Turn the Wave 0 RED tests green.</objective>" + step("pytest"),
            [False],
            False,
        ),
    ],
    ids=["then green", "then other work", "said once", "test first", "the dependant"],
)
def test_a_plan_leaves_tests_red_unless_it_turns_them_green(project, text, skipped, leaves_red):
    task = read(project, text)
    assert [bool(one.skipped) for one in task.checks] == skipped
    assert task.leaves_tests_red == leaves_red


@pytest.mark.parametrize(
    ("entry", "files", "deletes"),
    [
        ("/Users/ann/old-name/src/app.py", [FILE], []),
        (r"C:\Users\Ann\shop\src\new.py", ["src/new.py"], []),
        ("/etc/hosts", ["/etc/hosts"], []),
        ("db/{timestamp}_a.sql", ["db/*_a.sql"], []),
        ("db/<ts>_a/XXXX.sql", ["db/*_a/*.sql"], []),
        ("db/YYYYMMDDHHMMSS_a.sql", ["db/*_a.sql"], []),
        ("db/00XX_a.sql", ["db/00*_a.sql"], []),
        ("db/[timestamp]_a.sql", ["db/*_a.sql"], []),
        ("docs/12-.../a.md", ["docs/12-*/a.md"], []),
        ("src/{a,b}.{ts,css}", ["src/a.ts", "src/a.css", "src/b.ts", "src/b.css"], []),
        ("app/(shop)/[...slug]/[date]/CNN.tsx", ["app/(shop)/[...slug]/[date]/CNN.tsx"], []),
        ("{{name}}.txt", ["{{name}}.txt"], []),
        ("docs/read me.md", ["docs/read me.md"], []),
        ("a.py: add a flag", ["a.py"], []),
        ("a.py:10-20", ["a.py"], []),
        ("a.py (remove the flag)", ["a.py"], []),
        ("a.py (deleted)", ["a.py"], ["a.py"]),
        ("a.py -> b.py", ["a.py", "b.py"], ["a.py"]),
        *((remark, [], []) for remark in ("TBD", "(none)", "none (a review)", "<files>", "")),
    ],
)
def test_a_listed_file_becomes_a_path_or_a_pattern(project, entry, files, deletes):
    task = read(project, f"---\nfiles_modified:\n  - '{entry}'\nfiles_deleted: [old]\n---")
    assert (task.files, task.deletes) == ((*files, "old"), (*deletes, "old"))


NAMES = ["a", "b.py", "[id]", "(x)", "[...all]", ".env", "my file.md", "@x", "$id.tsx", "#1"]


@given(st.lists(st.sampled_from(NAMES), min_size=2, max_size=4).map("/".join))
def test_a_listed_path_covers_itself(project, path):
    (entry,) = read(project, f"---\nfiles_modified: ['{path}']\n---").files
    assert covers(entry, path)


@given(st.text("ab&<>;\"'$#lt amp", max_size=20), st.booleans(), st.sampled_from(["\n", "\r\n"]))
def test_any_quoted_text_comes_back_as_it_was(project, text, is_cdata, line_end):
    command = f"grep -q {shlex.quote(text)} f"
    written = f"<![CDATA[{command}]]>" if is_cdata else escape(command, {'"': "&quot;"})
    (found,) = read(project, step(written).replace("\n", line_end)).checks
    assert (found.command, found.skipped) == (command, "")


PIECES = [*"\"'`\\$(){}<>|&;#\n ", "cd ", "bash -c ", "<<E\n", "~/", "C:", "/", "&#0;", "x"]


@given(st.lists(st.sampled_from([*PIECES, "HERE", " HERE"]), max_size=12))
def test_no_check_that_runs_is_left_pointing_at_the_checkout(tmp_path_factory, pieces):
    folder = tmp_path_factory.getbasetemp()
    command = f"cat {folder}/a; " + "".join(pieces).replace(" HERE", f" {folder} ")
    for found in read(folder, step(command)).checks:
        assert found.skipped or str(folder) not in found.command


@pytest.mark.parametrize(
    "piece", ["<automated>", "<task ", "<action>", "<!--", " ", "/home/a/.planning ", "tests "]
)
def test_a_huge_plan_is_read_in_time(project, piece):
    filler = piece * (500_000 // len(piece))
    started = time.process_time()
    task = read(project, step("cd /home/a/b", done=filler) + filler)
    assert task.checks and time.process_time() - started < 5


def test_too_many_checks_are_refused(project):
    with pytest.raises(BadDataError, match="more than 200 checks"):
        read(project, step("true") * 201)
