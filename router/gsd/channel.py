"""Whether the installed Hermes builds a child on the model that `delegate_task` names.

The answer is the receipt of a probe, kept for each installed version.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from receipts.errors import ReceiptError
from receipts.proof import statuses
from receipts.schema import Receipt
from receipts.storage.store import load, write_atomically
from router.config.loader import Config
from router.config.locations import user_folder
from router.errors import UnavailableError
from router.lanes.base import Host
from router.lanes.hermes import delegation
from router.lanes.routing import lanes
from router.runs.preflight import Installed, installed


@frozen
class Channel:
    receipt: Receipt | None = None
    """The probe's; its `child` layer shows what was seen. None if there has been no probe."""

    @property
    def available(self) -> bool:
        receipt = self.receipt
        return bool(receipt and not receipt.failure and statuses(receipt)["child"] == "proven")

    @property
    def reason(self) -> str:
        if self.receipt is None:
            return f"the installed Hermes has not been shown to honour {delegation.TOOL}'s model"
        if self.receipt.failure:
            return self.receipt.failure.message
        return f"Hermes {self.receipt.cli.version} built children on the models that were asked for"


def known_channel(config: Config) -> Channel:
    """What the last probe of the installed version found."""
    if any(_folder(config).glob("*.json")):  # else there is no need to ask for the version
        with suppress(UnavailableError, ReceiptError):
            return Channel(load(_note(config, _installed(config))))
    return Channel()


def probe_channel(config: Config) -> Channel:
    """Ask the installed Hermes, offline and in a scratch home, and remember the answer."""
    from router.gsd.channel_probe import probe

    hermes = _installed(config)
    receipt = probe(lanes(config)[delegation.LANE], hermes, config.environ)
    with suppress(OSError):  # with nothing remembered, the channel stays closed
        _folder(config).mkdir(parents=True, exist_ok=True)
        write_atomically(_note(config, hermes), receipt.model_dump_json(indent=2))
    return Channel(receipt)


def _installed(config: Config) -> Installed:
    host = Host(cwd=config.directory, environ=config.environ)
    return installed(lanes(config)[delegation.LANE], host)


def _folder(config: Config) -> Path:
    return user_folder(config.environ, "XDG_CACHE_HOME", ".cache") / "delegation"


def _note(config: Config, hermes: Installed) -> Path:
    # A fork may share its version number with the original, so the program's place counts too.
    identity = f"{Path(hermes.path).resolve()} {hermes.version}"
    return _folder(config) / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
