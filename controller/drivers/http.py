"""JSON over HTTP to a device that may be slow, broken, or not what it claims."""

import ssl
from collections.abc import Mapping
from functools import lru_cache
from http import HTTPStatus
from typing import Any

import aiohttp
import orjson

from controller.api.driver import DriverSpec
from controller.drivers.base import DriverError, Refused

MAX_REPLY_BYTES = 4 * 2**20

Document = dict[str, Any]


class JsonService:
    """Each request has its own connection: BMCs allow only a few, and drop idle ones unsaid."""

    def __init__(self, spec: DriverSpec, authorization: str | None) -> None:
        self._tls = False if spec.insecure_skip_verify else _trusting(spec.ca)
        self._headers = {"Accept": "application/json"}
        if authorization is not None:
            if not authorization.isprintable():
                raise Refused("the token holds a line break or another control character")
            self._headers["Authorization"] = authorization

    async def get(self, url: str) -> Document:
        try:
            document = orjson.loads(await self.send("GET", url))
        except orjson.JSONDecodeError:
            document = None
        if not isinstance(document, dict):
            raise DriverError(f"GET {url} did not answer with a JSON object")
        return document

    async def send(self, method: str, url: str, body: Mapping[str, str] | None = None) -> bytes:
        # A redirect is not followed, since it could lead the credentials elsewhere. Neither a
        # reply's text nor a parser's complaint about it is quoted, since it could echo them.
        try:
            async with (
                aiohttp.ClientSession(headers=self._headers) as session,
                session.request(
                    method, url, json=body, ssl=self._tls, allow_redirects=False
                ) as response,
            ):
                _require_success(f"{method} {url}", response.status)
                return await _bounded(response, url)
        except aiohttp.ClientConnectorCertificateError as error:
            problem = getattr(error.certificate_error, "verify_message", "it is invalid")
            message = f"the certificate of {url} is not trusted ({problem}); set driver.ca"
            raise Refused(message) from None
        except aiohttp.ClientConnectorError as error:
            raise Refused(f"cannot connect to {url}: {error.strerror}") from None
        except (aiohttp.ClientError, UnicodeError) as error:
            raise DriverError(f"{method} {url} failed: {type(error).__name__}") from None


def _require_success(request: str, status: int) -> None:
    if status < HTTPStatus.MULTIPLE_CHOICES:
        return
    message = f"{request} answered {status}"
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        message += "; check the credentials in driver.secretRef and what they may do"
    raise Refused(message) if status < HTTPStatus.INTERNAL_SERVER_ERROR else DriverError(message)


async def _bounded(response: aiohttp.ClientResponse, url: str) -> bytes:
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        if len(content) > MAX_REPLY_BYTES:
            raise DriverError(f"{url} answered with more than {MAX_REPLY_BYTES // 2**20} MiB")
    return bytes(content)


@lru_cache(maxsize=32)
def _trusting(ca: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cadata=ca)
    except (ssl.SSLError, TypeError, ValueError):
        raise Refused("driver.ca holds no PEM certificate") from None
