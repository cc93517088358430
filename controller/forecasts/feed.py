"""One envelope's forecast of power or of carbon from its sources, kept fresh in the background."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from controller.api.sources import CarbonSource, Source
from controller.background import contained
from controller.errors import UserError
from controller.forecasts import curves
from controller.forecasts.fetching.calling import RateLimited, access_for, fetch
from controller.forecasts.fetching.ledger import Ledger
from controller.forecasts.fetching.store import NAME, Store
from controller.health import SEE_LOG, Health
from controller.kube.client import Api, ApiError
from controller.kube.secrets import Secrets
from controller.kube.times import timestamp
from controller.outbound import Access
from policies.model.series import Series

log = logging.getLogger(__name__)

# How often to look at the ledger between calls, since another envelope may share a source.
LOOK_SECONDS = 60.0
LOOK_AGAIN_SECONDS = 5.0  # while something is amiss that costs no call to find out about


class ForecastFeed:
    def __init__(
        self,
        envelope: str,
        sources: Sequence[Source],
        api: Api,
        secrets: Secrets,
        namespace: str,
        changed: Callable[[], None] = lambda: None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._envelope, self._sources, self._secrets = envelope, sources, secrets
        self._store, self._changed, self._clock = Store(api, namespace), changed, clock
        self._ledger = Ledger()
        self._obstacles: dict[str, str] = {}  # by source: why it cannot even be called
        self._combined: tuple[Series | None, Series | None] | None = None
        self.health = [Health(source.name, False, "not fetched yet") for source in sources]

    @property
    def problem(self) -> str | None:
        """Set while any source is missing or stale."""
        failing = [f"{each.source}: {each.message}" for each in self.health if not each.ok]
        return "; ".join(failing) or None

    @property
    def fetched_at(self) -> float | None:
        """When the oldest data in use was fetched."""
        return min(filter(None, self._fetch_times()), default=None)

    def combined(self, inline: Series | None) -> Series | None:
        """The spec's forecast with the last good data; the same object until there is news."""
        if self._combined is None or self._combined[0] is not inline:
            parts = [] if inline is None else [inline]
            for source in self._sources:
                if (series := self._ledger.record(source).series()) is not None:
                    parts.append(curves.scaled(series, source.scale))
            is_carbon = any(isinstance(source, CarbonSource) for source in self._sources)
            combine = curves.overlaid if is_carbon else curves.summed
            self._combined = inline, combine(parts) if parts else None
        return self._combined[1]

    async def run(self) -> None:
        while self._sources:
            with contained("forecast", self._envelope):
                await asyncio.sleep(await self.refresh())
                continue
            self.health = [Health(source.name, False, SEE_LOG) for source in self._sources]
            await asyncio.sleep(LOOK_SECONDS)

    async def refresh(self) -> float:
        """Call each source that is due, and return the seconds until it is worth looking again."""
        try:
            await self.load()
            for source in self._sources:
                access = await self._access(source)
                if access and (now := self._clock()) >= self._ledger.due_at(source, now):
                    await self._call(source, access)
                    await self.load()
        except ApiError as error:
            problem = f"not called, since ConfigMap {NAME} cannot be kept: {error}"
            self._obstacles = {source.name: problem for source in self._sources}
        self._take(self._ledger)

        now = self._clock()
        waits = [
            self._ledger.due_at(source, now) - now
            for source in self._sources
            if source.name not in self._obstacles
        ]
        return max(min([*waits, LOOK_AGAIN_SECONDS if self.problem else LOOK_SECONDS]), 0.1)

    async def load(self) -> None:
        """Take up what is stored, without calling any service."""
        self._take(await self._store.load())

    async def check(self) -> list[Health]:
        """Each source's Secret and its last outcome. It spends none of a rate limit."""
        for source in self._sources:
            await self._access(source)
        await self.load()
        return self.health

    async def _access(self, source: Source) -> Access | None:
        try:
            access = await access_for(source, self._secrets)
        except UserError as error:
            self._obstacles[source.name] = str(error)
            return None
        self._obstacles.pop(source.name, None)
        return access

    async def _call(self, source: Source, access: Access) -> None:
        now = self._clock()
        if not await self._store.update(lambda ledger: ledger.reserve(source, now)):
            return
        series, problem, until = None, SEE_LOG, 0.0
        with contained("forecast", f"{self._envelope}/{source.name}"):
            try:
                series = await fetch(source, access, now)
            except UserError as error:
                problem, until = str(error), error.until if isinstance(error, RateLimited) else 0.0
        if series is not None:
            await self._store.update(lambda ledger: ledger.succeeded(source, series, now))
            return
        await self._store.update(lambda ledger: ledger.failed(source, problem, until))

    def _take(self, ledger: Ledger) -> None:
        fetch_times, health = self._fetch_times(), self.health
        self._ledger = ledger
        self.health = [self._health_of(source) for source in self._sources]
        for each in set(self.health) - set(health):
            level = logging.INFO if each.ok else logging.WARNING
            log.log(level, "Forecast source %s/%s: %s", self._envelope, each.source, each.message)
        if fetch_times != self._fetch_times():
            self._combined = None
        if (fetch_times, health) != (self._fetch_times(), self.health):
            self._changed()

    def _fetch_times(self) -> list[float | None]:
        return [self._ledger.record(source).fetched_at for source in self._sources]

    def _health_of(self, source: Source) -> Health:
        record, now = self._ledger.record(source), self._clock()
        problem = self._obstacles.get(source.name) or record.problem
        due_at = self._ledger.due_at(source, now)
        held_back = f"the rate limit allows the next call at {timestamp(due_at)}"
        if record.fetched_at is None:
            waiting = held_back if due_at > now and not record.failures else "not fetched yet"
            return Health(source.name, False, problem or waiting)

        overdue = now - record.fetched_at > 2 * self._ledger.interval(source, now) + LOOK_SECONDS
        if overdue or now >= max(record.edges, default=0.0):
            problem = problem or (held_back if due_at > now else "a refresh is overdue")
        if problem is None:
            return Health(source.name, True, "up to date")
        kept = f"using stale data from {timestamp(record.fetched_at)}"
        return Health(source.name, False, f"{problem}; {kept}")
