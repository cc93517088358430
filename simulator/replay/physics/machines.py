"""The truth about nodes: their power state and what they draw."""

import math

import numpy as np

from policies.model.arrays import Floats
from policies.model.node import NodeState
from policies.power.slowing import speed_under
from simulator.scenario.model import STEP_SECONDS, Job, NodeGroup, Scenario, Service

AFTER = {NodeState.BOOTING: NodeState.ON, NodeState.STOPPING: NodeState.OFF}


class Machines:
    """Every array has one entry for each node, in the order of `Scenario.named_nodes`."""

    def __init__(self, scenario: Scenario) -> None:
        self._groups = [group for _, group in scenario.named_nodes()]
        self.cpu = np.array([group.cpu for group in self._groups], dtype=float)
        self.states = [NodeState.ON] * len(self._groups)
        self.counts = dict.fromkeys(NodeState, 0) | {NodeState.ON: len(self._groups)}
        self.on = np.ones(len(self._groups), dtype=bool)
        self.cores_on = float(self.cpu.sum())
        self._fixed_watts = np.zeros(len(self._groups))  # of the nodes that are not on
        self._settles_at: dict[int, int] = {}
        self._device_watts, busy = np.array([_devices_watts(each) for each in self._groups]).T
        self._idle_device_watts = self._device_watts.copy()
        self.caps = np.full(len(self._groups), math.inf)  # in watts
        self.full_watts = np.array([[max(each.profile.watts) for each in self._groups], busy])
        # All the curves lie side by side on one axis, so one interpolation serves every node.
        self._curve_x = np.concatenate(
            [
                2 * index + np.linspace(0, 1, len(group.profile.watts))
                for index, group in enumerate(scenario.nodes)
            ]
        )
        self._curve_watts = np.concatenate([group.profile.watts for group in scenario.nodes])
        counts = [group.count for group in scenario.nodes]
        self._curve_start = np.repeat(2.0 * np.arange(len(counts)), counts)

    def power_on(self, node: int, step: int) -> None:
        self._begin(node, NodeState.BOOTING, step, self._groups[node].profile.boot_seconds)

    def power_off(self, node: int, step: int) -> None:
        self._begin(node, NodeState.STOPPING, step, self._groups[node].profile.shutdown_seconds)

    def settle(self, step: int) -> list[int]:
        """End the boots and shutdowns whose time is up, and return their nodes."""
        done = [node for node, at in self._settles_at.items() if at <= step]
        for node in done:
            del self._settles_at[node]
            self._enter(node, AFTER[self.states[node]])
        return done

    def claim_devices(self, node: int, pod: Job | Service, sign: int) -> None:
        self._device_watts[node] += sign * self.above_idle(node, pod)

    def above_idle(self, node: int, pod: Job | Service) -> float:
        """The watts that a pod's devices add at full speed."""
        share, watts = pod.device_share if isinstance(pod, Job) else 1.0, 0.0
        for device in self._groups[node].profile.devices:
            units = pod.extended.get(device.resource, 0.0)
            watts += units * max(share * device.busy_watts - device.idle_watts, 0.0)
        return watts

    def speeds(self, cores: Floats) -> Floats | None:
        """The share of full speed that each node's cap leaves at this load; None without caps."""
        if not len(capped := np.flatnonzero(self.caps < math.inf)):
            return None
        speeds = np.ones(len(cores))
        for node in capped.tolist():
            idle, load = self._idle_device_watts[node], cores[node] / self.cpu[node]
            busy = self._device_watts[node] - idle
            by_speed = self._groups[node].profile.watts_by_speed(load, idle, busy)
            speeds[node] = speed_under(self.caps[node], by_speed)
        return speeds

    def capped_watts(self, cores: Floats, speeds: Floats | None) -> Floats:
        """`watts`, with the devices slowed along with the cores."""
        if speeds is None:
            return self.watts(cores)
        busy = (self._device_watts - self._idle_device_watts) * self.on
        watts: Floats = self.watts(cores) - (1 - speeds) * busy
        return watts

    def chip_watts(self, cores: Floats) -> Floats:
        """A row for the nodes without their devices, and one for the devices."""
        devices = self._device_watts * self.on
        return np.array([self.watts(cores) - devices, devices])

    def watts(self, cores: Floats) -> Floats:
        on_curve = np.interp(self._curve_start + cores / self.cpu, self._curve_x, self._curve_watts)
        return np.where(self.on, on_curve + self._device_watts, self._fixed_watts)

    def _begin(self, node: int, state: NodeState, step: int, seconds: float) -> None:
        self._enter(node, state)
        self._settles_at[node] = step + math.ceil(seconds / STEP_SECONDS)

    def _enter(self, node: int, state: NodeState) -> None:
        profile = self._groups[node].profile
        self.counts[self.states[node]] -= 1
        self.counts[state] += 1
        self.states[node] = state
        self.on[node] = state is NodeState.ON
        self.cores_on = float(self.cpu[self.on].sum())
        self._fixed_watts[node] = {
            NodeState.BOOTING: profile.boot_watts,
            NodeState.STOPPING: profile.shutdown_watts,
        }.get(state, profile.off_watts)


def _devices_watts(group: NodeGroup) -> tuple[float, float]:
    """Of all of a node's devices: idle, and busy."""
    fitted = [(group.extended.get(each.resource, 0.0), each) for each in group.profile.devices]
    return (
        float(sum(units * each.idle_watts for units, each in fitted)),
        float(sum(units * each.busy_watts for units, each in fitted)),
    )
