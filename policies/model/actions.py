"""Everything that a policy can ask for. Each reason becomes an Event and the `explain` text."""

from dataclasses import dataclass
from enum import StrEnum

from policies.model.reasons import Reason


class Wait(StrEnum):
    """Why a pod is not running, as the reason of its Event and condition."""

    GREEN_POWER = "WaitingForGreenPower"
    ENVELOPE = "WaitingForEnvelope"
    RELEASE = "WaitingForRelease"
    NODE = "WaitingForNode"
    GANG = "WaitingForGang"
    UNSCHEDULABLE = "Unschedulable"


@dataclass(frozen=True, slots=True)
class Bind:
    pod: str
    node: str
    reason: Reason


@dataclass(frozen=True, slots=True)
class Hold:
    """Leave a pod pending. `until` is infinite when no time can be given."""

    pod: str
    until: float
    cause: Wait
    reason: Reason


@dataclass(frozen=True, slots=True)
class Resize:
    """Set a pod's CPU, as totals over its containers. An infinite limit lifts a throttle."""

    pod: str
    cpu_request: float
    cpu_limit: float
    reason: Reason


@dataclass(frozen=True, slots=True)
class Evict:
    """Pause an interruptible job, or move a service."""

    pod: str
    reason: Reason


@dataclass(frozen=True, slots=True)
class PowerOn:
    """Wake a node, or call off its drain."""

    node: str
    reason: Reason
    for_pod: str | None = None  # a pod that the envelope exempts passes that on to its node


@dataclass(frozen=True, slots=True)
class PowerOff:
    """Cordon a node, evict what still runs there, and switch it off."""

    node: str
    reason: Reason


@dataclass(frozen=True, slots=True)
class SetCap:
    """Cap a node's draw in hardware. Infinite watts put its earlier setting back."""

    node: str
    watts: float
    reason: Reason


NodeAction = PowerOn | PowerOff | SetCap
Action = Bind | Hold | Resize | Evict | NodeAction
