"""The truth about nodes: their power state and what they draw."""

import math
from collections.abc import Mapping

import numpy as np

from policies.model.arrays import Floats
from policies.model.node import NodeState
from simulator.scenario.model import STEP_SECONDS, Scenario

AFTER = {NodeState.BOOTING: NodeState.ON, NodeState.STOPPING: NodeState.OFF}


class Machines:
    """Every array has one entry for each node, in the order of `Scenario.named_nodes`."""

    def __init__(self, scenario: Scenario) -> None:
        self._groups = [group for _, group in scenario.named_nodes()]
        self.cpu = np.array([group.cpu for group in self._groups], dtype=float)
        self.states = [NodeState.ON] * len(self._groups)
        self.counts = dict.fromkeys(NodeState, 0) | {NodeState.ON: len(self._groups)}
        self._on = np.ones(len(self._groups), dtype=bool)
        self.cores_on = float(self.cpu.sum())
        self._fixed_watts = np.zeros(len(self._groups))  # of the nodes that are not on
        self._settles_at: dict[int, int] = {}
        self._device_watts = np.array(
            [
                sum(
                    each.idle_watts * group.extended.get(each.resource, 0.0)
                    for each in group.profile.devices
                )
                for group in self._groups
            ],
            dtype=float,
        )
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

    def claim_devices(self, node: int, extended: Mapping[str, float], sign: int) -> None:
        for device in self._groups[node].profile.devices:
            busy = sign * extended.get(device.resource, 0.0)
            self._device_watts[node] += busy * (device.busy_watts - device.idle_watts)

    def watts(self, cores: Floats) -> Floats:
        on_curve = np.interp(self._curve_start + cores / self.cpu, self._curve_x, self._curve_watts)
        return np.where(self._on, on_curve + self._device_watts, self._fixed_watts)

    def _begin(self, node: int, state: NodeState, step: int, seconds: float) -> None:
        self._enter(node, state)
        self._settles_at[node] = step + math.ceil(seconds / STEP_SECONDS)

    def _enter(self, node: int, state: NodeState) -> None:
        profile = self._groups[node].profile
        self.counts[self.states[node]] -= 1
        self.counts[state] += 1
        self.states[node] = state
        self._on[node] = state is NodeState.ON
        self.cores_on = float(self.cpu[self._on].sum())
        self._fixed_watts[node] = {
            NodeState.BOOTING: profile.boot_watts,
            NodeState.STOPPING: profile.shutdown_watts,
        }.get(state, profile.off_watts)
