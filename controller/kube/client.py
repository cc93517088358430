"""Requests to the API server: paced, backed off when it asks, and stopped on losing the lead."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from http import HTTPStatus
from pathlib import Path
from typing import Self

import aiohttp
import orjson

from controller.errors import UserError
from controller.kube.credentials import Credentials, load_credentials
from controller.kube.resources import Raw

JSON = "application/json"
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"

REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=30)
TOKEN_SECONDS = 30.0  # the kubelet rotates a token minutes before it expires
# A larger page of pods has so many objects that parsing each sets off the garbage collector.
PAGE_SIZE = 200
WRITES_IN_FLIGHT = 32  # enough to keep an API server busy; more only queue there
ATTEMPTS_WHEN_BUSY = 10  # as client-go

Params = Mapping[str, str]


class ApiError(UserError):
    """A request that failed. `status` is 0 if there was no answer, so a write may have landed."""

    def __init__(
        self, status: int, message: str, reason: str = "", causes: tuple[str, ...] = ()
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.reason, self.causes = status, message, reason, causes

    @classmethod
    def from_status(cls, status: Raw) -> Self:
        causes = (status.get("details") or {}).get("causes") or ()
        reasons = tuple(cause.get("reason", "") for cause in causes)
        return cls(status["code"], status.get("message", ""), status.get("reason", ""), reasons)

    @property
    def not_found(self) -> bool:
        return self.status == HTTPStatus.NOT_FOUND

    @property
    def conflict(self) -> bool:
        return self.status == HTTPStatus.CONFLICT


class Overloaded(ApiError):
    """The API server asks this client to slow down."""


class WritesStopped(ApiError):
    """The write was never sent, because this replica is not the leader."""

    def __init__(self) -> None:
        super().__init__(0, "this replica is not the leader")


class Api:
    """Paths come from `Resource.path`. Every failure is an ApiError."""

    def __init__(
        self,
        credentials: Credentials,
        session: aiohttp.ClientSession,
        writes_per_second: float = 0.0,
    ) -> None:
        # Asked just before each write is sent, and to be asked before switching a node.
        self.may_write: Callable[[], bool] = lambda: True
        self.writes = 0
        self.credentials, self._session = credentials, session
        self._write_interval = 1 / writes_per_second if writes_per_second else 0.0
        self._write_slots = asyncio.Semaphore(WRITES_IN_FLIGHT)
        self._next_write_at = self._busy_until = self._token_expires_at = 0.0
        self._token: dict[str, str] = {}
        self._token_lock, self._second_chance = asyncio.Lock(), asyncio.Lock()

    @property
    def backlogged(self) -> bool:
        """Whether another write would have to wait for those in flight."""
        return self._write_slots.locked()

    def unhindered(self) -> Self:
        """A client for the Lease, whose writes wait behind no others and are never stopped."""
        return type(self)(self.credentials, self._session)

    async def get(self, path: str, params: Params | None = None) -> Raw:
        return await self._request("GET", path, params)

    async def find(self, path: str) -> Raw | None:
        """The object, or None if there is none."""
        try:
            return await self.get(path)
        except ApiError as error:
            if error.not_found:
                return None
            raise

    async def pages(self, path: str, params: Params | None = None) -> AsyncIterator[Raw]:
        """One consistent list, a page at a time."""
        query = {**(params or {}), "limit": str(PAGE_SIZE)}
        while True:
            page = await self.get(path, query)
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    async def items(self, path: str, params: Params | None = None) -> list[Raw]:
        return [item async for page in self.pages(path, params) for item in page["items"] or ()]

    async def create(self, path: str, body: Raw) -> Raw:
        return await self._write("POST", path, body, JSON)

    async def replace(self, path: str, body: Raw) -> Raw:
        return await self._write("PUT", path, body, JSON)

    async def store(self, path: str, body: Raw) -> Raw:
        """Replace an object that only we write, or create it."""
        try:
            return await self.replace(path, body)
        except ApiError as error:
            if not error.not_found:
                raise
        return await self.create(path.rpartition("/")[0], body)

    async def patch(self, path: str, body: Raw, kind: str = MERGE) -> Raw:
        return await self._write("PATCH", path, body, kind)

    async def delete(self, path: str, options: Raw | None = None) -> Raw:
        return await self._write("DELETE", path, options or {}, JSON)

    async def stream(self, path: str, params: Params, silence: float) -> AsyncGenerator[list[Raw]]:
        """A watch's events as they arrive. It fails after `silence` seconds without a byte."""
        timeout = aiohttp.ClientTimeout(connect=silence, sock_read=silence)
        async with self._open("GET", path, params, None, JSON, timeout) as response:
            if not response.ok:
                raise await self._failure(response)
            unfinished = b""
            async for chunk in response.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield [orjson.loads(line) for line in lines if line]

    async def _write(self, method: str, path: str, body: Raw, kind: str) -> Raw:
        async with self._write_slots:
            if self._write_interval:
                # Unused allowance is kept for a second, so that a short burst is not delayed.
                now = time.monotonic()
                self._next_write_at = max(self._next_write_at, now - 1) + self._write_interval
                await asyncio.sleep(self._next_write_at - now)
            return await self._request(method, path, None, orjson.dumps(body), kind)

    async def _request(
        self,
        method: str,
        path: str,
        params: Params | None,
        body: bytes | None = None,
        kind: str = JSON,
    ) -> Raw:
        attempt = 0
        while True:
            try:
                # Those that were turned away go back one at a time, or they would be again.
                async with (
                    self._second_chance if attempt else nullcontext(),
                    self._open(method, path, params, body, kind, REQUEST_TIMEOUT) as response,
                ):
                    if not response.ok:
                        # Kept in no variable, as that would tie it to its own traceback.
                        raise await self._failure(response)
                    reply: Raw = orjson.loads(await response.read())
                    return reply
            except Overloaded:
                if (attempt := attempt + 1) == ATTEMPTS_WHEN_BUSY:
                    raise

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        params: Params | None,
        body: bytes | None,
        kind: str,
        limits: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if (pause := self._busy_until - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        headers = {"Content-Type": kind, **await self._authorization()}
        if method != "GET":
            if not self.may_write():
                raise WritesStopped
            self.writes += 1
        server, settings = self.credentials.server, self.credentials.configuration
        try:
            async with self._session.request(
                method,
                server + path,
                params=params,
                data=body,
                headers=headers,
                timeout=limits,
                server_hostname=settings.tls_server_name,
                proxy=settings.proxy,
            ) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as error:
            cause = str(error) or "timed out"
            if isinstance(error, aiohttp.ClientHttpProxyError):  # its text has the proxy's password
                cause = f"its proxy answered {error.status}; see HTTPS_PROXY and NO_PROXY"
            raise ApiError(0, f"no answer from the API server at {server}: {cause}") from None

    async def _authorization(self) -> dict[str, str]:
        if time.monotonic() >= self._token_expires_at:
            async with self._token_lock:
                if time.monotonic() >= self._token_expires_at:
                    value = await asyncio.to_thread(self.credentials.authorization)
                    self._token = {"Authorization": value} if value else {}
                    self._token_expires_at = time.monotonic() + TOKEN_SECONDS
        return self._token

    async def _failure(self, response: aiohttp.ClientResponse) -> ApiError:
        text = await response.text(errors="replace")
        kind = Overloaded if _asks_to_slow_down(response) else ApiError
        if kind is Overloaded:
            asked = response.headers.get("Retry-After", "")
            self._busy_until = time.monotonic() + (int(asked) if asked.isdigit() else 1)
        elif response.status == HTTPStatus.UNAUTHORIZED:
            self._token_expires_at = 0.0
        if response.content_type == JSON:
            return kind.from_status({**orjson.loads(text), "code": response.status})
        return kind(response.status, f"{response.url.path}: {text.strip()[:200]}")


def _asks_to_slow_down(response: aiohttp.ClientResponse) -> bool:
    """Flow control answers in plain text. A 429 with a Status, for a write, is a verdict on that
    write alone: by a disruption budget, an admission webhook or the limit on Events."""
    verdict = response.method != "GET" and response.content_type == JSON
    return response.status == HTTPStatus.TOO_MANY_REQUESTS and not verdict


@asynccontextmanager
async def connect(
    kubeconfig: Path | str | None = None,
    context: str | None = None,
    writes_per_second: float = 0.0,
) -> AsyncIterator[Api]:
    """A client for the length of a block. A rate of 0 sets no limit."""
    credentials = load_credentials(kubeconfig, context)
    connector = aiohttp.TCPConnector(ssl=credentials.tls(), limit=0)
    # The API server names the field manager after the user agent. Compressing costs both
    # ends more than it saves inside a cluster.
    headers = {"User-Agent": "wattshed", "Accept": JSON, "Accept-Encoding": "identity"}
    async with aiohttp.ClientSession(
        connector=connector, headers=headers, cookie_jar=aiohttp.DummyCookieJar()
    ) as session:
        yield Api(credentials, session, writes_per_second)
