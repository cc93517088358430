"""Thermal physics for the local cluster, served as ipmi_exporter and the DCGM exporter would."""

import threading
import time
from collections.abc import Iterator
from typing import Self

import numpy as np
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from policies.model.node import NodeState
from simulator.local.kubelets.fleet import Fleet
from simulator.local.kubelets.machine import Machine
from simulator.local.processes import LOOPBACK
from simulator.replay.physics.heat import RoomHeat
from simulator.scenario.model import Room


class Sensors(Collector):
    """Use as a context manager, and have Prometheus scrape `address` with `honor_labels`.

    Nodes fill the racks in the order of their names, and the room starts cold again when they or
    their profiles change. Heat moves `speed` times as fast as it really does.
    """

    def __init__(self, fleet: Fleet, room: Room, speed: float = 1.0) -> None:
        self._fleet, self._room, self._speed = fleet, room, speed
        self._fitted: dict[str, tuple[float, float]] = {}
        self._scraped_at = time.time()
        self._one_scrape = threading.Lock()

    def __enter__(self) -> Self:
        registry = CollectorRegistry()
        registry.register(self)
        self._server, _ = start_http_server(0, LOOPBACK, registry)
        self.address = f"{LOOPBACK}:{self._server.server_port}"
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if not (machines := dict(sorted(self._fleet.machines.copy().items()))):
            return
        now, names = time.time(), list(machines)
        on = np.array([each.state is NodeState.ON for each in machines.values()])
        devices = np.array([each.device_watts for each in machines.values()]) * on
        watts = np.array([each.watts_at(now) for each in machines.values()])
        with self._one_scrape:
            fitted = {name: _full_watts(machine) for name, machine in machines.items()}
            if fitted != self._fitted:
                self._fitted = fitted
                self._heat = RoomHeat(self._room, np.array(list(fitted.values())).T)
            seconds, self._scraped_at = max(now - self._scraped_at, 0.0) * self._speed, now
            self._heat.advance(seconds, np.array([(watts - devices).clip(0), devices]), on)
            read = self._heat.read(names, on)

        ipmi = GaugeMetricFamily("ipmi_temperature_celsius", "", labels=["instance", "name"])
        gpu_celsius = GaugeMetricFamily("DCGM_FI_DEV_GPU_TEMP", "", labels=["Hostname", "gpu"])
        gpu_watts = GaugeMetricFamily("DCGM_FI_DEV_POWER_USAGE", "", labels=["Hostname", "gpu"])
        for name, sensors in read.items():
            ipmi.add_metric([name, "Inlet Temp"], sensors.inlet or 0.0)
            ipmi.add_metric([name, "CPU1 Temp"], sensors.cpu or 0.0)
            if sensors.gpu is not None:
                gpu_celsius.add_metric([name, "0"], sensors.gpu)
                gpu_watts.add_metric([name, "0"], devices[names.index(name)])
        yield from (ipmi, gpu_celsius, gpu_watts)


def _full_watts(machine: Machine) -> tuple[float, float]:
    profile, units = machine.profile, machine.allocatable
    devices = sum(units.get(each.resource, 0.0) * each.busy_watts for each in profile.devices)
    return float(max(profile.watts)), float(devices)
