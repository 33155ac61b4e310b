"""Lists a project's skills folder in a CLI's YAML config, in a way that can be undone exactly."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from receipts.records import Source
from receipts.storage.store import write_atomically
from router.errors import ConfigError, FailureKind
from router.skills import yaml_list
from router.skills.manifest import read_manifest, remove_manifest, write_manifest
from router.skills.yaml_list import Key


def registered(config: Path, key: Key) -> list[str]:
    """The folders that the config file lists under `key`."""
    with _editing(config, key, "correct the file") as text:
        return [str(entry) for entry in yaml_list.listed(text, key)]


def register(config: Path, key: Key, folder: Path) -> bool:
    """Add the folder to the list under `key`, and return whether the file changed."""
    with _editing(config, key, f"add {folder} to that list yourself, and run this again") as text:
        if str(folder) in yaml_list.listed(text, key):
            return False
        text, splice = yaml_list.make_list(text, key)
        text = yaml_list.add(text, key, str(folder))
    # All projects share this manifest, so that the last one to uninstall restores the file.
    manifest = read_manifest(config.parent)
    manifest.registered = sorted({*manifest.registered, str(folder)})
    manifest.made_config |= not config.exists()
    manifest.splice = splice or manifest.splice
    write_manifest(config.parent, manifest)
    _replace(config, text)
    return True


def unregister(config: Path, key: Key, folder: Path) -> bool:
    """Undo `register`, and return whether the file changed. An entry of the user's own stays."""
    manifest = read_manifest(config.parent)
    if str(folder) not in manifest.registered:
        return False
    manifest.registered.remove(str(folder))
    with _editing(config, key, f"remove {folder} from that list yourself") as before:
        text = before
        if str(folder) in yaml_list.listed(text, key):
            text = yaml_list.remove(text, key, str(folder))
        if manifest.splice and not manifest.registered:
            text = yaml_list.unmake_list(text, key, manifest.splice)
    if manifest.made_config and not text:
        config.unlink(missing_ok=True)
    elif text != before:
        _replace(config, text)
    if manifest.registered:
        write_manifest(config.parent, manifest)
    else:
        remove_manifest(config.parent, manifest)
    return text != before


@contextmanager
def _editing(config: Path, key: Key, fix: str) -> Iterator[str]:
    """Give the file's text. A failure to parse or edit it in the block becomes a ConfigError."""
    try:
        yield config.read_bytes().decode() if config.exists() else ""
    except (yaml_list.UneditableError, UnicodeError) as error:
        problem = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        where = Source(file=str(config), key=".".join(key))
        message = f"the file was left alone, since {problem}"
        raise ConfigError(FailureKind.UNEDITABLE_CONFIG, message, where=where, fix=fix) from None


def _replace(config: Path, text: str) -> None:
    target = config.resolve()  # it may be a link
    target.touch(0o600)  # a new file is private, since it will hold API keys
    write_atomically(target, text)
