import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from router.doctor.gsd import findings
from router.errors import ConfigError, UsageError
from router.lanes.base import Host, skill_places
from router.skills import install as skills
from router.skills import texts
from router.skills.texts import NAMES

CONFIG = "# Mine.\nmodel:\n    default: x   # the cheap one\n"
EVERYWHERE = [(cli, local) for cli in ("hermes", "claude", "codex") for local in (False, True)]


def target(stage, cli="hermes", local=True, project=None):
    host = Host(cwd=project or stage.project, environ=stage.environ)
    return skills.Target(cli, skill_places(host)[cli], local)


def do(verb, stage, *args, **options):
    return [change.action for change in verb(target(stage, *args, **options), stage.environ)]


def tree(stage):
    return {path: path.is_file() and path.read_bytes() for path in stage.root.rglob("*")}


def kinds(stage):
    return [finding.kind for finding in findings(stage.config())]


@pytest.fixture
def config(stage):
    return stage.write(Path(stage.environ["HERMES_HOME"], "config.yaml"), CONFIG)


@pytest.mark.parametrize(("cli", "local"), EVERYWHERE)
@pytest.mark.slow
def test_update_is_idempotent_and_uninstall_leaves_no_trace(stage, config, cli, local):
    before = tree(stage)
    assert do(skills.install, stage, cli, local).count("written") == 4
    installed = tree(stage)
    assert do(skills.update, stage, cli, local) == ["unchanged"] * 4
    assert (tree(stage), kinds(stage)) == (installed, [])
    do(skills.uninstall, stage, cli, local)
    assert tree(stage) == before


def test_a_local_install_is_registered_by_absolute_path(stage, config):
    real = config.rename(stage.home / "dotfile.yaml")
    config.symlink_to(real)
    real.chmod(0o600)
    do(skills.install, stage)
    assert real.read_text().startswith(CONFIG)
    assert yaml.safe_load(real.read_text())["skills"]["external_dirs"] == [
        str(target(stage).folder)
    ]
    assert config.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("exists", [True, False])
def test_two_projects_leave_in_any_order(stage, config, exists):
    other = stage.write("../other/README.md", "").parent.resolve()
    if not exists:
        config.unlink()
    before = tree(stage)
    for verb in (skills.install, skills.uninstall):
        do(verb, stage)
        assert str(other) in config.read_text() or verb is skills.install
        do(verb, stage, project=other)
    assert tree(stage) == before


def test_uninstall_keeps_later_changes_to_the_config(stage, config):
    do(skills.install, stage)
    config.write_text(config.read_text() + "later: 1\n")
    do(skills.uninstall, stage)
    assert config.read_text() == CONFIG + "later: 1\n"


def test_uninstall_finds_its_entry_after_hermes_rewrote_the_config(stage, config):
    do(skills.install, stage)
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text())))
    shutil.rmtree(stage.project / ".modelbind")
    assert kinds(stage) == ["stale-path"]
    assert do(skills.uninstall, stage) == ["unregistered"]
    assert not yaml.safe_load(config.read_text())["skills"]["external_dirs"]


def test_an_entry_that_the_user_made_stays(stage, config):
    config.write_text(text := f"skills:\n  external_dirs: [{target(stage).folder}]\n")
    do(skills.install, stage)
    do(skills.uninstall, stage)
    assert config.read_text() == text


def test_a_broken_config_stops_the_install_and_is_not_quoted(stage, config):
    config.write_text("api_key: hunter2: [\n")
    before = tree(stage)
    with pytest.raises(ConfigError, match="not valid YAML at line 1") as refused:
        do(skills.install, stage)
    assert "hunter2" not in str(refused.value)
    assert (tree(stage), kinds(stage)) == (before, ["unreadable-config"])


def test_the_users_files_outlive_update_and_uninstall(stage, monkeypatch):
    place = target(stage, "claude")
    theirs = stage.write(place.file(NAMES[0]), "Written before the install.")
    do(skills.install, stage, "claude")
    edited = stage.write(place.file(NAMES[1]), "Edited.")
    beside = stage.write(place.file(NAMES[2]).with_name("notes.md"), "Beside it.")
    place.file(NAMES[3]).write_text(place.file(NAMES[3]).read_text(), newline="\r\n")
    monkeypatch.setattr(texts, "_REFUSALS", "A later version.")
    assert kinds(stage) == ["stale-skills"]
    assert do(skills.update, stage, "claude") == ["kept", "kept", "written", "written"]
    assert do(skills.uninstall, stage, "claude") == ["kept", "kept", "removed", "removed"]
    assert {path for path in place.folder.rglob("*") if path.is_file()} == {theirs, edited, beside}
    assert edited.read_text() == "Edited."


def test_update_installs_nothing_new(stage):
    with pytest.raises(UsageError, match="none of the skills"):
        do(skills.update, stage)


@pytest.mark.parametrize("cli", ["hermes", "claude", "codex"])
def test_doctor_reports_a_name_installed_both_ways(stage, cli):
    for local in (True, False):
        do(skills.install, stage, cli, local)
    assert kinds(stage) == ["duplicate-skill"]


def test_doctor_reports_a_project_that_moved(stage):
    old = stage.write("../old/README.md", "").parent.resolve()
    do(skills.install, stage, project=old)
    (old / ".modelbind").rename(stage.project / ".modelbind")
    assert kinds(stage) == ["stale-path", "stale-path"]


def test_doctor_suggests_the_newer_catalog_until_one_is_chosen(stage):
    stage.write(stage.home / ".claude/gsd-core/VERSION", "1.14.0")
    (finding,) = findings(stage.config())
    assert 'catalog = "gsd-core"' in finding.fix
    stage.write("modelbind.toml", 'catalog = "gsd"')
    assert kinds(stage) == []


def test_every_slash_command_in_the_docs_is_installed(stage):
    root = Path(__file__).parents[2]
    pages = "\n".join(page.read_text() for page in (root / "README.md", *root.glob("docs/*.md")))
    mentioned = set(re.findall(r"(?<![\w./>~}-])/((?:modelbind|gsd)[-:][\w:-]+)", pages))
    do(skills.install, stage)
    assert mentioned == {path.parent.name for path in target(stage).folder.glob("*/SKILL.md")}


def test_the_command_needs_a_cli_and_one_scope(modelbind):
    assert modelbind("skills", "install", "--hermes").returncode == 2
    flags = ("--claude", "--codex", "--local", "--json")
    written = modelbind("skills", "install", *flags).json["changes"]
    removed = modelbind("skills", "uninstall", *flags).json["changes"]
    assert len(written) == 8
    assert [change["path"] for change in removed] == [change["path"] for change in written]


@pytest.mark.real
@pytest.mark.parametrize("local", [False, True], ids=["global", "local"])
@pytest.mark.parametrize("cli", ["hermes", "claude", "codex"])
def test_the_real_cli_finds_the_skills(stage, cli, local):
    do(skills.install, stage, cli, local)
    argv = {
        "hermes": ["hermes", "skills", "list"],
        "claude": ["claude", "-p", "Hello."],
        "codex": ["codex", "exec", "Hello."],
    }[cli]
    done = subprocess.run(
        argv,
        cwd=stage.project,
        env=stage.environ | {"COLUMNS": "200"},
        input="",
        capture_output=True,
        text=True,
        check=True,
    )
    seen = done.stdout + json.dumps([request.body for request in stage.provider.requests])
    assert [name for name in NAMES if name not in seen] == []
