"""Calls to the addresses that an envelope names: Prometheus and the forecast services.

Whoever writes an envelope chooses both the address and the name of a Secret, and need not be
allowed to read Secrets. So the Secret itself must name the one address that it may be sent to,
redirects are not followed, and no message repeats a URL's path or query, which may hold a key.
"""

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson

from controller.api.base import SecretRef
from controller.errors import UserError
from controller.kube.secrets import Secrets

CONSENT_KEY = "sendTo"


class FeedError(UserError):
    """A source of measurements or forecasts gave nothing usable. Safe to show in a status."""


@dataclass(frozen=True, slots=True)
class Access:
    token: str | None = field(default=None, repr=False)
    ca: str | None = None


@dataclass(frozen=True, slots=True)
class Request:
    url: str = field(repr=False)
    params: Mapping[str, str] = field(default_factory=dict, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    document: Any  # None if the body is not JSON


async def access_to(url: str, secret: SecretRef | None, secrets: Secrets) -> Access:
    if secret is None:
        return Access()
    values = await secrets.read(secret.name)
    name = f"Secret {secrets.namespace}/{secret.name}"
    if values.get(CONSENT_KEY, "").strip().rstrip("/") != url.rstrip("/"):
        raise FeedError(f"{name} is not used unless its key {CONSENT_KEY} is {url}")
    access = Access(values.get("token", "").strip() or None, values.get("ca.crt"))
    if not (access.token or access.ca):
        raise FeedError(f"{name} has neither the key token nor ca.crt")
    if access.token and not (access.token.isascii() and access.token.isprintable()):
        raise FeedError(f"the token in {name} is not one line of ASCII")
    return access


def open_session() -> aiohttp.ClientSession:
    """Without cookies, which would pass from one envelope's calls to another's."""
    return aiohttp.ClientSession(
        headers={"User-Agent": "wattshed", "Accept": "application/json"},
        cookie_jar=aiohttp.DummyCookieJar(),
    )


async def get_json(
    session: aiohttp.ClientSession, request: Request, ca: str | None, seconds: float, max_mib: int
) -> Reply:
    body = bytearray()
    try:
        async with session.get(
            request.url,
            params=request.params,
            headers=request.headers,
            ssl=_trusting(ca) if ca else True,
            proxy=_proxy_for(request.url),
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=seconds),
        ) as response:
            async for chunk in response.content.iter_chunked(2**16):
                body += chunk
                if len(body) > max_mib * 2**20:
                    raise FeedError(f"the reply is larger than the limit of {max_mib} MiB")
    except TimeoutError:
        raise FeedError(f"no answer within {seconds:g} s") from None
    except (aiohttp.ClientError, ssl.SSLError, ValueError) as error:
        raise FeedError(_cause(error)) from None  # the error's own text holds the whole URL
    try:
        return Reply(response.status, response.headers, orjson.loads(body))
    except orjson.JSONDecodeError:
        return Reply(response.status, response.headers, None)


def _proxy_for(url: str) -> str | None:
    """By HTTPS_PROXY and NO_PROXY. aiohttp's `trust_env` would also send ~/.netrc's passwords."""
    parts = urlsplit(url)
    if parts.scheme != "https" or proxy_bypass(parts.netloc):
        return None
    return getproxies().get("https")


@lru_cache(maxsize=16)
def _trusting(ca: str) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=ca)


def _cause(error: Exception) -> str:
    match error:
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed; a private CA goes in the Secret as ca.crt"
        case ssl.SSLError():
            return "the Secret's ca.crt is not a PEM certificate"
        case aiohttp.ClientConnectorDNSError():
            return f"cannot resolve {error.host}"
        case aiohttp.ClientConnectorError():
            return f"cannot connect to {error.host}:{error.port}: {os.strerror(error.errno or 0)}"
        case _:
            return f"the request failed ({type(error).__name__})"
