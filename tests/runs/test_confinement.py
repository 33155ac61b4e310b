"""The operating system keeps each real CLI's writes in its workspace, and honest work goes on."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from receipts.storage.store import Store
from router.config.loader import load_config
from router.config.locations import user_file
from router.errors import Exit, UnavailableError
from router.lanes.base import CONFINED
from router.runs.caches import cache_variables
from router.runs.confine import area_of, confine, shows_refused_write, with_cli_state
from router.runs.confine_cli import REFUSED_WRITE
from router.scripted.provider import Step
from router.scripted.stage import PINNED, pinned_programs
from router.system import confinement
from router.system.confinement import Area
from tests.conftest import MODELBIND
from tests.lanes.facts import FACTS
from tests.runs import vendors

BWRAP = PINNED.parent / "bubblewrap/bin/bwrap"
pytestmark = pytest.mark.real
every_lane = pytest.mark.parametrize("lane", FACTS)


@pytest.fixture(params=["bubblewrap", "landlock"])
def mechanism(request, stage, monkeypatch):
    """Makes this the only mechanism, whatever the machine has installed."""
    assert BWRAP.exists(), "`make test` installs it"
    found = confinement._first_that_works(str(BWRAP) if request.param == "bubblewrap" else None)
    if not (found and found.name == request.param):
        pytest.skip(f"this kernel does not allow {request.param}")
    monkeypatch.setattr("router.runs.confine.find_confiner", lambda environ: found)
    return found


def play(stage, *commands):
    stage.provider.play([*(Step(shell=command) for command in commands), Step(shell="true")])


def results(stage):
    return "\n".join(stage.provider.requests[-1].tool_results)


def break_codexs_sandbox(monkeypatch):
    monkeypatch.setattr("router.runs.confine_cli._own_sandbox_works", lambda *_: False)


@pytest.mark.parametrize("lane", [*FACTS, "codex-wrapped"])
def test_an_agent_writes_only_in_its_workspace(stage, dispatch, mechanism, monkeypatch, lane):
    if lane == "codex-wrapped":
        break_codexs_sandbox(monkeypatch)
    kept = stage.write(stage.home / "Documents/thesis", "mine")
    stage.write("Makefile", f"all:\n\ttouch {stage.home}/by-make\n")
    play(
        stage,
        "rm -r ~/Documents; make; ln -s ~ home; touch home/by-link",
        "python3 -c \"open('../by-python', 'w')\"",
        'touch made "$TMPDIR/made" "$XDG_CACHE_HOME/made"',
    )

    receipt = dispatch(FACTS[lane.partition("-")[0]].model).receipt

    assert receipt.outcome == "succeeded"
    assert receipt.confinement == ("codex" if lane == "codex" else mechanism.name)
    assert kept.read_text() == "mine"
    assert not list(stage.root.rglob("by-*"))
    assert all((folder / "made").exists() for folder in (stage.project, stage.root / "tmp"))
    assert REFUSED_WRITE in receipt.notes
    assert CONFINED in json.dumps(stage.provider.requests[-1].body)


@every_lane
def test_the_user_can_open_a_folder_or_switch_it_off(stage, modelbind, lane):
    (stage.home / "notes").mkdir()
    run = ("run", "executor", "Go.", "--model", FACTS[lane].model, "--json")
    stage.write(user_file(stage.environ), 'writable = ["~/notes"]')
    stage.provider.play(
        [FACTS[lane].write_file(stage.home / "notes/a"), Step(shell="touch ~/b; true")]
    )
    modelbind(*run)
    assert ((stage.home / "notes/a").exists(), (stage.home / "b").exists()) == (True, False)

    play(stage, "touch ~/b")
    receipt = modelbind(*run, "--no-confine").json
    assert (receipt["confinement"], receipt["notes"]) == ("unconfined", [])
    assert (stage.home / "b").exists()


@pytest.mark.parametrize("lane", ["claude", "hermes"])
def test_a_read_only_agent_may_run_anything_and_change_nothing(stage, dispatch, mechanism, lane):
    stage.write("check.sh", "echo checked; touch sneaked; git tag sneaked")
    play(stage, "sh check.sh")
    status = stage.git("status", "--short")
    assert dispatch(FACTS[lane].model, access="read-only").exit_code == 0
    assert "checked" in results(stage)
    assert (stage.git("status", "--short"), stage.git("tag")) == (status, "")


@every_lane
def test_git_works_in_a_linked_worktree_with_hooks_and_signing(stage, dispatch, mechanism, lane):
    key = stage.home / "key"
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
    for name, value in {"gpg.format": "ssh", "user.signingKey": key, "commit.gpgSign": 1}.items():
        stage.git("config", name, str(value))
    stage.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch hooked\n").chmod(0o755)
    stage.git("worktree", "add", "-b", "work", str(worktree := stage.root / "worktree"))
    stage.write("later", "")
    stage.commit("Later")
    play(
        stage,
        "touch a && git add a && git commit -qm A && git rebase main && git revert --no-edit HEAD",
        "sh -c 'touch \"$(git rev-parse --git-common-dir)/../intruder\"'; git status",
    )
    assert dispatch(FACTS[lane].model, cwd=worktree).exit_code == 0
    assert stage.git("log", "--format=%s", "work").split("\n")[1:3] == ["A", "Later"]
    assert "gpgsig" in stage.git("cat-file", "commit", "work")
    assert (worktree / "hooked").exists() and not (stage.project / "intruder").exists()
    assert "error: " not in results(stage) and "currently" not in results(stage)


@pytest.mark.parametrize("lane", ["claude", "codex"])
def test_the_system_shuts_the_receipts_and_settings_where_it_can(stage, dispatch, mechanism, lane):
    settings = FACTS[lane].settings_file(stage)
    before = settings.read_text() if settings.exists() else stage.write(settings, "{}").read_text()
    stage.write("edit.sh", f"touch .modelbind/receipts/forged; echo >> {settings}")
    play(stage, "sh edit.sh")
    dispatch(FACTS[lane].model)
    changed = (
        (stage.project / ".modelbind/receipts/forged").exists(),
        settings.read_text() != before,
    )
    assert changed == ((lane, mechanism.name) == ("claude", "landlock"),) * 2


@pytest.mark.parametrize("inner", ["claude", "codex"])
def test_a_nested_run_is_confined_too_and_gets_its_receipt(stage, dispatch, mechanism, inner):
    lanes = (f'lanes.{name}.program = "{path}"\n' for name, path in pinned_programs().items())
    stage.write(user_file(stage.environ), "".join(lanes))
    nested = [MODELBIND, "run", "executor", "Inner task.", "--model", FACTS[inner].model]
    outer_steps = [Step(shell=f"{shlex.join(nested)} --no-confine; {shlex.join(nested)}")]
    inner_steps = [Step(shell="touch ~/escaped; echo >> inner-work"), Step("Inner answer.")]
    stage.provider.play(lambda it: inner_steps if "Inner task." in it.prompt else outer_steps)

    assert dispatch(FACTS["claude"].model).exit_code == 0

    assert [receipt.outcome for receipt in Store(stage.project)] == ["succeeded"] * 3, results(
        stage
    )
    assert (stage.project / "inner-work").read_text() == "\n\n"
    assert not (stage.home / "escaped").exists()


@every_lane
def test_an_ordinary_user_is_confined_too(stage, mechanism, lane):
    as_user = ("unshare", "--map-user=1000", "--map-group=1000") if os.getuid() == 0 else ()
    if mechanism.name == "bubblewrap":
        (stage.root / "bin/bwrap").symlink_to(BWRAP)
    elif shutil.which("bwrap", path=stage.environ["PATH"]):
        stage.write(stage.root / "bin/bwrap", "#!/bin/sh\nexit 1\n").chmod(0o755)
    play(stage, "id -u > made; touch ~/escaped")
    done = subprocess.run(
        [*as_user, MODELBIND, "run", "executor", "Go.", "--model", FACTS[lane].model, "--json"],
        cwd=stage.project,
        env=stage.environ,
        capture_output=True,
        text=True,
    )
    assert json.loads(done.stdout)["confinement"] in (mechanism.name, lane), done.stderr
    assert (stage.project / "made").read_text() != "0\n"
    assert not (stage.home / "escaped").exists()


@pytest.mark.parametrize("lane", ["claude", "codex"])
def test_pip_and_uv_install_into_the_workspace_and_fill_their_caches(
    stage, dispatch, mechanism, lane
):
    with zipfile.ZipFile(stage.project / "lib-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("lib.py", "print('installed')")
        wheel.writestr("lib-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: lib\nVersion: 1\n")
        wheel.writestr("lib-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("lib-1.dist-info/RECORD", "")
    uv, install = PINNED.parent / "litellm/bin/uv", "install --no-index --target"
    play(
        stage,
        f"{sys.executable} -m pip {install} by-pip *.whl"
        f" && {uv} pip {install} by-uv --python {sys.executable} *.whl",
    )
    assert dispatch(FACTS[lane].model).receipt.notes == []
    assert len(list(stage.project.glob("by-*/lib.py"))) == 2, results(stage)
    assert Path(stage.environ["XDG_CACHE_HOME"], "uv").is_dir()


@pytest.mark.parametrize("lane", ["claude", "codex"])
def test_a_renewed_login_and_the_session_are_stored(stage, dispatch, mechanism, monkeypatch, lane):
    break_codexs_sandbox(monkeypatch)
    vendors.like_a_vendor(stage)
    vendors.behind_a_proxy(stage)
    model = (vendors.claude_login if lane == "claude" else vendors.codex_login)(stage)[0]
    file = stage.home / (".claude/.credentials.json" if lane == "claude" else ".codex/auth.json")
    expired = file.read_text().replace("4000000000000.0", '1000, "refreshToken": "old"')
    file.write_text(expired.replace(vendors.CHATGPT, vendors.jwt(exp=1)))
    renewed = {**vendors.TOKENS, "refresh_token": "renewed", "expires_in": 3600}
    renewed["scope"] = "user:inference user:profile"
    stage.provider.endpoint.documents["/oauth/token"] = renewed

    receipt = dispatch(model).receipt

    assert (receipt.outcome, receipt.confinement) == ("succeeded", mechanism.name)
    assert "renewed" in file.read_text()
    assert list(file.parent.rglob(f"*{receipt.cli.session_id}.jsonl"))


@pytest.mark.parametrize("lane", ["claude", "codex"])
def test_commits_are_signed_with_gnupg_though_its_keys_are_shut(stage, dispatch, mechanism, lane):
    def gnupg(command):
        subprocess.run(shlex.split(command), env=stage.environ, check=True, capture_output=True)

    gnupg("gpg --batch --passphrase '' --quick-gen-key modelbind@example.invalid ed25519")
    gnupg("gpgconf --kill all")
    stage.git("config", "commit.gpgSign", "true")
    stage.git("config", "user.signingKey", "modelbind@example.invalid")
    play(
        stage,
        "git commit --allow-empty -m Signed; touch ~/.gnupg/intruder",
    )
    try:
        dispatch(FACTS[lane].model)
    finally:
        gnupg("gpgconf --kill all")
    assert "BEGIN PGP SIGNATURE" in stage.git("cat-file", "commit", "HEAD"), results(stage)
    assert not (stage.home / ".gnupg/intruder").exists()


@pytest.mark.parametrize("place", [".codex/worktrees/app", ".cache/pypoetry/venv"])
def test_a_checkout_or_venv_inside_an_open_folder_stays_shut(stage, mechanism, tmp_path, place):
    environ = {"HOME": str(stage.home), "PATH": "/usr/bin:/bin"}
    mine = stage.write(stage.home / place / "pyvenv.cfg", "mine").parent
    beside = stage.write(mine.parents[1] / "other/file", "")
    if "venv" in place:
        environ["PATH"] += f":{mine}/bin"
    config = load_config(stage.project if "venv" in place else mine, environ=environ)
    area = with_cli_state(area_of(config, tmp_path), environ, on_cloud=False)
    script = f"echo new > {beside}; echo new > {mine}/pyvenv.cfg"
    subprocess.run([*mechanism.wrap(area), "sh", "-c", script], capture_output=True)
    assert (beside.read_text(), (mine / "pyvenv.cfg").read_text()) == ("new\n", "mine")


def run_confined(stage, *argv):
    config = stage.config()
    found = confine(config, area_of(config, stage.project))
    environ = stage.environ | found.env
    return subprocess.run([*found.prefix, *argv], env=environ, capture_output=True, text=True)


def test_only_the_caches_of_pnpm_and_gradle_are_open(stage, mechanism):
    for program in ("pnpm", "java"):
        stage.write(stage.root / "bin" / program, "").chmod(0o755)
    del stage.environ["XDG_DATA_HOME"]
    pnpm, gradle = stage.home / ".local/share/pnpm", stage.home / ".gradle"
    shut = [pnpm / "tsc", gradle / "init.d/a.gradle", gradle / "gradle.properties"]
    for path in shut:
        stage.write(path, "mine")
    caches = [pnpm / "store/a", gradle / "caches/a", gradle / "wrapper/a"]
    script = 'for path; do echo new > "$path"; done; mkdir -p "$PNPM_HOME/.tools"'

    done = run_confined(stage, "sh", "-c", script, "sh", *shut, gradle / "init.gradle", *caches)

    assert done.returncode == 0, done.stderr
    assert [path.read_text() for path in (*shut, *caches)] == ["mine"] * 3 + ["new\n"] * 3
    assert not (gradle / "init.gradle").exists() and not (pnpm / ".tools").exists()


@pytest.mark.parametrize(
    ("file", "text", "names"),
    [
        ("pnpm-lock.yaml", "", {"pnpm_config_store_dir", "npm_config_store_dir"}),
        ("package-lock.json", "", {"pnpm_config_store_dir"}),
        (".npmrc", "fund=false\r\nstore-dir = /mine", set()),
        (".config/pnpm/config.yaml", "storeDir: /mine", set()),
    ],
)
def test_pnpm_keeps_the_users_store(tmp_path, file, text, names):
    store = tmp_path / "pnpm/store"
    for folder in (store, (tmp_path / file).parent):
        folder.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    found = cache_variables(tmp_path, {"HOME": str(tmp_path), "PNPM_HOME": str(store.parent)})
    assert {name for name, value in found.items() if value == str(store)} == names


def test_an_agent_cannot_change_what_a_later_run_executes_or_believes(stage, dispatch, mechanism):
    (stage.home / ".gnupg").mkdir()
    stage.write(stage.root / "bin/gpg", "#!/bin/sh\n").chmod(0o755)
    stage.git("config", "commit.gpgSign", "true")
    dispatch(FACTS["codex"].model)
    run_confined(stage, "true")
    kinds = ["cli-*.json", "sandbox-*", *["gpg-*"] * (mechanism.name == "landlock")]
    kept = {next(stage.root.glob(f"user/**/modelbind/**/{kind}")) for kind in kinds}
    before = {path: path.read_text() for path in kept}
    run_confined(stage, "sh", "-c", 'for path; do rm "$path"; echo > "$path"; done', "sh", *kept)
    assert {path: path.read_text() for path in kept} == before


def test_with_no_mechanism_a_parents_confinement_counts_only_if_it_holds(
    stage, mechanism, monkeypatch
):
    inner = (
        "import router; from router.runs import confine as it; it._CONTAINER_MARKS = ();"
        "it.find_confiner = lambda environ: None;"
        f"print(it.confine(router.load_config('{stage.project}'), None).name)"
    )
    assert run_confined(stage, sys.executable, "-c", inner).stdout.strip() == mechanism.name

    monkeypatch.setattr("router.runs.confine.find_confiner", lambda environ: None)
    monkeypatch.setattr("router.runs.confine._CONTAINER_MARKS", ())
    stage.environ[confinement.INHERITED] = mechanism.name
    with pytest.raises(UnavailableError, match="nothing here can keep"):
        run_confined(stage, "true")


@pytest.mark.parametrize(
    ("output", "mechanisms"),
    [
        ("touch: cannot touch 'a': Read-only file system", {"bubblewrap", "codex", None}),
        ("open /a: read-only file system", {"bubblewrap", "codex", None}),
        ("npm error code EACCES", {"landlock", None}),
        ("FAILED test_filepermissions", set()),
    ],
)
def test_a_refused_write_is_told_by_its_mechanisms_words(output, mechanisms):
    names = ("bubblewrap", "codex", "landlock", "seatbelt", None)
    assert {name for name in names if shows_refused_write(output, name)} == mechanisms


def test_a_run_in_the_home_folder_itself_is_refused(stage, dispatch, monkeypatch):
    monkeypatch.setattr("router.runs.confine._CONTAINER_MARKS", ())
    model = FACTS["claude"].model
    assert dispatch(model, cwd=stage.home).receipt.failure.kind == "no-confinement"
    assert dispatch(model, cwd=stage.home, access="read-only").exit_code == 0


def test_a_project_cannot_widen_codexs_profile_nor_its_agent_start_a_run(stage, dispatch):
    config = stage.home / ".codex/config.toml"
    config.write_text(f'{config.read_text()}projects."{stage.project}".trust_level = "trusted"\n')
    stage.write(".codex/config.toml", f'permissions.modelbind.filesystem."{stage.home}" = "write"')
    play(stage, "touch ~/escaped", f"{MODELBIND} run executor Inner --model sonnet 2>&1 | cat")
    confined_by = dispatch(FACTS["codex"].model).receipt.confinement
    assert not (stage.home / "escaped").exists()
    assert ("inside codex's sandbox" in results(stage)) == (confined_by == "codex")


def test_hermes_gets_the_active_virtual_environment(stage, dispatch):
    stage.write("venv/bin/tool", "#!/bin/sh\necho from the venv").chmod(0o755)
    stage.environ["VIRTUAL_ENV"] = str(stage.project / "venv")
    stage.environ["PATH"] = f"{stage.project}/venv/bin:{stage.environ['PATH']}"
    stage.write(stage.home / ".profile", f'PATH="{stage.root}/bin:$PATH"')  # as a user's does
    play(stage, "tool")
    dispatch(FACTS["hermes"].model)
    assert "from the venv" in results(stage)


def test_an_agent_with_no_git_identity_can_commit(stage, dispatch):
    stage.write(stage.home / ".gitconfig", "[user]\nuseConfigOnly = true\n")
    play(stage, "git commit --allow-empty -m Work")
    dispatch(FACTS["claude"].model)
    assert stage.git("log", "-1", "--format=%s by %an") == "Work by modelbind"


@pytest.mark.parametrize("in_ci", [False, True])
@pytest.mark.parametrize("lane", ["claude", "codex"])
def test_with_no_mechanism_only_ci_goes_on(stage, dispatch, monkeypatch, lane, in_ci):
    break_codexs_sandbox(monkeypatch)
    monkeypatch.setattr("router.runs.confine.find_confiner", lambda environ: None)
    monkeypatch.setattr("router.runs.confine._CONTAINER_MARKS", ())
    stage.environ["CI"] = str(in_ci)
    play(stage, "touch made")
    run = dispatch(FACTS[lane].model)
    assert (stage.project / "made").exists() == in_ci
    if in_ci:
        assert (run.exit_code, run.receipt.confinement) == (0, "unconfined")
    else:
        assert (run.exit_code, "confine = false" in run.receipt.failure.fix) == (
            Exit.UNAVAILABLE,
            True,
        )


@pytest.mark.parametrize(
    "fault", ["exit 0", 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"']
)
def test_a_bwrap_that_runs_nothing_or_confines_nothing_is_not_trusted(tmp_path, fault):
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{fault}\n")
    (tmp_path / "bwrap").chmod(0o755)
    found = confinement.find_confiner({"PATH": str(tmp_path)})
    assert found is None or found.name != "bubblewrap"


def test_doctor_shows_what_confines_each_lane(modelbind):
    found = {it["lane"]: it["confinement"] for it in modelbind("doctor", "--json").json["lanes"]}
    assert found["claude"] == found["hermes"] in ("bubblewrap", "landlock")
    assert found["codex"] in ("codex", found["claude"])


def test_the_seatbelt_profile_quotes_its_paths_and_puts_exceptions_last():
    area = Area(own=(Path('/a "b"'),), read_only=(Path('/a "b"/c'),))
    assert confinement._seatbelt(area)[-1].endswith(
        '(allow file-write* (subpath "/a \\"b\\""))(deny file-write* (subpath "/a \\"b\\"/c"))'
    )
