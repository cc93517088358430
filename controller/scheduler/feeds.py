"""Keeps each envelope's telemetry and forecast sources running, and hands their news on."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from controller.api.sources import Source
from controller.background import contained
from controller.cache.changes import Changes
from controller.forecasts.feed import Feed
from controller.forecasts.fetching.store import Store
from controller.kube.client import Api
from controller.kube.secrets import Secrets
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.forecasts import Input
from controller.scheduler.sites.site import Site
from controller.telemetry.polling import Telemetry
from policies.model.snapshot import Readings

# After a restart, jobs wait this long at most for the forecasts and meters that were holding
# them. Without the wait, each restart would start them all.
WARM_UP_SECONDS = 10.0


@dataclass
class _Running:
    sources: Sequence[Source]
    task: asyncio.Task[None]


class Feeds:
    def __init__(
        self,
        sites: Sites,
        changes: Changes,
        api: Api,
        secrets: Secrets,
        from_bmcs: Callable[[], Readings],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.telemetry = Telemetry(api, secrets, self._node_names, self._note_news)
        self._sites, self._changes, self._tasks = sites, changes, tasks
        self._secrets, self._from_bmcs = secrets, from_bmcs
        self._store = Store(api, secrets.namespace)
        self._readings: dict[Site, Readings] = {}
        self._running: dict[tuple[Site, str], _Running] = {}
        self._warm_until: dict[Site, float] = {}
        self._pod_cpu: Mapping[str, float] = {}

    async def load(self) -> None:
        """Read what was fetched before, so that it is in force from the first decision."""
        with contained("feeds"):
            await self._store.load()

    def follow_envelopes(self) -> None:
        """Start and stop sources to match the specs."""
        specs = {site: site.spec for site in self._sites if site.spec is not None}
        self.telemetry.configure({site.name or "": spec.telemetry for site, spec in specs.items()})
        for site, field in [key for key in self._running if key[0] not in specs]:
            self._running.pop((site, field)).task.cancel()
        first_time = time.monotonic() + WARM_UP_SECONDS
        self._warm_until = {site: self._warm_until.get(site, first_time) for site in specs}
        for site in specs:
            for each in site.forecasts.inputs:
                self._feed(site, each)
        self.tick()

    def tick(self) -> bool:
        """Hand on new forecasts and measurements. Returns whether any were of pods."""
        self._readings = {}
        for site, until in self._warm_until.items():
            site.follow_forecasts(time.time())
            site.warming_up = time.monotonic() < until and self._is_unread(site)
        pod_cpu = self.telemetry.pod_cpu()
        if pod_cpu is self._pod_cpu or not (pod_cpu or self._pod_cpu):
            return False
        self._pod_cpu = pod_cpu
        self._sites.cluster.record_use(pod_cpu)
        self._changes.count += 1
        return True

    def readings(self, site: Site) -> Readings:
        """Merge a site's readings, once a tick at most. Prometheus overrides the BMCs and spec."""
        if site not in self._readings:
            queried, bmcs = self.telemetry.readings(site.name or ""), self._from_bmcs()
            battery = site.spec.battery if site.spec else None
            declared_wh = battery.charge_wh if battery else None
            self._readings[site] = replace(
                queried,
                battery_wh=declared_wh if queried.battery_wh is None else queried.battery_wh,
                node_watts={**bmcs.node_watts, **queried.node_watts},
                temperatures={**bmcs.temperatures, **queried.temperatures},
            )
        return self._readings[site]

    def _feed(self, site: Site, part: Input) -> None:
        key, sources = (site, part.field), part.sources
        running = self._running.get(key)
        if (running.sources if running else ()) == sources:
            return
        if running:
            self._running.pop(key).task.cancel()
        part.feed = None
        if sources:
            part.feed = Feed(site.name or "", sources, self._store, self._secrets)
            self._running[key] = _Running(sources, self._tasks.create_task(part.feed.run()))
            self._warm_until[site] = time.monotonic() + WARM_UP_SECONDS

    def _is_unread(self, site: Site) -> bool:
        if any(each.feed and each.feed.fetched_at is None for each in site.forecasts.inputs):
            return True
        prometheus = site.spec.telemetry.prometheus if site.spec else None
        if prometheus is None:
            return False
        readings = self.telemetry.readings(site.name or "")
        return (prometheus.renewable_watts is not None and readings.renewable_watts is None) or (
            prometheus.battery_watt_hours is not None and readings.battery_wh is None
        )

    def _node_names(self, envelope: str) -> list[str]:
        return [node.name for node in self._sites.cluster.nodes if node.envelope == envelope]

    def _note_news(self) -> None:
        self._changes.count += 1
