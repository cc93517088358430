"""The room's part in a replay: what its sensors read, what cooling draws, and how hot it was."""

import numpy as np

from policies.model.arrays import Floats, Mask
from policies.model.snapshot import Readings
from simulator.replay.physics.heat import RoomHeat
from simulator.replay.physics.machines import Machines
from simulator.replay.physics.workload import Workload
from simulator.replay.result import HeatRecord
from simulator.scenario.model import STEP_SECONDS, Room, Scenario

# Every node starts on, so the room has been idling.
WARM_UP_SECONDS = 1800.0


class Climate:
    def __init__(self, scenario: Scenario, room: Room, machines: Machines) -> None:
        self._scenario, self._room, self._machines = scenario, room, machines
        self._names = [name for name, _ in scenario.named_nodes()]
        self._heat = RoomHeat(room, machines.full_watts)
        self._watts, self._on = machines.chip_watts(np.zeros(len(self._names))), machines.on.copy()
        self._heat.advance(WARM_UP_SECONDS, self._watts, self._on)
        self._by_step: list[tuple[float, ...]] = []
        self._peak, self._summed, self._steps = np.zeros((3, len(self._names)))

    def readings(self) -> Readings:
        """As of the end of the last step, from the nodes that were on in it."""

        def by_name(watts: Floats, which: Mask) -> dict[str, float]:
            names = map(self._names.__getitem__, np.flatnonzero(which).tolist())
            return dict(zip(names, watts[which].tolist(), strict=True))

        on = self._on & self._machines.on
        return Readings(
            node_watts=by_name(self._watts.sum(axis=0) + self._heat.fan_watts, on),
            gpu_watts=by_name(self._watts[1], on & (self._machines.full_watts[1] > 0)),
            temperatures=self._heat.read(self._names, on),
        )

    def pass_step(self, workload: Workload, working: Mask) -> float:
        """Returns the site's draw, with its fans and its cooling."""
        heat, machines, pue = self._heat, self._machines, self._scenario.pue
        self._watts, self._on = machines.chip_watts(workload.node_cores), machines.on.copy()
        # A pod that is slowed gives its GPUs that much less to do, or no throttle would cool them.
        for pod, speed in workload.slowed():
            node = int(workload.node[pod])
            self._watts[1, node] -= (1 - speed) * machines.above_idle(node, workload.specs[pod])
        heat.advance(STEP_SECONDS, self._watts, self._on)
        nodes, fans = float(self._watts.sum()), float(heat.fan_watts.sum())
        cooling = fans * pue + (nodes + fans) / self._room.cop
        celsius = heat.hottest
        self._peak = np.maximum(self._peak, celsius)
        self._summed += celsius * working
        self._steps += working
        mean = float(celsius[working].mean()) if working.any() else 0.0
        over = np.count_nonzero(celsius > self._scenario.thermal.max_celsius)
        self._by_step.append((cooling, float(celsius.max()), mean, float(over)))
        return nodes * pue + cooling

    def record(self) -> HeatRecord:
        cooling, hottest, mean, over = np.array(self._by_step).T
        node_mean = self._summed / np.maximum(self._steps, 1)
        return HeatRecord(cooling, hottest, mean, over, self._peak, node_mean, self._steps)
