"""One call to a service, and what its answer means for the next."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus

from controller.api.sources import File, OpenAdr, Solcast, Source
from controller.errors import UserError
from controller.files import MIB
from controller.forecasts.fetching import download
from controller.forecasts.fetching.vtn import CLIENT_ID, REFUSED, Vtn
from controller.forecasts.services import catalogue, openadr, solcast
from controller.forecasts.services.replies import seconds
from controller.kube.secrets import Secrets
from controller.outbound import Access, RemoteError, Reply, Request, access_to, send
from policies.model.series import Series

CALL_SECONDS = 30.0
MAX_REPLY_MIB = 2
MAX_PAUSE_SECONDS = 86_400.0  # after a 429


class RateLimited(RemoteError):
    def __init__(self, until: float) -> None:
        super().__init__("the service says that its rate limit is used up")
        self.until = until


async def access_for(source: Source, secrets: Secrets) -> Access:
    login = CLIENT_ID if isinstance(source.service, OpenAdr) else None
    access = await access_to(catalogue.address(source), source.secret_ref, secrets, login)
    if catalogue.terms_of(source).needs_token and not access.token:
        raise RemoteError("this service needs a secretRef to a Secret with a token")
    return access


async def fetch(source: Source, access: Access, now: float) -> Series:
    if isinstance(spec := source.service, File):
        request = download.request(spec, access.token)
    else:
        request = catalogue.request(source, access.token, now)
    reply = await _send(source, access, now, request)
    if reply.status in REFUSED:
        raise RemoteError(f"the service answered HTTP {reply.status}; check the token")
    if reply.status != HTTPStatus.OK:
        raise RemoteError(f"the service answered HTTP {reply.status}")
    try:
        return await asyncio.to_thread(_read, source, reply, now)
    except UserError as error:
        raise RemoteError(f"the reply is odd: {error}") from error
    except ModuleNotFoundError as error:
        extra = "weather" if (error.name or "").startswith("pvlib") else "files"
        raise RemoteError(f"it needs Wattshed's [{extra}] extra, which is not installed") from error


async def fetch_events(
    source: Source, vtn: Vtn, access: Access, known: Sequence[openadr.Window], now: float
) -> openadr.Events:
    events = await vtn.events(access, partial(_send, source, access, now))
    return await asyncio.to_thread(openadr.read, events, vtn.spec, known, now)


async def _send(source: Source, access: Access, now: float, request: Request) -> Reply:
    reply = await send(request, access.tls, CALL_SECONDS, MAX_REPLY_MIB)
    if reply.status != HTTPStatus.TOO_MANY_REQUESTS:
        return reply
    if isinstance(source.service, Solcast) and solcast.is_merely_busy(reply):
        raise RemoteError("the service is busy")
    until = _retry_at(reply, now) or now + catalogue.terms_of(source).pause_seconds
    raise RateLimited(min(until, now + MAX_PAUSE_SECONDS))


def _read(source: Source, reply: Reply, now: float) -> Series:
    if isinstance(spec := source.service, File):
        whole = download.read(spec, reply.body, catalogue.quantity_of(source), MAX_REPLY_MIB * MIB)
    else:
        whole = catalogue.read(source, reply, now)
    return catalogue.worth_keeping(whole, now)


def _retry_at(reply: Reply, now: float) -> float | None:
    header = reply.headers.get("Retry-After", "")
    with suppress(ValueError, OverflowError):
        return now + int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp()
    with suppress(LookupError, TypeError, ValueError):
        return seconds(reply.document["message"]["ratelimit"]["retry-at"], UTC)  # Forecast.Solar
    return None
