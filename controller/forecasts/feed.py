"""What one list of an envelope's sources gives, kept fresh in the background."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from controller.api.sources import CurtailmentSource, PriceSource, Source
from controller.background import contained
from controller.errors import UserError
from controller.forecasts.fetching.calling import RateLimited, access_for, fetch, fetch_events
from controller.forecasts.fetching.ledger import Ledger
from controller.forecasts.fetching.store import NAME, Store
from controller.forecasts.fetching.vtn import Vtn
from controller.forecasts.services import catalogue
from controller.forecasts.services.openadr import Events
from controller.health import SEE_LOG, Health
from controller.kube.client import ApiError
from controller.kube.secrets import Secrets
from controller.kube.times import timestamp
from controller.outbound import Access
from policies.model.envelope import Curtailment
from policies.model.series import Series

log = logging.getLogger(__name__)

# How often to look at the ledger between calls, since another envelope may share a source.
LOOK_SECONDS = 60.0
LOOK_AGAIN_SECONDS = 5.0  # while something is amiss that costs no call to find out about


class Feed:
    def __init__(
        self,
        envelope: str,
        sources: Sequence[Source],
        store: Store,
        secrets: Secrets,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._envelope, self._sources, self._secrets = envelope, sources, secrets
        self._store, self._clock = store, clock
        self._obstacles: dict[str, str] = {}  # by source: why it cannot even be called
        self._vtns = {
            source.name: Vtn(catalogue.address(source), source.open_adr)
            for source in sources
            if isinstance(source, CurtailmentSource)
        }
        # With what is known already, or a restart or an edit would lift a curtailment for a moment.
        self._ledger = store.last_loaded
        self.health = [self._health_of(source) for source in sources]
        self.series: list[Series] = []  # the last good data; the same objects until there is news
        self.curtailments: tuple[Curtailment, ...] = ()
        self._unpack()

    @property
    def problem(self) -> str | None:
        """Set while any source is missing or stale."""
        failing = [f"{each.source}: {each.message}" for each in self.health if not each.ok]
        return "; ".join(failing) or None

    @property
    def fetched_at(self) -> float | None:
        """When the oldest data in use was fetched."""
        return min(filter(None, self._fetch_times()), default=None)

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
        found: Series | Events | None = None
        problem, until = SEE_LOG, 0.0
        with contained("forecast", f"{self._envelope}/{source.name}"):
            try:
                if vtn := self._vtns.get(source.name):
                    known = self._ledger.record(source).windows()
                    found = await fetch_events(source, vtn, access, known, now)
                else:
                    found = await fetch(source, access, now)
            except UserError as error:
                problem, until = str(error), error.until if isinstance(error, RateLimited) else 0.0
        if found is not None:
            await self._store.update(lambda ledger: ledger.succeeded(source, found, now))
            return
        await self._store.update(lambda ledger: ledger.failed(source, problem, until))

    def _take(self, ledger: Ledger) -> None:
        fetch_times, health = self._fetch_times(), self.health
        self._ledger = ledger
        self.health = [self._health_of(source) for source in self._sources]
        for each in set(self.health) - set(health):
            level = logging.INFO if each.ok else logging.WARNING
            log.log(level, "Source %s/%s: %s", self._envelope, each.source, each.message)
        if fetch_times != self._fetch_times():
            self._unpack()

    def _unpack(self) -> None:
        records = [(source, self._ledger.record(source)) for source in self._sources]
        self.series = [
            _adjusted(series, source) for source, record in records if (series := record.series())
        ]
        self.curtailments = tuple(
            Curtailment(
                each.start,
                each.end,
                each.limit_watts * source.scale,
                f"{source.name}-{each.event}",
                source.evict_below_priority,
            )
            for source, record in records
            if isinstance(source, CurtailmentSource)
            for each in record.windows()
        )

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
        if overdue or (record.edges and now >= record.edges[-1]):
            problem = problem or (held_back if due_at > now else "a refresh is overdue")
        if problem is None:
            return _fresh(source, record.events)
        kept = f"using stale data from {timestamp(record.fetched_at)}"
        return Health(source.name, False, f"{problem}; {kept}")


def _fresh(source: Source, events: Events | None) -> Health:
    if events and events.problem:
        return Health(source.name, False, events.problem)
    ignoring = f"; ignoring {', '.join(events.ignored)}" if events and events.ignored else ""
    return Health(source.name, True, f"up to date{ignoring}")


def _adjusted(series: Series, source: Source) -> Series:
    values = series.values * source.scale
    if isinstance(source, PriceSource):
        values = (values + source.fee_per_kwh) * (1 + source.tax_percent / 100)
    return Series(series.edges, values)
