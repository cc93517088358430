"""List and watch one kind of object, handing each change on and keeping none of them."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from http import HTTPStatus

from controller.background import contained, repeat
from controller.kube.client import Api, ApiError, Params
from controller.kube.resources import Raw, Resource, key_of

log = logging.getLogger(__name__)

# The server is asked to end each watch this soon. A clean end proves that the connection was
# alive, so one that says nothing for longer has stalled.
WATCH_SECONDS = 15
GRACE_SECONDS = 5
# After a failure the first watch is short, since only its end shows that we have caught up.
CATCH_UP_SECONDS = 1
LONGEST_RETRY_SECONDS = 5.0
# How often to look for an optional kind that the cluster does not serve.
ABSENT_SECONDS = 60.0


class Watch:
    """Calls `put(raw)` for each new or changed object and `remove(key)` for each that is gone.

    A deleted object's last state is put first, when the server sends it. An object that was
    replaced under the same name is removed before its successor is put.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource,
        put: Callable[[Raw], object],
        remove: Callable[[str], object],
        *,
        params: Params | None = None,
        optional: bool = False,
        seconds: int = WATCH_SECONDS,
    ) -> None:
        self.resource = resource
        self.synced = asyncio.Event()  # set once the first list has been handed on
        self.failure: ApiError | None = None  # why it is not following the cluster
        self._api, self._put, self._remove = api, put, remove
        self._params, self._optional, self._seconds = dict(params or {}), optional, seconds
        self._known: dict[str, tuple[int, str]] = {}  # the hash of its uid, and its version
        self._version: str | None = None
        self._heard_at = 0.0

    @property
    def stale(self) -> bool:
        """Whether changes may have been missed."""
        if self.failure is not None:
            return not self._absent
        silence = time.monotonic() - self._heard_at
        return self._version is None or silence > self._seconds + GRACE_SECONDS

    async def run(self) -> None:
        """Follow the cluster until cancelled."""
        await repeat("watch", self._list_and_follow, LONGEST_RETRY_SECONDS, self.resource.plural)

    async def _list_and_follow(self) -> None:
        delay = 0.0
        while True:
            try:
                if self._version is None:
                    await self._list()
                await self._follow()
                delay = 0.0
            except ApiError as error:
                self._failed(error)
                delay = min(max(2 * delay, 0.1), LONGEST_RETRY_SECONDS)
                await asyncio.sleep(ABSENT_SECONDS if self._absent else delay)
            except Exception:
                self._version = None  # events may have been lost, so it is stale until relisted
                raise

    @property
    def _absent(self) -> bool:
        return self._optional and self.failure is not None and self.failure.not_found

    def _failed(self, error: ApiError) -> None:
        first, self.failure = self.failure is None, error
        # A version that is too new, as after etcd is restored, is as useless as one too old.
        if error.status == HTTPStatus.GONE or "ResourceVersionTooLarge" in error.causes:
            self._version = None
        elif self._absent:
            self._version = None
            self._forget(set(self._known))
            self.synced.set()
        elif first:
            log.warning("cannot watch %s: %s", self.resource.plural, error)

    async def _list(self) -> None:
        unseen = set(self._known)
        async for page in self._api.pages(self.resource.path(), self._params):
            for raw in page["items"] or ():
                unseen.discard(self._changed(raw))
        self._forget(unseen)
        self._version = page["metadata"]["resourceVersion"]
        self._caught_up()
        self.synced.set()

    async def _follow(self) -> None:
        seconds = CATCH_UP_SECONDS if self.failure else self._seconds
        params = {
            **self._params,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version or "",
            "timeoutSeconds": str(seconds),
        }
        began = time.monotonic()
        stream = self._api.stream(self.resource.path(), params, seconds + GRACE_SECONDS)
        async with aclosing(stream):
            async for events in stream:
                for event in events:
                    self._handle(event["type"], event["object"])
                self._heard_at = time.monotonic()
                await asyncio.sleep(0)  # a backlog must not keep the loop from other work
        if time.monotonic() - began < seconds / 2:
            raise ApiError(0, "the API server closed the watch early")
        self._caught_up()

    def _handle(self, change: str, raw: Raw) -> None:
        if change == "ERROR":
            raise ApiError.from_status(raw)
        self._version = raw["metadata"]["resourceVersion"]
        if change != "BOOKMARK":
            key = self._changed(raw)
            if change == "DELETED":
                self._forget({key})

    def _changed(self, raw: Raw) -> str:
        key, metadata = key_of(raw), raw["metadata"]
        seen = (hash(metadata.get("uid")), metadata["resourceVersion"])
        before = self._known.get(key)
        if before != seen:
            if before is not None and before[0] != seen[0]:
                self._forget({key})
            self._known[key] = seen
            with contained("read", f"{self.resource.kind} {key}"):
                self._put(raw)
        return key

    def _forget(self, keys: set[str]) -> None:
        for key in keys:
            del self._known[key]
            with contained("read", f"{self.resource.kind} {key}"):
                self._remove(key)

    def _caught_up(self) -> None:
        self.failure, self._heard_at = None, time.monotonic()
