"""Make the tap's TLS certificate, signed by a new root whose key is then thrown away."""

import secrets
import ssl
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

from attrs import frozen
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from router.wire.network import Origin

_PEM = serialization.Encoding.PEM
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


@frozen
class Identity:
    """A TLS server's context, and the root certificate that a client must trust."""

    root_pem: str
    server: ssl.SSLContext


def issue(origins: Iterable[Origin]) -> Identity:
    """Make a root that is valid only for these hosts, and a server certificate for them."""
    hosts = {origin.host: origin.address for origin in origins}
    names = [x509.IPAddress(ip) if ip else x509.DNSName(host) for host, ip in hosts.items()]
    permitted = [
        x509.IPAddress(ip_network(ip)) if ip else x509.DNSName(host.removeprefix("*."))
        for host, ip in hosts.items()
    ]
    root_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer = _name(f"modelbind run {secrets.token_hex(4)}")
    root = (
        _certificate(issuer, root_key, issuer, root_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .add_extension(x509.NameConstraints(permitted, None), critical=True)
        .sign(root_key, hashes.SHA256())
    )
    leaf = (
        _certificate(_name("modelbind tap"), key, issuer, root_key)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
        .sign(root_key, hashes.SHA256())
    )
    return Identity(root.public_bytes(_PEM).decode(), _server_context(leaf, key))


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common)])


def _certificate(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    issuer: x509.Name,
    issuer_key: ec.EllipticCurvePrivateKey,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    # Python 3.13 rejects a chain without these two identifiers.
    own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=30))
        .add_extension(own, critical=False)
        .add_extension(signer, critical=False)
    )


def _server_context(leaf: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    # `ssl` loads keys from files only, so the file is encrypted with a password that is not kept.
    password = secrets.token_hex().encode()
    locked = serialization.BestAvailableEncryption(password)
    with tempfile.NamedTemporaryFile() as file:
        file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, locked))
        file.write(leaf.public_bytes(_PEM))
        file.flush()
        context.load_cert_chain(file.name, password=password)
    return context
