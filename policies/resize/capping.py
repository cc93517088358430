"""Power caps: the lever that reaches every pod, for what the pods' own levers leave over.

A cap moves in steps of a tenth of its node's speed. Steps are taken cheapest first across all
nodes, which spreads them over the steep ends of the curves, and are given back dearest first.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from policies.estimate.heat.ceiling import most_watts
from policies.framework.disruption import tenants
from policies.framework.guard import overrides_limit
from policies.framework.transaction import Transaction
from policies.model.actions import SetCap
from policies.model.envelope import Precedence
from policies.model.node import SPEEDS, Node, NodeState
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.model.value import HOUR_SECONDS, price
from policies.power.slowing import LEAST_SPEED, lowest_cap, node_speed, watts_by_speed
from policies.power.tally import Tally
from policies.resize.costs import Harm, harmless_speed

STEPS = 10
# A smaller change is not worth a write to a BMC.
LEAST_WATTS = 3.0
# A cap stands at least this long before it is raised, however power comes and goes.
HOLD_SECONDS = 300.0
CONSEQUENCES = {
    Harm.NONE: Why.JOBS_LOSE_NOTHING,
    Harm.SLACK: Why.JOBS_CAN_CATCH_UP,
    Harm.LATE: Why.JOBS_MAY_BE_LATE,
    Harm.QOS: Why.SLOWS_SERVICES,
}


@dataclass(frozen=True, slots=True)
class CapStep:
    """Lowering a node's cap from `above` to `watts`."""

    node: str
    above: float  # infinite for the first step
    watts: float
    harm: Harm
    priority: int
    loss: float  # of value for each watt

    @property
    def rank(self) -> tuple[int, int, float, float, str]:
        return self.harm, self.priority, self.loss, -self.watts, self.node


def steps_of(node: Node, snapshot: Snapshot) -> list[CapStep]:
    """Every step that a node allows, from the top, whether or not it has been taken."""
    cluster = snapshot.cluster
    row, pods = cluster.rows[node.name], tenants(cluster, node.name)
    limits = {pod.key: harmless_speed(pod, snapshot) for pod in pods if pod.is_batch}
    late = [pod for pod in pods if limits.get(pod.key) == math.inf]
    if any(overrides_limit(pod, snapshot) for pod in late):
        return []
    services = [pod for pod in pods if not pod.is_batch]
    # The control plane's own pods are daemons, like any that a node without tenants is busy with.
    serves = services or not pods or node.stays_on == Why.CONTROL_PLANE()
    worst = Harm.QOS if serves else Harm.LATE if late else None
    harmed = services or late or pods
    worth = sum(price(pod, HOUR_SECONDS, snapshot.envelope.prices) for pod in harmed)
    priority = max((pod.priority for pod in harmed), default=0)
    harmless = max(limits.values(), default=0.0)

    curve, floor = watts_by_speed(cluster, row), lowest_cap(cluster, row)
    steps: list[CapStep] = []
    above, drawn, loss, faster = math.inf, float(curve[-1]), 0.0, 1.0
    for speed in (np.arange(STEPS - 1, 0, -1) / STEPS).tolist():
        watts = max(math.ceil(np.interp(speed, SPEEDS, curve)), floor)
        if drawn - watts >= LEAST_WATTS:
            loss = max(loss, worth * (faster - speed) / (drawn - watts))
            harm = worst or (Harm.NONE if speed >= harmless else Harm.SLACK)
            steps.append(CapStep(node.name, above, watts, harm, priority, loss))
            above, drawn, faster = watts, watts, speed
    return steps


def steps_to_take(snapshot: Snapshot, worst: Harm = Harm.QOS) -> list[CapStep]:
    """Those that would lower the cap of a node that is on, and whose BMC can be counted on."""
    return [
        step
        for node in snapshot.nodes(snapshot.members & snapshot.cluster.in_state[NodeState.ON])
        if node.cap and not node.cap.refusal
        for step in steps_of(node, snapshot)
        if step.harm <= worst and step.watts <= node.cap.expected_watts - LEAST_WATTS
    ]


def lower_caps(
    transaction: Transaction,
    tally: Tally,
    steps: Iterable[CapStep],
    target_watts: float,
    cause: Reason,
) -> None:
    """Take the cheapest steps, as far as it takes to bring the tally down to the target."""
    last: dict[str, CapStep] = {}
    for step in sorted(steps, key=lambda step: step.rank):
        if tally.watts <= target_watts:
            break
        tally.cap(step.node, step.watts)
        last[step.node] = step
    for step in last.values():
        transaction.propose(capped(step.node, step.watts, CONSEQUENCES[step.harm](cause=cause)))


def raise_caps(transaction: Transaction, tally: Tally, target_watts: float) -> None:
    """Give steps back while the tally stays within the target.

    A node whose cap must stand a little longer keeps its turn, and the watts for it.
    """
    snapshot = transaction.snapshot
    raised: dict[str, float] = {}
    for step in sorted(_steps_taken(snapshot), key=lambda step: step.rank, reverse=True):
        tally.cap(step.node, step.above)
        if tally.watts > target_watts:
            break
        raised[step.node] = step.above
    for name, watts in raised.items():
        if _has_stood(snapshot.cluster.node(name), snapshot):
            _raise(transaction, name, watts, Why.POWER_RETURNED)


def shift_caps(transaction: Transaction, tally: Tally, target_watts: float) -> None:
    """Cap jobs that have slack, for the nodes that have since come to need their power back."""
    snapshot, cluster = transaction.snapshot, transaction.snapshot.cluster
    urgent = [
        step
        for step in _steps_taken(snapshot)
        if step.harm >= Harm.LATE and _has_stood(cluster.node(step.node), snapshot)
    ]
    for step in sorted(urgent, key=lambda step: step.above):
        tally.cap(step.node, step.above)
    if urgent and tally.watts > target_watts:
        spare = steps_to_take(snapshot, Harm.SLACK)
        lower_caps(transaction, tally, spare, target_watts, Why.URGENT_WORK())


def give_back_caps(transaction: Transaction) -> None:
    """Whatever the supply, a node gets its lowest cap, and none if it is down or if a job that is
    out of slack takes precedence."""
    snapshot, cluster = transaction.snapshot, transaction.snapshot.cluster
    due_dates_first = snapshot.envelope.precedence is Precedence.DUE_DATE
    for node, watts in _capped(snapshot):
        row = cluster.rows[node.name]
        late = (each for each in tenants(cluster, node.name) if overrides_limit(each, snapshot))
        if node.is_down:
            _raise(transaction, node.name, math.inf, Why.NODE_IS_DOWN)
        elif due_dates_first and any(harmless_speed(pod, snapshot) == math.inf for pod in late):
            _raise(transaction, node.name, most_watts(snapshot, row), Why.JOB_COMES_FIRST)
        elif watts < lowest_cap(cluster, row) and node_speed(cluster, row) < LEAST_SPEED / 2:
            floor = min(lowest_cap(cluster, row), most_watts(snapshot, row))
            _raise(transaction, node.name, floor, Why.WORK_WOULD_STALL)


def capped(node: str, watts: float, cause: Reason) -> SetCap:
    return SetCap(node, watts, Why.CAPPED(watts=watts, cause=cause))


def _raise(transaction: Transaction, name: str, watts: float, why: Callable[[], Reason]) -> None:
    cap = transaction.snapshot.cluster.node(name).cap
    if cap and watts >= cap.watts + LEAST_WATTS:
        words = Why.CAP_RAISED if watts < math.inf else Why.CAP_LIFTED
        transaction.propose(SetCap(name, watts, words(watts=watts, cause=why())))


def _steps_taken(snapshot: Snapshot) -> list[CapStep]:
    """Those that hold back a node, as far as the ceiling would let them be given back."""
    taken = []
    for node, watts in _capped(snapshot):
        most = most_watts(snapshot, snapshot.cluster.rows[node.name])
        # A node with too little to do for any step only has its cap to lose.
        steps = steps_of(node, snapshot) or [CapStep(node.name, math.inf, watts, Harm.NONE, 0, 0)]
        taken += [step for step in steps if watts + LEAST_WATTS <= step.above <= most]
    return taken


def _capped(snapshot: Snapshot) -> list[tuple[Node, float]]:
    """The site's nodes that Wattshed has capped, each with its cap."""
    nodes = snapshot.cluster.capped.values()
    ours = [node for node in nodes if node.envelope == snapshot.envelope.name]
    return [(node, node.cap.watts) for node in ours if node.cap and node.cap.watts < math.inf]


def _has_stood(node: Node, snapshot: Snapshot) -> bool:
    return node.cap is None or not 0 <= snapshot.now - node.cap.changed_at < HOLD_SECONDS
