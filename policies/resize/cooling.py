"""Throttles the consenting pods of a node that is over the temperature ceiling, under any policy.

It remembers nothing, since a pod says when it was resized. The throttles are lifted like any other.
"""

import math

import numpy as np

from policies.estimate.heat.ceiling import ceiling_heat, coolable_cores, just_changed
from policies.framework.transaction import Transaction
from policies.model.heat import Heat
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.policy import Policy, Size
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
    load = float(transaction.ledger.node_load[row])
    excess = max(load - coolable_cores(snapshot, heat, row), LEAST_SHARE * load)
    cause = Why.OVER_CEILING(node=name, celsius=heat.celsius[row], ceiling=ceiling)
    for pod in sorted(pods, key=_least_urgent):
        if (floor := pod.least_cpu) is None or pod.limit_in_force is not None:
            continue
        use = min(cluster.use(pod), pod.cpu_limit)
        limit = max(millicores_below(use - excess), floor)
        if use - limit >= LEAST_CUT and resize(transaction, Size(pod.key, cause, limit=limit)):
            excess -= use - limit


def _least_urgent(pod: Pod) -> tuple[bool, int, float, str]:
    """Jobs before services, then by priority, then the one that is due last."""
    return not pod.is_batch, pod.priority, -(pod.due_at or math.inf), pod.key
