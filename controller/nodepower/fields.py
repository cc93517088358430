"""What a Node's record, cordon and annotations mean to a policy."""

from dataclasses import replace

from controller.nodepower.machine import CORDON_TAINT, DOWN_TAINTS, Machine
from controller.nodepower.record import Step
from policies.model.node import Node, NodeState
from policies.model.reasons import Reason, Why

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


def with_power_fields(node: Node, machine: Machine) -> Node:
    """The node as a policy sees it: while down, with the devices and taints that it has when up."""
    record = machine.record
    down = record.step in _DOWN
    disregarded = _ALWAYS_DISREGARDED | DOWN_TAINTS if down else _ALWAYS_DISREGARDED
    return replace(
        node,
        state=_state(machine),
        state_since=record.since,
        unavailable=why_unavailable(machine),
        retry_at=record.retry_at,
        powered_off_at=record.powered_off_at,
        taints=tuple(taint for taint in node.taints if taint.key not in disregarded),
        extended={**node.extended, **record.devices} if down else node.extended,
    )


def why_unavailable(machine: Machine) -> Reason | None:
    record = machine.record
    if machine.hands_off:
        return machine.hands_off
    if machine.cordoned and not (record.cordoned and record.step is not Step.ON):
        return Why.CORDONED()
    if record.step is Step.STUCK:
        return Why.NEEDS_ATTENTION(problem=record.reason)
    return None if machine.ready or record.step in _DOWN else Why.NOT_READY()


def _state(machine: Machine) -> NodeState:
    step = machine.record.step
    if machine.hands_off:  # its record stands still, and must not hold on to the drain budget
        return NodeState.OFF if step in _DOWN and not machine.ready else NodeState.ON
    return _STATES[step]
