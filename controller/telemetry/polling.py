"""Keeps every envelope's probes running, and answers from their last results without waiting."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from functools import partial
from typing import Self

from controller.api.base import Condition
from controller.api.telemetry import PrometheusSpec, TelemetrySpec
from controller.health import Health, summarised
from controller.kube.client import Api
from controller.kube.secrets import Secrets
from controller.outbound import access_to
from controller.telemetry.history import pod_cpu_history
from controller.telemetry.probes import Figures, Probe, metrics_api_probe, prometheus_probes
from controller.telemetry.prometheus import Prometheus
from controller.telemetry.samples import SITE
from policies.model.snapshot import Readings, Temperatures

CONDITION = "TelemetryHealthy"


class Telemetry:
    """Use it in `async with`. `nodes` gives an envelope's nodes; `changed` announces news."""

    def __init__(
        self,
        api: Api,
        secrets: Secrets,
        nodes: Callable[[str], Collection[str]],
        changed: Callable[[], None] = lambda: None,
    ) -> None:
        self._secrets, self._nodes, self._changed = secrets, nodes, changed
        self._metrics_api = metrics_api_probe(api)
        self._specs: dict[str, TelemetrySpec] = {}
        self._probes: dict[str, dict[str, Probe]] = {}
        self._tasks: dict[Probe, asyncio.Task[None]] = {}
        self._readings: dict[str, Readings] = {}
        self._pod_cpu: tuple[list[Figures], Figures] = ([], {})
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = list(self._tasks.values())
        self.configure({})
        self._closed = True  # an envelope may still be read while the term ends
        await asyncio.gather(*tasks, return_exceptions=True)

    def configure(self, specs: Mapping[str, TelemetrySpec]) -> None:
        """Follow these envelopes and no others. It costs next to nothing if none has changed."""
        if self._closed or specs == self._specs:
            return
        self._probes = {
            name: self._probes[name] if self._specs.get(name) == spec else self._new(name, spec)
            for name, spec in specs.items()
        }
        self._specs, self._readings = dict(specs), {}
        wanted = {probe for probes in self._probes.values() for probe in probes.values()}
        for probe in self._tasks.keys() - wanted:
            self._tasks.pop(probe).cancel()
            probe.figures, probe.health = {}, None
        for probe in wanted - self._tasks.keys():
            self._tasks[probe] = asyncio.create_task(probe.run(self._announce))

    def readings(self, envelope: str) -> Readings:
        if envelope not in self._readings:
            self._readings[envelope] = _readings(self._probes.get(envelope, {}))
        return self._readings[envelope]

    def pod_cpu(self) -> Figures:
        """Cores by pod key, the same object until there is news. Prometheus has the last word."""
        queried = [each["podCpu"] for each in self._probes.values() if "podCpu" in each]
        parts = [probe.figures for probe in (self._metrics_api, *queried) if probe.figures]
        if list(map(id, parts)) != list(map(id, self._pod_cpu[0])):
            self._pod_cpu = parts, {key: cores for part in parts for key, cores in part.items()}
        return self._pod_cpu[1]

    def health(self, envelope: str) -> list[Health]:
        """A statement for each source that has been tried."""
        return [probe.health for probe in self._probes.get(envelope, {}).values() if probe.health]

    def condition(self, envelope: str) -> Condition | None:
        health = self.health(envelope)
        return summarised(CONDITION, health, "SourceFailing") if health else None

    async def check(self, envelope: str, spec: TelemetrySpec) -> list[Health]:
        """Try each source once, now."""
        probes = self._new(envelope, spec).values()
        await asyncio.gather(*(probe.poll() for probe in probes))
        return [probe.health for probe in probes if probe.health]

    async def history(
        self, spec: PrometheusSpec, start: float, end: float, step: float
    ) -> AsyncIterator[tuple[float, dict[str, float]]]:
        """Past values of `pod_cpu`, oldest first; none if the spec has no query for it."""
        if spec.pod_cpu is not None:
            access = await access_to(spec.url, spec.secret_ref, self._secrets)
            server = Prometheus(spec.url, access)
            async for moment in pod_cpu_history(server, start, end, step, spec.pod_cpu):
                yield moment

    def _new(self, envelope: str, spec: TelemetrySpec) -> dict[str, Probe]:
        probes = {self._metrics_api.name: self._metrics_api} if spec.metrics_api else {}
        if spec.prometheus is not None:
            nodes = partial(self._nodes, envelope)
            probes |= prometheus_probes(spec.prometheus, self._secrets, nodes)
        return probes

    def _announce(self) -> None:
        self._readings = {}
        self._changed()


def _readings(probes: Mapping[str, Probe]) -> Readings:
    def figures(name: str) -> Figures:
        return probes[name].figures if name in probes else {}

    inlet, cpu, gpu = figures("inletCelsius"), figures("cpuCelsius"), figures("gpuCelsius")
    return Readings(
        renewable_watts=figures("renewableWatts").get(SITE),
        battery_wh=figures("batteryWattHours").get(SITE),
        node_watts=figures("nodeWatts"),
        gpu_watts=figures("gpuWatts"),
        temperatures={
            node: Temperatures(inlet.get(node), cpu.get(node), gpu.get(node))
            for node in {*inlet, *cpu, *gpu}
        },
    )
