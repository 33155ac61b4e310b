"""The network settings that a CLI would use without the tap: proxies and trusted certificates."""

import base64
import re
import ssl
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from urllib.parse import unquote, urlsplit

from attrs import field, frozen

_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


@frozen(order=True)
class Origin:
    """The host, port and scheme of a URL."""

    host: str
    """`*.example.com` stands for the names one level below."""
    port: int = 443
    tls: bool = True

    @classmethod
    def of(cls, url: str) -> "Origin":
        """Parse a URL. The ValueError for a bad one omits the URL, which may hold a password."""
        try:
            parts = urlsplit(url.strip())
            host = (parts.hostname or "").rstrip(".").encode("idna").decode()
            default_port = _DEFAULT_PORTS[parts.scheme]
            origin = cls(host, parts.port or default_port, tls=default_port == 443)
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


def find_origin(wanted: Origin, among: Iterable[Origin]) -> Origin | None:
    """Look `wanted` up by host and port. It gets the listed scheme, since a CONNECT has none."""
    names = (wanted.host, "*." + wanted.host.partition(".")[2])
    for listed in among:
        if listed.host in names and listed.port == wanted.port:
            return Origin(wanted.host, wanted.port, listed.tls)
    return None


@frozen
class Proxy:
    origin: Origin
    authorization: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, url: str) -> "Proxy":
        url = url.strip() if "://" in url else f"http://{url.strip()}"
        origin, parts = Origin.of(url), urlsplit(url)
        if parts.username is None:
            return cls(origin)
        return cls(origin, basic(unquote(parts.username), unquote(parts.password or "")))

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        return [(b"Proxy-Authorization", self.authorization.encode())] if self.authorization else []


@frozen
class ClientCertificate:
    certificate: Path
    key: Path | None = None
    password: str = field(default="", repr=False)


@frozen(kw_only=True)
class Network:
    """How the tap reaches other hosts."""

    http_proxy: Proxy | None = None
    https_proxy: Proxy | None = None
    no_proxy: str = ""
    roots: tuple[Path, ...] = ()
    """PEM files, or folders in OpenSSL's layout."""
    unverified: Collection[Origin] = ()
    """Hosts for which the user switched verification off."""
    client: ClientCertificate | None = None

    def proxy_for(self, origin: Origin) -> Proxy | None:
        if exempts(self.no_proxy, origin):
            return None
        return self.https_proxy if origin.tls else self.http_proxy

    def tls_context(self, verify: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["http/1.1"])
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if pem := bundle(*self.roots):
            context.load_verify_locations(cadata=pem)
        for folder in filter(Path.is_dir, self.roots):
            context.load_verify_locations(capath=folder)
        if self.client:
            context.load_cert_chain(self.client.certificate, self.client.key, self.client.password)
        return context


def basic(user: str, password: str) -> str:
    """The value of a header for HTTP Basic authentication."""
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def public_roots() -> Path:
    import certifi

    return Path(certifi.where())


def system_roots(environ: Mapping[str, str]) -> tuple[Path, ...]:
    """The file and folders of certificates that OpenSSL would trust."""
    built_in = ssl.get_default_verify_paths()
    file = environ.get("SSL_CERT_FILE") or built_in.openssl_cafile
    folders = environ.get("SSL_CERT_DIR") or built_in.openssl_capath
    return tuple(map(Path, (file, *filter(None, folders.split(":")))))


def bundle(*files: Path) -> str:
    """The PEM text of these files' certificates, each once. Like the CLIs, skip a missing file."""
    found: list[bytes] = []
    for file in files:
        with suppress(OSError):
            found += _CERTIFICATE.findall(file.read_bytes().replace(b"\r", b""))
    return "".join(f"{block.decode('ascii', 'ignore')}\n" for block in dict.fromkeys(found))


def exempts(no_proxy: str, origin: Origin) -> bool:
    """Whether NO_PROXY covers `origin`. It has no standard, so every CLI's forms are accepted."""
    return any(_covers(entry, origin) for entry in no_proxy.lower().replace(",", " ").split())


def _covers(entry: str, origin: Origin) -> bool:
    if origin.address:
        with suppress(ValueError):
            return origin.address in ip_network(entry.strip("[]"), strict=False)
    name = entry.lstrip("*.")
    spellings = (f".{origin.host}", f".{origin.authority}")
    return entry == "*" or any(spelling.endswith(f".{name}") for spelling in spellings)
