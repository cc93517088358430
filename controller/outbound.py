"""The HTTP client for all but the API server: BMCs, webhooks, Prometheus and forecast services.

Whoever writes a custom resource chooses both an address and the name of a Secret, and need not be
allowed to read Secrets. So credentials never leave the origin that they were given for. No message
repeats a reply, or a URL's path or query, since those may hold a key.
"""

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import aiohttp
import orjson
from yarl import URL

from controller.api.base import SecretRef
from controller.errors import UserError
from controller.kube.secrets import Secrets
from controller.proxy import proxy_for

CONSENT_KEY = "sendTo"
MAX_REDIRECTS = 3
HEADERS = {"User-Agent": "wattshed", "Accept": "application/json"}


class RemoteError(UserError):
    """A remote service gave nothing usable. Safe to show in a status."""


class NotSent(RemoteError):
    """The request never left, so it had no effect."""


@dataclass(frozen=True, slots=True)
class Tls:
    """Which certificates are accepted. Default: those that the system's CAs have signed."""

    ca: str | None = None
    fingerprint: str | None = None  # the SHA-256 of the only one, whatever its names and dates
    insecure: bool = False
    setting: str = "the Secret's ca.crt"  # where the user changes this


@dataclass(frozen=True, slots=True)
class Access:
    token: str | None = field(default=None, repr=False)
    tls: Tls = Tls()
    secret: Mapping[str, str] = field(default_factory=dict, repr=False)  # all of its keys


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    url: str
    params: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    method: str = "GET"
    body: Mapping[str, Any] | None = None
    form: Mapping[str, str] | None = None  # in place of a body of JSON
    direct: bool = False  # whatever HTTPS_PROXY says


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    document: Any  # None if the body is not JSON
    body: bytes = field(repr=False)


def bearer(token: str | None) -> dict[str, str]:
    """The header that presents a token, if there is one."""
    return {"Authorization": f"Bearer {token}"} if token else {}


async def access_to(
    url: str, secret: SecretRef | None, secrets: Secrets, login: str | None = None
) -> Access:
    """The token and CA in an envelope's Secret, which must name the address that it is for.

    `login` is a key that may stand in for the token.
    """
    if secret is None:
        return Access()
    values = await secrets.read(secret.name)
    name = f"Secret {secrets.namespace}/{secret.name}"
    if values.get(CONSENT_KEY, "").strip().rstrip("/") != url.rstrip("/"):
        raise RemoteError(f"{name} is not used unless its key {CONSENT_KEY} is {url}")
    token, ca = values.get("token", "").strip() or None, values.get("ca.crt")
    if not (token or ca or login in values):
        raise RemoteError(f"{name} has neither the key {login or 'token'} nor ca.crt")
    if token and not (token.isascii() and token.isprintable()):
        raise RemoteError(f"the token in {name} is not one line of ASCII")
    return Access(token, Tls(ca), values)


async def send(request: Request, tls: Tls, seconds: float, max_mib: int) -> Reply:
    """Send a request, following redirects within its origin. Each may take `seconds`.

    It gets a connection of its own: BMCs allow only a few, and drop idle ones without notice.
    """
    try:
        url = URL(request.url).extend_query(request.params)
        proxy = None if request.direct else proxy_for(request.url)
        if tls.fingerprint and url.scheme != "https":
            raise NotSent("a certificate is pinned, so the address must begin with https://")
        async with aiohttp.ClientSession(
            headers={**HEADERS, **request.headers}, timeout=aiohttp.ClientTimeout(seconds)
        ) as session:
            for _ in range(MAX_REDIRECTS + 1):
                async with session.request(
                    request.method,
                    url,
                    json=request.body,
                    data=request.form,
                    ssl=_verifier(tls),
                    proxy=proxy,
                    allow_redirects=False,
                ) as response:
                    reply = await _read(response, max_mib)
                if (target := _redirect(request.method, url, reply)) is None:
                    break
                url = target
            return reply
    except TimeoutError:
        raise RemoteError(f"no answer within {seconds:g} s") from None
    except (aiohttp.ClientError, ValueError) as error:  # its own text holds the whole URL
        raise _failure(error, tls) from None


async def _read(response: aiohttp.ClientResponse, max_mib: int) -> Reply:
    body = bytearray()
    async for chunk in response.content.iter_chunked(2**16):
        body += chunk
        if len(body) > max_mib * 2**20:
            raise RemoteError(f"the reply is larger than the limit of {max_mib} MiB")
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        document = None
    return Reply(response.status, response.headers, document, bytes(body))


def _redirect(method: str, url: URL, reply: Reply) -> URL | None:
    """Where to ask again. After a 301 or 302 a command may have been carried out already."""
    repeatable = (301, 302, 307, 308) if method == "GET" else (307, 308)
    if reply.status not in repeatable or "Location" not in reply.headers:
        return None
    target = url.join(URL(reply.headers["Location"]))
    same_origin = (target.scheme, target.host, target.port) == (url.scheme, url.host, url.port)
    return target if same_origin else None


@lru_cache(maxsize=64)
def _verifier(tls: Tls) -> ssl.SSLContext | aiohttp.Fingerprint | bool:
    if tls.fingerprint:
        return aiohttp.Fingerprint(bytes.fromhex(tls.fingerprint.replace(":", "")))
    if tls.insecure or not tls.ca:
        return not tls.insecure
    try:
        return ssl.create_default_context(cadata=tls.ca)
    except (ssl.SSLError, TypeError, ValueError):
        raise NotSent(f"the CA is not a PEM certificate; see {tls.setting}") from None


def _failure(error: Exception, tls: Tls) -> RemoteError:
    match error:
        case aiohttp.ServerFingerprintMismatch():
            found = error.got.hex(":").upper()
            return NotSent(f"the certificate is not the pinned one, but {found}")
        case aiohttp.ClientConnectorCertificateError():
            problem = getattr(error.certificate_error, "verify_message", "it is invalid")
            return NotSent(f"the certificate is not trusted ({problem}); see {tls.setting}")
        case aiohttp.ClientSSLError():
            return NotSent("the TLS handshake failed")
        case aiohttp.ClientProxyConnectionError() | aiohttp.ClientHttpProxyError():
            return NotSent("HTTPS_PROXY gave no connection; a local address belongs in NO_PROXY")
        case aiohttp.ClientConnectorDNSError():
            return NotSent(f"cannot resolve {error.host}")
        case aiohttp.ClientConnectorError():
            cause = os.strerror(error.errno or 0)
            return NotSent(f"cannot connect to {error.host}:{error.port}: {cause}")
        case _:
            return RemoteError(f"the request failed ({type(error).__name__})")
