"""One call to a forecast service, and what its answer means for the next."""

import asyncio
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus

from controller.api.sources import Solcast, Source
from controller.errors import UserError
from controller.forecasts.services import catalogue, solcast
from controller.forecasts.services.replies import seconds
from controller.kube.secrets import Secrets
from controller.outbound import Access, RemoteError, Reply, access_to, send
from policies.model.series import Series

CALL_SECONDS = 30.0
MAX_REPLY_MIB = 2
# How long to stay away after a 429: if it does not say, and at most.
DEFAULT_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 3600.0, 86_400.0


class RateLimited(RemoteError):
    def __init__(self, until: float) -> None:
        super().__init__("the service says that its rate limit is used up")
        self.until = until


async def access_for(source: Source, secrets: Secrets) -> Access:
    access = await access_to(catalogue.address(source), source.secret_ref, secrets)
    if catalogue.terms_of(source).needs_token and not access.token:
        raise RemoteError("this service needs a secretRef to a Secret with a token")
    return access


async def fetch(source: Source, access: Access, now: float) -> Series:
    request = catalogue.request(source, access.token, now)
    reply = await send(request, access.tls, CALL_SECONDS, MAX_REPLY_MIB)
    if reply.status == HTTPStatus.TOO_MANY_REQUESTS:
        if isinstance(source.service, Solcast) and solcast.is_merely_busy(reply):
            raise RemoteError("the service is busy")
        raise RateLimited(min(_retry_at(reply, now), now + MAX_PAUSE_SECONDS))
    if reply.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise RemoteError(f"the service answered HTTP {reply.status}; check the token")
    if reply.status != HTTPStatus.OK:
        raise RemoteError(f"the service answered HTTP {reply.status}")
    try:
        return await asyncio.to_thread(catalogue.read, source, reply.document, now)
    except UserError as error:
        raise RemoteError(f"the reply is odd: {error}") from error
    except ModuleNotFoundError as error:
        raise RemoteError(
            "panels need Wattshed's [weather] extra, which is not installed"
        ) from error


def _retry_at(reply: Reply, now: float) -> float:
    header = reply.headers.get("Retry-After", "")
    with suppress(ValueError, OverflowError):
        return now + int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp()
    with suppress(LookupError, TypeError, ValueError):
        return seconds(reply.document["message"]["ratelimit"]["retry-at"], UTC)  # Forecast.Solar
    return now + DEFAULT_PAUSE_SECONDS
