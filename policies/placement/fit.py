"""Whether a pod fits a node, by the rules that kube-scheduler requires.

A node's power state is not judged here, so the same filters say which node is worth waking.
"""

from collections.abc import Iterator

import numpy as np

from policies.model.arrays import Mask
from policies.model.cluster import CPU, MEMORY, PODS, Cluster
from policies.model.pod import Pod

# Far below a millicore or a byte, and above the rounding that sums of requests gather.
ROUNDING = 1e-7


def feasible(pod: Pod, cluster: Cluster, among: Mask) -> Mask:
    """Those of `among` on which a pending pod passes every filter."""
    fits = among.copy()
    for _, passes in _verdicts(pod, cluster):
        fits &= passes
    return fits


def could_ever_fit(pod: Pod, cluster: Cluster, among: Mask) -> Mask:
    """Those of `among` that would take the pod if they ran nothing but their daemons."""
    fits = among.copy()
    for resource, amount in _requests(pod):
        fits &= cluster.free(resource) + cluster.requested.get(resource, 0.0) >= amount - ROUNDING
    return fits


def why_not(pod: Pod, cluster: Cluster, among: Mask) -> str:
    """Count the nodes by the first filter that turns the pod away: "3 lack cpu, 1 lacks memory"."""
    left, counts = among.copy(), []
    for reason, passes in _verdicts(pod, cluster):
        if refused := int(np.count_nonzero(left & ~passes)):
            counts.append(f"{refused} {reason}")
        left &= passes
    return ", ".join(counts)


def _verdicts(pod: Pod, cluster: Cluster) -> Iterator[tuple[str, Mask]]:
    for resource, amount in _requests(pod):
        yield f"with too little {resource}", cluster.free(resource) >= amount - ROUNDING


def _requests(pod: Pod) -> list[tuple[str, float]]:
    return [(CPU, pod.cpu_request), (MEMORY, pod.memory_bytes), (PODS, 1), *pod.extended.items()]
