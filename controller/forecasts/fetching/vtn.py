"""Asks an OpenADR 3 server, a VTN, for a token and then for every page of its events."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from controller.api.sources import OpenAdr
from controller.outbound import Access, RemoteError, Reply, Request, bearer

PAGE = 50  # the most that the protocol allows
MAX_EVENTS, MAX_MIB = 2000, 8
REFUSED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
CLIENT_ID, CLIENT_SECRET = "clientId", "clientSecret"

Send = Callable[[Request], Awaitable[Reply]]


class Vtn:
    """Keeps its token, in memory only, until that is refused."""

    def __init__(self, base: str, spec: OpenAdr) -> None:
        self._base, self.spec = base, spec
        self._token: str | None = None

    async def events(self, access: Access, send: Send) -> list[Any]:
        """All of them or an error, since an event that is missing counts as cancelled."""
        events: dict[str, Any] = {}
        size = 0
        while len(events) <= MAX_EVENTS and size <= MAX_MIB * 2**20:
            # Pages overlap by one, so that a deletion meanwhile hides no other event.
            reply = await self._page(max(len(events) - 1, 0), access, send)
            page, seen = reply.document, len(events)
            if not (isinstance(page, list) and all(_has_id(event) for event in page)):
                raise RemoteError("the reply is odd: it is not a list of events")
            events |= {str(event["id"]): event for event in page}
            size += len(reply.body)
            if len(events) == seen:  # a short page proves nothing, as a server may choose its size
                return list(events.values())
        raise RemoteError(f"it lists more than the limit of {MAX_EVENTS:,} events or {MAX_MIB} MiB")

    async def _page(self, skip: int, access: Access, send: Send) -> Reply:
        query = {**self.spec.query, "skip": str(skip), "limit": str(PAGE)}

        async def ask(token: str | None) -> Reply:
            return await send(Request(f"{self._base}/events", query, bearer(token)))

        if CLIENT_ID not in access.secret:
            return _accepted(await ask(access.token))
        if self._token and (reply := await ask(self._token)).status not in REFUSED:
            return _accepted(reply)
        self._token = None
        self._token = await self._log_in(access, send)
        return _accepted(await ask(self._token))

    async def _log_in(self, access: Access, send: Send) -> str:
        """Only the Secret may name another server for this, since that one gets the password."""
        secret = {key: value.strip() for key, value in access.secret.items()}
        form = {
            "grant_type": "client_credentials",
            "client_id": secret[CLIENT_ID],
            "client_secret": secret.get(CLIENT_SECRET, ""),
            **({"scope": secret["scope"]} if secret.get("scope") else {}),
        }
        url = secret.get("tokenUrl") or f"{self._base}/auth/token"
        reply = await send(Request(url, method="POST", form=form))
        with suppress(LookupError, TypeError, AttributeError):
            token = reply.document["access_token"]
            if reply.status == HTTPStatus.OK and token and token.isascii() and token.isprintable():
                return str(token)
        is_refusal = reply.status in (HTTPStatus.BAD_REQUEST, *REFUSED)
        advice = f"; check {CLIENT_ID} and {CLIENT_SECRET}" if is_refusal else ""
        raise RemoteError(f"the login gave no token (HTTP {reply.status}){advice}")


def _has_id(event: Any) -> bool:
    return isinstance(event, dict) and isinstance(event.get("id"), str | int)


def _accepted(reply: Reply) -> Reply:
    if reply.status != HTTPStatus.OK:
        advice = "; check the Secret and its scope" if reply.status in REFUSED else ""
        raise RemoteError(f"the service answered HTTP {reply.status}{advice}")
    return reply
