"""The PowerEnvelopes and NodePowerProfiles that exist.

kopf says when one changes, and they are then listed. kopf drops a deletion that falls into a
relist and cannot tell that its watch has stalled, so they are also listed every few seconds.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from controller.background import contained
from controller.kube.client import Api, ApiError
from controller.kube.resources import ENVELOPES, PROFILES, Raw

log = logging.getLogger(__name__)

RELIST_SECONDS = 8.0  # short enough to answer a lowered limit within 10 s even without kopf
RETRY_SECONDS = 1.0


class CustomResources:
    def __init__(
        self,
        api: Api,
        edited: asyncio.Event,
        envelopes: Callable[[list[Raw]], None],
        profiles: Callable[[list[Raw]], None],
    ) -> None:
        self.synced = asyncio.Event()
        self.stale = True
        self._api, self._edited = api, edited
        self._takers = {PROFILES: profiles, ENVELOPES: envelopes}

    async def run(self) -> None:
        while True:
            self._edited.clear()
            with contained("read"):
                await self._list()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RETRY_SECONDS if self.stale else RELIST_SECONDS):
                    await self._edited.wait()

    async def _list(self) -> None:
        try:
            for resource, take in self._takers.items():
                take(await self._api.items(resource.path()))
        except ApiError as error:
            if not (self.stale and self.synced.is_set()):
                log.warning("cannot list %s: %s", resource.plural, error)
            self.stale = True
        except Exception:
            self.stale = True  # a limit may have been lowered unseen
            raise
        else:
            self.stale = False
            self.synced.set()
