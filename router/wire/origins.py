"""Where a request goes."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from attrs import frozen

_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


@frozen(order=True)
class Origin:
    host: str
    """`*.example.com` stands for the names one level below."""
    port: int = 443
    tls: bool = True

    @classmethod
    def of(cls, url: str) -> "Origin":
        """Raises ValueError, whose message never holds the URL: it may carry a password."""
        try:
            parts = urlsplit(url.strip())
            host = (parts.hostname or "").rstrip(".").encode("idna").decode()
            origin = cls(host, parts.port or _DEFAULT_PORTS[parts.scheme], parts.scheme[-1] == "s")
        except (KeyError, ValueError):
            raise ValueError("not an http:// or https:// URL") from None
        if not host:
            raise ValueError("a URL without a host")
        return origin

    @property
    def address(self) -> IPv4Address | IPv6Address | None:
        try:
            return ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return self.address.is_loopback if self.address else self.host == "localhost"

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return self.authority.removesuffix(":443" if self.tls else ":80")


def find(wanted: Origin, among: Iterable[Origin]) -> Origin | None:
    """`wanted`, with the scheme it is listed under, since a CONNECT does not give one."""
    names = (wanted.host, "*." + wanted.host.partition(".")[2])
    for listed in among:
        if listed.host in names and listed.port == wanted.port:
            return Origin(wanted.host, wanted.port, listed.tls)
    return None
