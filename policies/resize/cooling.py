"""Throttles the consenting pods of a node that is over the ceiling, and gives their CPU back.

It runs ahead of every policy's own rules and remembers nothing: a pod says when it was resized.
"""

import math

import numpy as np

from policies.estimate.heat.ceiling import ceiling_heat, coolable_cores, just_changed
from policies.framework.transaction import Transaction
from policies.model.actions import Resize
from policies.model.heat import Heat
from policies.model.pod import Pod
from policies.model.wording import cores
from policies.policy import Policy
from policies.resize.costs import least_cpu
from policies.resize.lifting import is_throttled, raise_limit
from policies.resize.resizer import unthrottled
from policies.resize.shedding import LEAST_CUT

# The reading outranks the model: a node that is over sheds at least this share of its load.
LEAST_SHARE = 0.1


def hold_ceiling(transaction: Transaction, policy: Policy) -> None:
    snapshot = transaction.snapshot
    ceiling = snapshot.envelope.thermal.max_celsius
    if math.isinf(ceiling):
        return
    if heat := ceiling_heat(snapshot):
        for row in np.flatnonzero(snapshot.members & (heat.celsius > ceiling)).tolist():
            _cool(transaction, heat, row)
    if not policy.keeps_envelope:  # those lift throttles themselves, as far as there is power
        _give_back(transaction, policy)


def _cool(transaction: Transaction, heat: Heat, row: int) -> None:
    snapshot = transaction.snapshot
    cluster, ceiling = snapshot.cluster, snapshot.envelope.thermal.max_celsius
    name = cluster.nodes[row].name
    pods = [pod for pod in cluster.pods_on(name) if not pod.terminating]
    if any(pod.throttled and just_changed(pod, snapshot.now) for pod in pods):
        return
    load = float(cluster.load[row])
    excess = max(load - coolable_cores(snapshot, heat, row), LEAST_SHARE * load)
    why = f"as {name} is at {heat.celsius[row]:.0f} °C, over the ceiling of {ceiling:g} °C"
    for pod in sorted(pods, key=_least_urgent):
        floor, use = least_cpu(pod), min(cluster.use(pod), pod.cpu_limit)
        if floor is None:
            continue
        limit = max(math.floor((use - excess) * 1000) / 1000, floor)
        throttle = Resize(
            pod.key, min(pod.cpu_request, limit), limit, f"throttled to {cores(limit)} {why}"
        )
        if use - limit >= LEAST_CUT and transaction.propose(throttle):
            excess -= use - limit


def _least_urgent(pod: Pod) -> tuple[bool, int, float, str]:
    """Jobs before services, then by priority, then the one that is due last."""
    return not pod.is_batch, pod.priority, -(pod.due_at or math.inf), pod.key


def _give_back(transaction: Transaction, policy: Policy) -> None:
    snapshot = transaction.snapshot
    throttled = [pod for pod in snapshot.running() if pod.throttled]
    for pod in sorted(throttled, key=_least_urgent, reverse=True):
        full = unthrottled(pod, snapshot, policy)
        if is_throttled(pod, full):
            raise_limit(transaction, policy, pod, full)
