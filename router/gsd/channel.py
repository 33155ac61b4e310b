"""Whether the installed Hermes runs a child agent on the model that `delegate_task` names.

GSD's Hermes fork calls that the binding channel. A probe's receipt is cached for each version.
"""

from contextlib import suppress
from pathlib import Path

from attrs import frozen

from receipts.errors import ReceiptError
from receipts.proof import statuses
from receipts.schema import Receipt
from receipts.storage.store import load, write_atomically
from router.config.loader import Config
from router.errors import UnavailableError
from router.lanes.base import Host
from router.lanes.hermes import delegation
from router.lanes.routing import lanes
from router.runs.confine import shut_cache
from router.runs.preflight import Installed, installed
from router.system.files import short_hash


@frozen
class Channel:
    receipt: Receipt | None = None
    """The probe's receipt, whose `child` layer has the evidence. None before any probe."""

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
    """Return the cached result for the installed version. This runs no probe of the channel."""
    if any(_cache_folder(config).glob("*.json")):  # else there is no need to ask for the version
        with suppress(UnavailableError, ReceiptError):
            return Channel(load(_cache_file(config, _installed(config))))
    return Channel()


def probe_channel(config: Config) -> Channel:
    """Probe the installed Hermes, offline and in a scratch home, and cache the result."""
    from router.gsd.channel_probe import probe  # it loads the scripted provider

    hermes = _installed(config)
    receipt = probe(lanes(config)[delegation.LANE], hermes, config.environ)
    with suppress(OSError):  # with nothing cached, the channel counts as unavailable
        write_atomically(_cache_file(config, hermes), receipt.model_dump_json(indent=2))
    return Channel(receipt)


def _installed(config: Config) -> Installed:
    host = Host(cwd=config.directory, environ=config.environ)
    return installed(lanes(config)[delegation.LANE], host)


def _cache_folder(config: Config) -> Path:
    return shut_cache(config.environ) / "delegation"


def _cache_file(config: Config, hermes: Installed) -> Path:
    # A fork may share its version number with the original, so the program's place counts too.
    identity = f"{Path(hermes.path).resolve()} {hermes.version}"
    return _cache_folder(config) / f"{short_hash(identity, 16)}.json"
