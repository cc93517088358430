"""A machine: what it holds, what it draws, and whether it may be switched."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from typing import Self

import numpy as np

from policies.model.arrays import Floats
from policies.model.constraints import Taint
from policies.model.estimator import DAY_SECONDS
from policies.model.reasons import Reason, Why

# The shares of full speed at which the draw of a capped node is worked out.
SPEEDS = np.linspace(0.0, 1.0, 41)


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
    min_cap_watts: float | None = None  # None: it is never capped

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

    def watts_by_speed(self, load: float, idle_devices: float, busy_devices: float) -> Floats:
        """The draw at each of SPEEDS. Slowed pods give their devices that much less to do."""
        watts = self.watts_at(min(load, 1.0) * SPEEDS) + idle_devices + busy_devices * SPEEDS
        return np.maximum.accumulate(watts)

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
class Cap:
    """The power cap of a node whose profile consents to one. Infinite watts mean no cap."""

    least_watts: float  # by its profile and its BMC
    watts: float = math.inf  # as Wattshed last asked
    in_force: float = math.inf  # as it was last read back
    own_watts: float = math.inf  # the admin's own, which is never raised
    changed_at: float = 0.0
    for_heat: bool = False  # it was last lowered for the ceiling, so spare power does not lift it
    refusal: Reason | None = None  # why it cannot be lowered for now

    @property
    def counted_watts(self) -> float:
        """A lower cap counts once it is confirmed, and a higher one at once."""
        return min(max(self.watts, self.in_force), self.own_watts)

    @property
    def expected_watts(self) -> float:
        return min(self.watts, self.own_watts)

    @property
    def standing_watts(self) -> float:
        """The cap that it would have however much power there was."""
        return self.expected_watts if self.for_heat else self.own_watts

    def asked(self, watts: float, reason: Reason, now: float) -> Self:
        for_heat = reason.why is Why.OVER_CEILING if watts < self.watts else self.for_heat
        return replace(self, watts=watts, changed_at=now, for_heat=for_heat and watts < math.inf)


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
    cap: Cap | None = None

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

    def recent_power_offs(self, now: float) -> tuple[float, ...]:
        """Those that count towards `nodePower.maxCyclesPerDay`."""
        return tuple(time for time in self.powered_off_at if now - time < DAY_SECONDS)

    def with_cap_confirmed(self) -> Self:
        """As it is once its BMC has done what was last asked."""
        return replace(self, cap=self.cap and replace(self.cap, in_force=self.cap.watts))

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
