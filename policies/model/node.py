"""A machine: what it holds, what it draws, and whether it may be switched."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache

import numpy as np

from policies.model.arrays import Floats
from policies.model.constraints import Taint
from policies.model.reasons import Reason, Why


class NodeState(StrEnum):
    ON = "on"
    DRAINING = "draining"
    STOPPING = "stopping"
    OFF = "off"
    BOOTING = "booting"


@dataclass(frozen=True, slots=True)
class DevicePower:
    """What one unit of an extended resource, such as a GPU, adds to its node's curve."""

    resource: str
    idle_watts: float
    busy_watts: float


@dataclass(frozen=True, slots=True)
class PowerProfile:
    watts: tuple[float, ...]  # at evenly spaced loads, idle to full
    off_watts: float = 0.0
    boot_seconds: float = 0.0
    boot_watts: float = 0.0
    shutdown_seconds: float = 0.0
    shutdown_watts: float = 0.0
    devices: tuple[DevicePower, ...] = ()

    def watts_at(self, load: Floats) -> Floats:
        """The draw of a node that is on, for each share of its CPU in use."""
        return np.interp(load * (len(self.watts) - 1), *_curve(self.watts))

    def watts_at_one(self, load: float) -> float:
        """`watts_at` for a single share, in a tenth of the time."""
        curve = self.watts
        if len(curve) < 2:
            return curve[0]
        position = min(max(load, 0.0), 1.0) * (len(curve) - 1)
        step = min(int(position), len(curve) - 2)
        return curve[step] + (curve[step + 1] - curve[step]) * (position - step)

    def device_watts(self, claimed: Mapping[str, float], share: float = 1.0) -> float:
        """What claimed devices add to their idle draw, at this share of their busy watts."""
        return sum(
            claimed.get(each.resource, 0.0) * max(share * each.busy_watts - each.idle_watts, 0.0)
            for each in self.devices
        )


@lru_cache(maxsize=1024)
def _curve(watts: tuple[float, ...]) -> tuple[Floats, Floats]:
    return np.arange(len(watts), dtype=float), np.array(watts, dtype=float)


# Stands in for a node that no profile describes: it is counted as drawing nothing.
NO_PROFILE = PowerProfile(watts=(0.0, 0.0))


@dataclass(frozen=True, slots=True)
class StartUp:
    """The template of a node that is on but does not match it yet."""

    extended: Mapping[str, float]
    taints: tuple[Taint, ...]
    unmatched: Reason  # such as "has no nvidia.com/gpu"
    expected_until: float  # it counts as on its way until then
    kept_until: float  # and stays on until then if power allows, so as not to be woken again

    def why_kept(self, now: float) -> Reason:
        return Why.STARTING_UP(cause=self.unmatched, until=self.kept_until, now=now)


@dataclass(frozen=True, slots=True)
class Node:
    """One that is down is described by its template: as it is when it works."""

    name: str
    cpu: float  # allocatable, as are the next three
    memory_bytes: float
    max_pods: int = 110
    extended: Mapping[str, float] = field(default_factory=dict)  # every other resource
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()

    envelope: str | None = None
    profile: PowerProfile = NO_PROFILE
    state: NodeState = NodeState.ON
    state_since: float = 0.0
    unavailable: Reason | None = None  # why it takes no pods and is left alone
    stays_on: Reason | None = None  # why it is never drained or powered off
    needed: Reason | None = None  # why it is to be on for now, though no pod may need it
    retry_at: float = 0.0  # it is neither woken nor drained before then
    powered_off_at: tuple[float, ...] = ()  # its power-offs of the last day
    start_up: StartUp | None = None

    @property
    def is_down(self) -> bool:
        return self.state is not NodeState.ON and self.state is not NodeState.DRAINING

    @property
    def by_template(self) -> bool:
        """Whether it is down or starting up, so that its daemons are yet to come."""
        return self.is_down or self.start_up is not None

    @property
    def shape(self) -> tuple[object, ...]:
        """All that decides which pods it could hold."""
        return self.cpu, self.memory_bytes, self.max_pods, self.extended, self.labels, self.taints

    def is_starting_up(self, now: float) -> bool:
        return self.start_up is not None and now < self.start_up.expected_until

    def ready_at(self, now: float) -> float:
        """The earliest time at which it could take a pod, if it were woken now."""
        profile = self.profile
        match self.state:
            case NodeState.ON:
                return now
            case NodeState.BOOTING:
                return max(now, self.state_since + profile.boot_seconds)
            case NodeState.OFF:
                return max(now, self.retry_at) + profile.boot_seconds
            case _:
                return now + profile.shutdown_seconds + profile.boot_seconds
