"""The webhook's certificates, made without cert-manager.

Replicas share certificate authorities through a Secret, and each signs its own server certificate.
The leader adds the next authority long before the last expires, and registers all of them. A
replica moves to a new one only once API servers have had time to learn of it, so there is no gap.
"""

import base64
import contextlib
import ipaddress
import ssl
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from controller.kube.resources import Raw

SECRET = "wattshed-webhook"
LIFETIME, RENEW_BEFORE = timedelta(days=365), timedelta(days=120)
SETTLING = timedelta(minutes=10)
CLOCK_SKEW = timedelta(hours=1)  # certificates are dated back by this


@dataclass(frozen=True)
class Authority:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey = field(compare=False, repr=False)

    @classmethod
    def made(cls, now: datetime) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name(f"wattshed-webhook-ca@{now.timestamp():.0f}")
        certificate = (
            _certificate(name, key, now - CLOCK_SKEW, now + LIFETIME)
            .issuer_name(name)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .sign(key, hashes.SHA256())
        )
        return cls(certificate, key)

    @property
    def made_at(self) -> datetime:
        return self.certificate.not_valid_before_utc + CLOCK_SKEW

    @property
    def expires_at(self) -> datetime:
        return self.certificate.not_valid_after_utc

    def certify(self, tls: ssl.SSLContext, host: str) -> None:
        """Give a server a new key, and a certificate for `host`. Open connections carry on."""
        key, own = ec.generate_private_key(ec.SECP256R1()), self.certificate
        certificate = (
            _certificate(_name("wattshed-webhook"), key, own.not_valid_before_utc, self.expires_at)
            .issuer_name(own.subject)
            .add_extension(x509.SubjectAlternativeName([_host(host)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self.key, hashes.SHA256())
        )
        with tempfile.NamedTemporaryFile() as file:  # the ssl module loads only from a file
            file.write(_pem(certificate, key))
            file.flush()
            tls.load_cert_chain(file.name)


def read_authorities(secret: Raw | None) -> list[Authority]:
    """Oldest first. An entry that cannot be read counts as absent, and so gets replaced."""
    found = []
    for text in ((secret or {}).get("data") or {}).values():
        with contextlib.suppress(ValueError, TypeError):
            pem = base64.b64decode(text)
            key = serialization.load_pem_private_key(pem, password=None)
            if isinstance(key, ec.EllipticCurvePrivateKey):
                found.append(Authority(x509.load_pem_x509_certificate(pem), key))
    return sorted(found, key=lambda each: each.made_at)


def secret_data(authorities: Sequence[Authority]) -> dict[str, str]:
    return {
        f"{each.certificate.serial_number:x}.pem": _base64(_pem(each.certificate, each.key))
        for each in authorities
    }


def ca_bundle(authorities: Sequence[Authority]) -> str:
    pem = serialization.Encoding.PEM
    return _base64(b"".join(each.certificate.public_bytes(pem) for each in authorities))


def renewed(authorities: Sequence[Authority], now: datetime) -> list[Authority]:
    """Drop those that are not valid now, and add one if the newest is near its end."""
    valid = _valid(authorities, now)
    if valid and valid[-1].expires_at - now > RENEW_BEFORE:
        return valid
    return [*valid, Authority.made(now)]


def signer(authorities: Sequence[Authority], now: datetime) -> Authority | None:
    """The newest that every API server knows by now; failing that, the one most likely known."""
    valid = _valid(authorities, now)
    settled = [each for each in valid if now - each.made_at >= SETTLING]
    return settled[-1] if settled else next(iter(valid), None)


def now_utc() -> datetime:
    return datetime.now(UTC)


def _valid(authorities: Sequence[Authority], now: datetime) -> list[Authority]:
    return [each for each in authorities if each.made_at - CLOCK_SKEW <= now < each.expires_at]


def _certificate(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, start: datetime, end: datetime
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(end)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _pem(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> bytes:
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    return certificate.public_bytes(pem) + private


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
