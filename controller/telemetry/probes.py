"""A probe takes one measurement over and over, and knows whether its last result still counts."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

from controller.api.telemetry import NodeQuery, PodQuery, PrometheusSpec, SiteQuery
from controller.background import contained
from controller.errors import UserError
from controller.health import SEE_LOG, Health
from controller.kube.client import Api, ApiError
from controller.kube.secrets import Secrets
from controller.outbound import access_to
from controller.telemetry import metrics_api, samples
from controller.telemetry.prometheus import Prometheus
from controller.telemetry.queries import node_labels, promql

log = logging.getLogger(__name__)

# Leaves most of ten seconds for the scrape and for the answer to a drop in supply.
SUPPLY_INTERVAL_SECONDS = 2.0
MIN_INTERVAL_SECONDS = 1.0

Figures = Mapping[str, float]
Query = SiteQuery | PodQuery | NodeQuery


class NotInstalled(UserError):
    """An optional source is absent, which is no fault."""


@dataclass(eq=False)
class Probe:
    name: str
    measure: Callable[[], Awaitable[Figures]]
    interval: float
    max_age: float  # how long the last figures outlive a failing source
    figures: Figures = field(default_factory=dict)
    health: Health | None = None  # None until the first attempt has ended
    measured_at: float = 0.0

    async def poll(self) -> None:
        health = Health(self.name, False, SEE_LOG)
        with contained("telemetry", self.name):
            try:
                self.figures, self.measured_at = await self.measure(), time.monotonic()
                message = "measuring" if self.figures else "gives no fresh, plausible value"
                health = Health(self.name, bool(self.figures), message)
            except UserError as error:
                health = Health(self.name, isinstance(error, NotInstalled), str(error))
        if time.monotonic() - self.measured_at > self.max_age:
            self.figures = {}
        self.health = health

    async def run(self, changed: Callable[[], None]) -> None:
        while True:
            figures, health = self.figures, self.health
            await self.poll()
            if self.health and self.health != health:
                level = logging.INFO if self.health.ok else logging.WARNING
                log.log(level, "Telemetry source %s: %s", self.name, self.health.message)
            if (figures, health) != (self.figures, self.health):
                changed()
            await asyncio.sleep(self.interval)


def metrics_api_probe(api: Api) -> Probe:
    async def measure() -> Figures:
        try:
            return await metrics_api.pod_cpu(api)
        except ApiError as error:
            if error.not_found:
                raise NotInstalled("not installed") from error
            raise

    interval, max_age = metrics_api.INTERVAL_SECONDS, metrics_api.MAX_AGE_SECONDS
    return Probe("metrics.k8s.io", measure, interval, max_age)


def prometheus_probes(
    spec: PrometheusSpec, secrets: Secrets, nodes: Callable[[], Collection[str]]
) -> dict[str, Probe]:
    """One probe for each query in the spec, under its field's name."""
    max_age = max(spec.max_age, MIN_INTERVAL_SECONDS)

    async def measure(name: str, query: Query) -> Figures:
        server = Prometheus(spec.url, await access_to(spec.url, spec.secret_ref, secrets))
        found = await server.query(promql(name, query, max_age), max_age)
        if isinstance(query, SiteQuery):
            return samples.for_site(found)
        if isinstance(query, PodQuery):
            return samples.by_pod(found)
        bounds = samples.CELSIUS if name.endswith("Celsius") else samples.NODE_WATTS
        return samples.by_node(found, node_labels(query), frozenset(nodes()), bounds)

    probes = {}
    for attribute, query in spec:
        if isinstance(query, Query):
            name = PrometheusSpec.model_fields[attribute].alias or attribute
            interval = max(spec.interval, MIN_INTERVAL_SECONDS)
            if isinstance(query, SiteQuery):
                interval = min(interval, SUPPLY_INTERVAL_SECONDS)
            probes[name] = Probe(name, partial(measure, name, query), interval, max_age)
    return probes
