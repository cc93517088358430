"""Whether pods may be evicted, and whether they would have somewhere to go."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from policies.estimate.heat.ceiling import cool_enough
from policies.model.arrays import Mask
from policies.model.cluster import CPU, Cluster
from policies.model.node import NodeState
from policies.model.pod import Control, Pod
from policies.model.snapshot import Snapshot
from policies.scheduling.filters.fit import feasible


def why_pinned(pod: Pod) -> str | None:
    """Why a pod must stay where it is, whatever its budgets allow."""
    if pod.pinned:
        return f"{pod.key} {pod.pinned}"
    if pod.is_batch and not pod.interruptible:
        return f"{pod.key} is a running job that is not interruptible"
    if len(pod.budgets) > 1:
        return f"{pod.key} is under two disruption budgets, so Kubernetes refuses to evict it"
    return None


def why_protected(pods: Iterable[Pod], cluster: Cluster) -> str | None:
    """Why these pods may not be evicted one after another."""
    for pod in pods:
        if reason := why_pinned(pod):
            return reason
        for budget in pod.budgets:
            if cluster.disruptions_allowed.get(budget, 0) < 1:
                return f"disruption budget {budget} allows no eviction of {pod.key}"
    return None


def tenants(cluster: Cluster, node: str) -> list[Pod]:
    """The pods that a drain would have to evict."""
    return [pod for pod in cluster.pods_on(node) if not pod.daemon and not pod.terminating]


def why_not_drainable(snapshot: Snapshot, node: str) -> str | None:
    """Why a node cannot be emptied. The operator asks again before each step of a drain."""
    cluster = snapshot.cluster
    leaving = tenants(cluster, node)
    if not leaving:
        return None
    if reason := why_protected(leaving, cluster):
        return reason
    # Drains that are under way have first call on the room.
    draining = snapshot.nodes(cluster.in_state[NodeState.DRAINING])
    earlier = [
        pod for other in draining if other.name != node for pod in tenants(cluster, other.name)
    ]
    others = cluster.available & cluster.in_state[NodeState.ON]
    others[cluster.rows[node]] = False
    with cluster.what_if():
        homeless = rehome(snapshot, earlier, others) or rehome(snapshot, leaving, others)
    return f"{homeless.key} has nowhere else to go" if homeless else None


def rehome(snapshot: Snapshot, pods: list[Pod], among: Mask) -> Pod | None:
    """Move pods to the tightest of `among`, in a what-if. Return the first that fits nowhere."""
    cluster = snapshot.cluster
    for pod in sorted(pods, key=lambda pod: (-pod.cpu_request, -pod.memory_bytes)):
        successor = pod.successor(snapshot.now)
        if pod.control is not Control.NONE:  # it is given this size again before it is bound
            successor = replace(successor, resized_request=pod.resized_request)
        cluster.put_pod(successor)
        fits = feasible(successor, cluster, among)
        rows = np.flatnonzero(cool_enough(successor, snapshot, fits))
        if not len(rows):
            return pod
        tightest = cluster.nodes[rows[cluster.free(CPU)[rows].argmin()]]
        cluster.put_pod(successor.bound(tightest.name, snapshot.now))
    return None
