"""The "real" homes here are invented, and no service manager is ever asked anything."""

import os
import pwd
import signal
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from router.errors import ConfigError
from router.runs.attachments.temp_home import FOLDERS, WATCH_VARIABLE, TripwireError, temp_home

UNITS = ".config/systemd/user"
# What starting a Hermes gateway does: it follows HOME, whatever HERMES_HOME says.
GATEWAY = f'mkdir -p "$HOME/{UNITS}"; echo "home=$HERMES_HOME" > "$HOME/{UNITS}/gateway.service"'


def home_with_unit(path):
    (path / UNITS).mkdir(parents=True)
    (path / UNITS / "gateway.service").write_text("original\n")
    return path


@pytest.fixture
def home(tmp_path):
    return home_with_unit(tmp_path / "users/me")


@pytest.fixture
def account(tmp_path, monkeypatch):
    path = home_with_unit(tmp_path / "accounts/me")
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: SimpleNamespace(pw_dir=str(path)))
    return path


def test_moving_hermes_home_alone_damages_the_unit_and_the_sandbox_does_not(home, modelbind):
    unit, env = home / UNITS / "gateway.service", {"HOME": str(home), "HERMES_HOME": "/trial"}
    assert modelbind("sandbox", "--", "sh", "-c", GATEWAY, env=env).returncode == 0
    assert unit.read_text() == "original\n"
    subprocess.run(["/bin/sh", "-c", GATEWAY], env=env | {"PATH": os.defpath}, check=True)
    assert unit.read_text() == "home=/trial\n"


def test_homes_are_replaced_and_all_else_passes_through(home):
    given = {"HOME": str(home), "XDG_RUNTIME_DIR": "/run/a", "XDG_DATA_HOME": "/a", "TMPDIR": "/b"}
    with temp_home(given) as environ:
        root = Path(environ["HOME"]).parent
        assert stat.S_IMODE(root.stat().st_mode) == 0o700
        assert {path.name for path in root.iterdir()} == set(FOLDERS.values())
        assert environ == {
            **{name: str(root / folder) for name, folder in FOLDERS.items()},
            "DBUS_SESSION_BUS_ADDRESS": "unix:path=/dev/null",
            "TMPDIR": "/b",
        }
    assert not root.exists()


@pytest.mark.parametrize("place", [".", "..", UNITS, f"{UNITS}/new/deeper"])
@pytest.mark.parametrize("whose", ["home", "account"])
def test_an_unsafe_root_is_refused_before_anything_is_made(request, home, tmp_path, whose, place):
    root, before = request.getfixturevalue(whose) / place, set(tmp_path.rglob("*"))
    with pytest.raises(ConfigError, match="unsafe"), temp_home({"HOME": str(home)}, root):
        pytest.fail("started")
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "link",
    [*FOLDERS.values(), "home/.config", f"home/{UNITS}", f"home/{UNITS}/a/b/c", "config/systemd"],
)
@pytest.mark.parametrize("target", [".", f"{UNITS}/gateway.service", "../not-there"])
def test_a_link_out_of_the_root_is_refused(home, tmp_path, link, target):
    root = tmp_path / "root"
    (root / link).parent.mkdir(parents=True)
    (root / link).symlink_to(home / target)
    with pytest.raises(ConfigError, match="leads outside"), temp_home({"HOME": str(home)}, root):
        pytest.fail("started")


def test_a_way_out_behind_an_inner_link_is_found(home, tmp_path):
    root = home_with_unit(tmp_path / "root/home").parent
    (root / "kept").mkdir()
    (root / "kept/out").symlink_to(home)
    (root / "home" / UNITS / "in").symlink_to(root / "kept")
    with pytest.raises(ConfigError, match="in/out"), temp_home({"HOME": str(home)}, root):
        pytest.fail("started")


def test_a_root_under_the_home_with_inner_links_and_cycles_is_accepted_and_kept(home):
    root = home_with_unit(home / "trial/home").parent
    (root / "home" / UNITS / "cycle").symlink_to(root / "home" / UNITS)
    (root / "home" / UNITS / "itself").symlink_to("itself")
    (root / "cache").symlink_to(root / "elsewhere")
    with temp_home({"HOME": str(home)}, root) as environ:
        Path(environ["XDG_CACHE_HOME"], "a").touch()
    assert (root / "elsewhere/a").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda units: (units / "gateway.service").write_text("other"),
        lambda units: (units / "gateway.service").unlink(),
        lambda units: (units / "gateway.service").chmod(0o777),
        lambda units: (units / "enabled").symlink_to("nowhere"),
        lambda units: (units / "default.target.wants").mkdir(),
    ],
)
@pytest.mark.parametrize("whose", ["home", "account"])
def test_any_change_to_real_units_trips_the_wire(request, home, whose, damage):
    units = request.getfixturevalue(whose) / UNITS
    with pytest.raises(TripwireError, match=str(units)), temp_home({"HOME": str(home)}):
        damage(units)


def test_the_tripwire_replaces_the_commands_status(home, modelbind):
    script = f"echo x > {home / UNITS}/gateway.service; exit 3"
    done = modelbind("sandbox", "--", "sh", "-c", script, env={WATCH_VARIABLE: str(home)})
    assert done.returncode == 70
    assert f"changed {home / UNITS}/gateway.service" in done.stderr


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        (["sh", "-c", "exit 3", "--json-like"], 3, ""),
        (["sh", "-c", "exit 70"], 70, "the command's own"),
        (["no-such-program"], 127, "cannot start"),
    ],
)
def test_the_status_is_the_commands(modelbind, command, status, said):
    done = modelbind("sandbox", "--", *command)
    assert done.returncode == status
    assert said in done.stderr


@pytest.mark.parametrize(
    ("number", "script", "status"),
    [(signal.SIGINT, ":", 130), (signal.SIGTERM, ":", 143), (signal.SIGTERM, 'rm "$0"', 70)],
)
def test_a_signal_ends_the_command_and_the_tripwire_is_still_read(home, number, script, status):
    command = [
        "sh",
        "-c",
        f'{script}; echo "$HOME"; exec sleep 60',
        home / UNITS / "gateway.service",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "router", "sandbox", "--", *command],
        env={"HOME": str(home), "PATH": os.defpath},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a runner may ignore it
    ) as process:
        inner = Path(process.stdout.readline().strip())
        process.send_signal(number)
        assert process.wait(30) == status
    assert not inner.exists()


def test_a_hard_link_to_a_real_unit_is_refused(home, tmp_path):
    units = tmp_path / "root/home" / UNITS
    units.mkdir(parents=True)
    (units / "copy.service").hardlink_to(home / UNITS / "gateway.service")
    with (
        pytest.raises(ConfigError, match="hard link"),
        temp_home({"HOME": str(home)}, tmp_path / "root"),
    ):
        pytest.fail("started")


def test_an_empty_root_is_not_taken_for_the_working_directory(stage, modelbind):
    assert modelbind("sandbox", "--root", "", "--", "true").returncode == 2
    assert not (stage.project / "home").exists()
    assert modelbind("sandbox", "--root", "~no-such-user", "--", "true").returncode == 0
