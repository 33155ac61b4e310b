"""The interface between the tap and a CLI, and helpers for a lane's `wire.py`."""

import configparser
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from attrs import field, frozen

from receipts.records import Source
from receipts.schema import CallClass
from router.errors import ConfigError, FailureKind
from router.lanes.base import Launch
from router.wire.network import Network, Origin, Proxy, exempts

if TYPE_CHECKING:  # a preview needs neither
    from router.lanes.caller import Caller
    from router.wire.request import ModelRequest

PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy")


@frozen
class Bypass:
    """A setting under which model requests would not come through the tap."""

    where: Source
    effect: str


@frozen(kw_only=True)
class Traffic:
    """Where a CLI sends its requests, and how it would connect without the tap."""

    model_hosts: Collection[Origin]
    network: Network
    environ: Mapping[str, str] = field(repr=False)
    """The variables that the CLI would have had, once its own settings are applied."""
    ca_variables: tuple[str, ...]
    """The variables that give the CLI a CA bundle."""
    sign_in_hosts: Collection[Origin] = ()
    """The hosts at which the CLI renews a login. Even a rehearsal lets it reach them."""
    env: Mapping[str, str | None] = field(factory=dict, repr=False)
    """Other variables that must be set for the tap."""
    bypass: Bypass | None = None


class WireSupport(Protocol):
    def traffic(self, launch: Launch) -> Traffic: ...

    async def classify(self, request: "ModelRequest", caller: "Caller") -> CallClass:
        """Tell the main loop's requests from subagents', side calls and other programs'."""


def first_set(environ: Mapping[str, str], *names: str) -> str:
    return next(filter(None, (environ.get(name, "").strip() for name in names)), "")


def proxy(environ: Mapping[str, str], *names: str) -> Proxy | None:
    """Return the proxy in the first of these variables that is set."""
    for name in names:
        if url := first_set(environ, name):
            try:
                return Proxy.of(url)
            except ValueError as error:
                raise ConfigError(
                    FailureKind.BAD_PROXY,
                    f"the tap cannot chain to this proxy: it is {error}",
                    fix="name an HTTP or HTTPS proxy, or run without wire proof",
                    where=Source(key=name),
                ) from None
    return None


def bypass_in(
    variables: Mapping[str, object], file: Path, hosts: Collection[Origin]
) -> Bypass | None:
    """Find a proxy variable in a file whose variables override those that modelbind sets."""
    for name, value in variables.items():
        exempt = name in NO_PROXY_VARIABLES and any(exempts(str(value), host) for host in hosts)
        if exempt or name in PROXY_VARIABLES:
            return Bypass(Source(file=str(file), key=name), "outranks the tap's proxy settings")
    return None


def paths(launch: Launch, *names: str) -> tuple[Path, ...]:
    """Make file names absolute as the CLI would, and drop the empty ones."""
    expanded = (f"{launch.home}{name[1:]}" if name.startswith("~/") else name for name in names)
    return tuple(launch.cwd / name for name in expanded if name)


def origins(*urls: object) -> set[Origin]:
    """Return the hosts of the valid URLs. The CLI itself reports an invalid one."""
    found = set()
    for url in urls:
        with suppress(ValueError):
            found.add(Origin.of(str(url)))
    return found


def bedrock_hosts(launch: Launch, env: Mapping[str, str]) -> set[Origin]:
    return origins(
        env.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
        *(f"https://bedrock-runtime.{name}.amazonaws.com" for name in _aws_regions(launch, env)),
        *(f"https://bedrock-mantle.{name}.api.aws" for name in _aws_regions(launch, env)),
    )


def vertex_hosts(*regions: str) -> set[Origin]:
    prefixes = ("", *(f"{region}-" for region in regions if region not in ("", "global")))
    return origins(*(f"https://{prefix}aiplatform.googleapis.com" for prefix in prefixes))


def cloud_sign_in_hosts(launch: Launch, env: Mapping[str, str]) -> set[Origin]:
    services = product(("sts", "oidc", "portal.sso"), _aws_regions(launch, env))
    aws = (f"{service}.{region}.amazonaws.com" for service, region in services)
    others = ("oauth2.googleapis.com", "sts.googleapis.com", "login.microsoftonline.com")
    return set(map(Origin, (*others, *aws)))


def _aws_regions(launch: Launch, env: Mapping[str, str]) -> set[str]:
    named = {value for name, value in env.items() if "AWS_" in name and name.endswith("_REGION")}
    profiles = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error, UnicodeError):
        profiles.read(paths(launch, env.get("AWS_CONFIG_FILE") or "~/.aws/config"), "utf-8-sig")
    named |= {section.get("region", "") for section in profiles.values()}
    return {"us-east-1", *filter(None, named)}
