"""The truth about heat in a room of racks. The replay and the local cluster both run it.

It has, on purpose, another form than the models that are fitted to it: two chips of two masses
each, fans that follow the hotter chip, air shared with the neighbours, and imperfect sensors.
"""

import math
from collections.abc import Sequence

import numpy as np

from policies.model.arrays import Floats, Mask
from policies.model.snapshot import Temperatures
from simulator.scenario.model import Room

LONGEST_STEP_SECONDS = 20.0
AIR_SECONDS, SINK_SECONDS, DIE_SECONDS, FAN_SECONDS = 180.0, 150.0, 10.0, 30.0
# At full draw and full fan speed: a chip's heat sink over the air, and its die over that.
SINK_CELSIUS, DIE_CELSIUS = 36.0, 12.0
SINK_SPREAD = 0.06  # between nodes, for dust and paste
PREHEAT_CELSIUS = 4.0  # of one chip's air by the other at its full draw
FANS_FROM_CELSIUS, FANS_FULL_CELSIUS, LEAST_AIRFLOW = 50.0, 85.0, 0.6
FAN_SHARE = 0.08  # of a node's full watts, which fans at full speed add to its curve
# Exhaust reaches a node from about this many slots away, and this share from each next rack.
REACH_SLOTS, NEXT_RACK_SHARE = 4.0, 0.15


class RoomHeat:
    """Chip arrays have a row for the CPUs and one for the GPUs, and a column for each node.

    Nodes fill the racks in order, from the bottom up, and the racks stand in one row.
    """

    def __init__(self, room: Room, full_watts: Floats) -> None:
        self._room, self._full_watts = room, full_watts
        nodes, slots = full_watts.shape[1], np.arange(room.nodes_per_rack)
        self._draw = np.random.default_rng(0)
        self._sink_celsius = SINK_CELSIUS * self._draw.lognormal(0, SINK_SPREAD, full_watts.shape)
        self._height = np.resize(slots / max(slots[-1], 1), nodes)
        near = np.exp(-abs(slots[:, None] - slots) / REACH_SLOTS)
        self._near = near / near.sum(axis=0)
        self.inlet = room.supply_celsius + room.top_celsius * self._height
        self._sinks = np.tile(self.inlet, (2, 1))
        self._dies, self._sensed = self._sinks.copy(), self._sinks.copy()
        self._fans = np.zeros(nodes)  # from 0 at their slowest to 1

    @property
    def hottest(self) -> Floats:
        celsius: Floats = np.where(self._full_watts > 0, self._dies, self.inlet).max(axis=0)
        return celsius

    @property
    def fan_watts(self) -> Floats:
        watts: Floats = FAN_SHARE * self._full_watts.sum(axis=0) * self._fans**3
        return watts

    def advance(self, seconds: float, watts: Floats, powered: Mask) -> None:
        """Let time pass with each chip at this draw."""
        load, inlet = watts / np.maximum(self._full_watts, 1.0), self._settled_inlet(watts)
        steps = max(math.ceil(seconds / LONGEST_STEP_SECONDS), 1)

        def towards(now: Floats, target: Floats, lag_seconds: float) -> Floats:
            return target + (now - target) * math.exp(-seconds / steps / max(lag_seconds, 1e-9))

        for _ in range(steps):
            self.inlet = towards(self.inlet, inlet, AIR_SECONDS)
            airflow = LEAST_AIRFLOW + (1 - LEAST_AIRFLOW) * self._fans
            rise = (self._sink_celsius * load + PREHEAT_CELSIUS * load[::-1]) / airflow
            self._sinks = towards(self._sinks, self.inlet + rise, SINK_SECONDS)
            self._dies = towards(self._dies, self._sinks + DIE_CELSIUS * load, DIE_SECONDS)
            self._sensed = towards(self._sensed, self._dies, self._room.lag_seconds)
            wanted = (self.hottest - FANS_FROM_CELSIUS) / (FANS_FULL_CELSIUS - FANS_FROM_CELSIUS)
            self._fans = powered * towards(self._fans, wanted.clip(0, 1), FAN_SECONDS)

    def read(self, names: Sequence[str], powered: Mask) -> dict[str, Temperatures]:
        """What the sensors of the nodes that are powered say, in whole degrees."""
        true = np.vstack([self.inlet, self._sensed])
        read = (true + self._draw.normal(0, self._room.noise_celsius, true.shape)).round()
        rows = np.flatnonzero(powered)
        has_gpu = (self._full_watts[1, rows] > 0).tolist()
        return {
            names[row]: Temperatures(inlet, cpu, gpu if fitted else None)
            for row, (inlet, cpu, gpu), fitted in zip(
                rows.tolist(), read.T[rows].tolist(), has_gpu, strict=True
            )
        }

    def _settled_inlet(self, watts: Floats) -> Floats:
        room, nodes = self._room, len(self.inlet)
        exhaust = watts.sum(axis=0) / max(float(self._full_watts.sum()) / nodes, 1.0)
        by_rack = np.pad(exhaust, (0, -nodes % room.nodes_per_rack))
        near = by_rack.reshape(-1, room.nodes_per_rack) @ self._near
        beside = np.pad(near, ((1, 1), (0, 0)))
        mixed = (1 - 2 * NEXT_RACK_SHARE) * near + NEXT_RACK_SHARE * (beside[2:] + beside[:-2])
        # More of it comes back over the top of a rack than round its foot.
        returned = room.neighbour_celsius * (0.5 + self._height) * mixed.ravel()[:nodes]
        inlet: Floats = room.supply_celsius + room.top_celsius * self._height + returned
        return inlet
