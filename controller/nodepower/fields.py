"""What a Node's record, cordon and annotations mean to a policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from controller.nodepower.machine import CORDON_TAINT, DOWN_TAINTS, Machine, read_machine
from controller.nodepower.record import Step
from policies.model.node import NodeState

_STATES = {
    Step.ON: NodeState.ON,
    Step.DRAINING: NodeState.DRAINING,
    Step.STOPPING: NodeState.STOPPING,
    Step.FORCING: NodeState.STOPPING,
    Step.OFF: NodeState.OFF,
    Step.BOOTING: NodeState.BOOTING,
    Step.STUCK: NodeState.ON,  # it may well be drawing power
}
_DOWN = frozenset({Step.STOPPING, Step.FORCING, Step.OFF, Step.BOOTING})
# The cordon's taint follows spec.unschedulable with a lag, and that field is read directly.
_ALWAYS_DISREGARDED = frozenset({CORDON_TAINT})


@dataclass(frozen=True, slots=True)
class PowerFields:
    """The first six are the fields of `policies.model.node.Node` with the same names."""

    state: NodeState
    state_since: float
    unavailable: str | None
    stays_on: str | None
    retry_at: float
    powered_off_at: tuple[float, ...]
    disregarded_taints: frozenset[str]  # keys
    devices: Mapping[str, float]  # what it will have once it is up, in place of its allocatable


def power_fields(raw_node: Mapping[str, Any], stays_on: str | None = None) -> PowerFields:
    """`stays_on` is a reason that the Node itself does not show, such as having no driver."""
    return fields_of(read_machine(raw_node), stays_on)


def fields_of(machine: Machine, stays_on: str | None) -> PowerFields:
    record = machine.record
    down = record.step in _DOWN
    return PowerFields(
        state=_state(machine),
        state_since=record.since,
        unavailable=why_unavailable(machine),
        stays_on=machine.stays_on or stays_on,
        retry_at=record.retry_at,
        powered_off_at=record.powered_off_at,
        disregarded_taints=_ALWAYS_DISREGARDED | DOWN_TAINTS if down else _ALWAYS_DISREGARDED,
        devices=record.devices if down else {},
    )


def why_unavailable(machine: Machine) -> str | None:
    record = machine.record
    if machine.hands_off:
        return machine.hands_off
    if machine.cordoned and not (record.cordoned and record.step is not Step.ON):
        return "is cordoned"
    if record.step is Step.STUCK:
        return f"needs attention: {record.reason}"
    return None if machine.ready or record.step in _DOWN else "is not Ready"


def _state(machine: Machine) -> NodeState:
    step = machine.record.step
    if machine.hands_off:  # its record stands still, and must not hold on to the drain budget
        return NodeState.OFF if step in _DOWN and not machine.ready else NodeState.ON
    return _STATES[step]
