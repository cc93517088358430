"""Leader election on a Lease, by the rules of client-go.

A leader may act for two thirds of the lease after it *sent* its last renewal. A rival waits a
whole lease after it *saw* that renewal. Each counts on its own monotonic clock, so the two
never overlap, whatever the wall clocks say and even if the leader was frozen meanwhile.
"""

import asyncio
import contextlib
import math
import secrets
import socket
import time
from collections.abc import Callable

from controller.background import contained
from controller.kube.client import Api, ApiError
from controller.kube.resources import LEASES, Raw
from controller.kube.times import micro_timestamp

LEASE_NAME = "wattshed"
ACTING_SHARE = 2 / 3
TRIES_PER_LEASE = 7
LOOK_SECONDS = 0.5
LOOKS = 8  # over two renewals, to see whether anyone leads


class Election:
    def __init__(self, api: Api, namespace: str, lease_seconds: int, prefix: str = "") -> None:
        self.identity = f"{prefix}{socket.gethostname()}_{secrets.token_hex(4)}"
        self._api, self._namespace, self._seconds = api.unhindered(), namespace, lease_seconds
        self._path = LEASES.path(f"{namespace}/{LEASE_NAME}")
        self._lease: Raw | None = None
        self._changed_at = 0.0
        self._may_act_until = -math.inf
        self._in_office = False

    def leading(self) -> bool:
        return time.monotonic() < self._may_act_until

    async def win(self, standing_by: Callable[[str], None]) -> None:
        """Wait until the Lease is ours, telling `standing_by` of each rival that leads."""
        rival = None
        while not await self._try():
            if self._holder not in (None, rival, self.identity):
                standing_by(rival := str(self._holder))
            await asyncio.sleep(self._seconds / TRIES_PER_LEASE)

    async def win_if_abandoned(self, waiting_out: Callable[[str], object]) -> str | None:
        """Take the Lease, or return the rival that is seen to renew it. Raises ApiError."""
        first = None
        while not await self._take_or_renew():
            if self._holder is not None and first is None:
                first = self._lease
                waiting_out(self._holder)
            elif self._holder is not None and self._lease != first:
                return self._holder
            await asyncio.sleep(LOOK_SECONDS)
        return None

    async def hold(self) -> None:
        """Renew until another replica has led. An outage only suspends `leading`."""
        while self._in_office:
            await asyncio.sleep(self._seconds / TRIES_PER_LEASE)
            await self._try()

    async def resign(self) -> None:
        """Give the Lease up, so that a standby takes over at once."""
        self._may_act_until = -math.inf
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                lease = await self._api.get(self._path)
                if lease["spec"].get("holderIdentity") == self.identity:
                    lease["spec"]["holderIdentity"] = ""
                    await self._api.replace(self._path, lease)

    async def _try(self) -> bool:
        with contained("lease", "taking or renewing the Lease"):
            return await self._take_or_renew()
        return False

    async def _take_or_renew(self) -> bool:
        sent_at = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds / 3):
                self._see(await self._api.find(self._path))
                if self._in_office and not self._is_ours():
                    self._in_office, self._may_act_until = False, -math.inf
                    return False
                if not (self._is_ours() or self._is_free()):
                    return False
                self._lease = await self._claim()
        except TimeoutError:
            raise ApiError(0, "the API server did not answer in time") from None
        except ApiError as error:
            if error.conflict:
                return False
            raise
        self._in_office = True
        self._may_act_until = sent_at + self._seconds * ACTING_SHARE
        return True

    def _see(self, lease: Raw | None) -> None:
        if lease != self._lease:
            self._lease, self._changed_at = lease, time.monotonic()

    @property
    def _holder(self) -> str | None:
        return (self._lease["spec"].get("holderIdentity") or None) if self._lease else None

    def _is_ours(self) -> bool:
        return self._holder == self.identity

    def _is_free(self) -> bool:
        """Whether it may be taken. A deleted one is waited out, as its leader may not know."""
        unchanged_for = time.monotonic() - self._changed_at
        if self._lease is None:
            return not self._changed_at or unchanged_for >= self._seconds
        spec = self._lease["spec"]
        lasts: int = spec.get("leaseDurationSeconds", self._seconds)
        return self._holder is None or unchanged_for >= lasts

    async def _claim(self) -> Raw:
        now = micro_timestamp(time.time())
        lease = self._lease or {"metadata": {"name": LEASE_NAME}, "spec": {"leaseTransitions": -1}}
        spec = {**lease["spec"], "renewTime": now, "leaseDurationSeconds": self._seconds}
        if not self._is_ours():
            transitions = spec.get("leaseTransitions", 0) + 1
            spec |= {"holderIdentity": self.identity, "acquireTime": now}
            spec["leaseTransitions"] = transitions
        if self._lease is None:
            collection = LEASES.path(f"{self._namespace}/")
            return await self._api.create(collection, {**lease, "spec": spec})
        return await self._api.replace(self._path, {**lease, "spec": spec})


async def live_leader(api: Api, namespace: str) -> str | None:
    """The replica that is renewing the Lease. Takes a few seconds if the last one was killed."""
    path = LEASES.path(f"{namespace}/{LEASE_NAME}")
    first = await api.find(path)
    if first is None or not first["spec"].get("holderIdentity"):
        return None
    for _ in range(LOOKS):
        await asyncio.sleep(2 * first["spec"]["leaseDurationSeconds"] / TRIES_PER_LEASE / LOOKS)
        latest = await api.find(path)
        if latest is not None and latest != first:
            return latest["spec"].get("holderIdentity") or None
    return None
