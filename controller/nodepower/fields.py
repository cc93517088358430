"""What a Node's record, cordon and annotations mean to a policy."""

from dataclasses import replace

from controller.api.profile import Timeouts
from controller.nodepower import template
from controller.nodepower.machine import CORDON_TAINT, NEXT_TO_GO_TAINT, Machine
from controller.nodepower.record import LATEST, Step
from policies.model.node import Node, NodeState, StartUp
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
# The other is meant for other schedulers.
_DISREGARDED = frozenset({CORDON_TAINT, NEXT_TO_GO_TAINT})
_USUAL_TIMEOUTS = Timeouts()


def with_power_fields(node: Node, machine: Machine, timeouts: Timeouts = _USUAL_TIMEOUTS) -> Node:
    """The node as a policy sees it: while it is down, by its template."""
    record, extended, start_up = machine.record, node.extended, None
    taints = tuple(taint for taint in node.taints if taint.key not in _DISREGARDED)
    if record.step in _DOWN:
        extended = template.working_resources(extended, record)
        taints = template.working_taints(taints, record)
    elif record.step is Step.ON and (unmatched := template.why_unmatched(machine)):
        kept_seconds = template.FORGET_SECONDS if template.why_lacking(machine) else 0.0
        start_up = StartUp(
            extended=template.working_resources(extended, record),
            taints=template.working_taints(taints, record),
            unmatched=unmatched,
            expected_until=min(record.since + timeouts.start_up, LATEST),
            kept_until=min(record.since + max(timeouts.start_up, kept_seconds), LATEST),
        )
    return replace(
        node,
        state=_state(machine),
        state_since=record.since,
        unavailable=why_unavailable(machine),
        retry_at=record.retry_at,
        powered_off_at=record.powered_off_at,
        taints=taints,
        extended=extended,
        start_up=start_up,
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
