"""Lists a project's skills folder in a CLI's YAML config, in a way that can be undone exactly."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from receipts.records import Source
from receipts.storage.store import write_atomically
from router.errors import ConfigError, FailureKind
from router.skills import yaml_list
from router.skills.manifest import close_ledger, read_ledger, write_ledger
from router.skills.yaml_list import Key


def registered(config: Path, key: Key) -> list[str]:
    with _reading(config, key, "correct the file") as text:
        return [str(entry) for entry in yaml_list.listed(text, key)]


def register(config: Path, key: Key, folder: Path) -> bool:
    """Whether the file had to change."""
    with _reading(config, key, f"add {folder} to that list yourself, and run this again") as text:
        if str(folder) in yaml_list.listed(text, key):
            return False
        text, splice = yaml_list.make_list(text, key)
        text = yaml_list.add(text, key, str(folder))
    # The ledger is the CLI's and not the project's: the last project to leave tidies up.
    ledger = read_ledger(config.parent)
    ledger.registered = sorted({*ledger.registered, str(folder)})
    ledger.made_config |= not config.exists()
    if splice:
        ledger.splice = splice.old, splice.new
    write_ledger(config.parent, ledger)
    _replace(config, text)
    return True


def unregister(config: Path, key: Key, folder: Path) -> bool:
    ledger = read_ledger(config.parent)
    if str(folder) not in ledger.registered:
        return False
    ledger.registered.remove(str(folder))
    with _reading(config, key, f"remove {folder} from that list yourself") as before:
        text = before
        if str(folder) in yaml_list.listed(text, key):
            text = yaml_list.remove(text, key, str(folder))
        if ledger.splice and not ledger.registered:
            undone = yaml_list.unmake_list(text, key, yaml_list.Splice(*ledger.splice))
            text = text if undone is None else undone
    if ledger.made_config and not text:
        config.unlink(missing_ok=True)
    elif text != before:
        _replace(config, text)
    (write_ledger if ledger.registered else close_ledger)(config.parent, ledger)
    return text != before


@contextmanager
def _reading(config: Path, key: Key, fix: str) -> Iterator[str]:
    try:
        yield config.read_bytes().decode() if config.exists() else ""
    except (yaml_list.UneditableError, UnicodeError) as error:
        problem = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        where = Source(file=str(config), key=".".join(key))
        message = f"the file was left alone, since {problem}"
        raise ConfigError(FailureKind.UNEDITABLE_CONFIG, message, where=where, fix=fix) from None


def _replace(config: Path, text: str) -> None:
    target = config.resolve()  # it may be a link
    target.touch(0o600)  # and will hold keys
    write_atomically(target, text)
