"""Throttles the consenting pods of a node that is over the temperature ceiling, under any policy.

If they cannot give up enough, the node is capped. It remembers nothing, since a pod says when it
was resized and a cap when it was set. Both are lifted like any other.
"""

import math

import numpy as np

from policies.estimate.heat.ceiling import (
    SETTLE_SECONDS,
    ceiling_heat,
    coolable_cores,
    just_changed,
)
from policies.framework.transaction import Transaction
from policies.model.heat import Heat
from policies.model.node import SPEEDS
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.policy import Policy, Size
from policies.power.slowing import lowest_cap, node_speed, watts_by_speed
from policies.resize.capping import LEAST_WATTS, capped
from policies.resize.sizes import LEAST_CUT, millicores_below, resize

# The reading outranks the model: a node that is over sheds at least this share of its load.
LEAST_SHARE = 0.1


def cool_hot_nodes(transaction: Transaction, policy: Policy) -> None:
    snapshot = transaction.snapshot
    if heat := ceiling_heat(snapshot):
        hot = snapshot.members & (heat.celsius > snapshot.envelope.thermal.max_celsius)
        for row in np.flatnonzero(hot).tolist():
            _cool(transaction, heat, row)


def _cool(transaction: Transaction, heat: Heat, row: int) -> None:
    snapshot = transaction.snapshot
    cluster, ceiling = snapshot.cluster, snapshot.envelope.thermal.max_celsius
    name = cluster.nodes[row].name
    pods = [pod for pod in cluster.pods_on(name) if not pod.terminating]
    if any(pod.throttled and just_changed(pod, snapshot.now) for pod in pods):
        return
    cap = cluster.nodes[row].cap
    if cap and cap.watts < math.inf and 0 <= snapshot.now - cap.changed_at < SETTLE_SECONDS:
        return
    load = float(transaction.ledger.node_load[row])
    cores = load * node_speed(cluster, row)
    cores = min(coolable_cores(snapshot, heat, row), (1 - LEAST_SHARE) * cores)
    excess = load - cores
    cause = Why.OVER_CEILING(node=name, celsius=heat.celsius[row], ceiling=ceiling)
    for pod in sorted(pods, key=_least_urgent):
        if (floor := pod.least_cpu) is None or pod.limit_in_force is not None:
            continue
        use = min(cluster.use(pod), pod.cpu_limit)
        limit = max(millicores_below(use - excess), floor)
        if use - limit >= LEAST_CUT and resize(transaction, Size(pod.key, cause, limit=limit)):
            excess -= use - limit
    if cap and not cap.refusal and excess >= LEAST_CUT:
        _cap(transaction, row, cores / (cores + excess), cause)


def _cap(transaction: Transaction, row: int, speed: float, cause: Reason) -> None:
    cluster = transaction.snapshot.cluster
    node, cool = cluster.nodes[row], np.interp(speed, SPEEDS, watts_by_speed(cluster, row))
    watts = max(math.floor(cool), lowest_cap(cluster, row))
    drawn = float(transaction.ledger.modelled_by_node[row])
    if node.cap and watts <= min(node.cap.expected_watts, drawn) - LEAST_WATTS:
        transaction.propose(capped(node.name, watts, cause))


def _least_urgent(pod: Pod) -> tuple[bool, int, float, str]:
    """Jobs before services, then by priority, then the one that is due last."""
    return not pod.is_batch, pod.priority, -(pod.due_at or math.inf), pod.key
