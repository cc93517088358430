"""Where an evicted pod's replacement would land.

Kubernetes cannot move a pod: it evicts one and the scheduler places another. So a move is judged
by what the policy itself would then do, or the replacement could come straight back.
"""

from dataclasses import replace

from policies.model.arrays import Mask
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.resize.requests import resizable
from policies.scheduling.filters.fit import feasible
from policies.scheduling.preference import preferred
from policies.scheduling.scores import cheapest


def unbind(pod: Pod, policy: Policy, snapshot: Snapshot) -> Pod:
    """In a what-if, put the pod's pending replacement in its place, sized as it would be."""
    successor = pod.successor(snapshot.now)
    if policy.size and resizable(successor):
        successor = replace(successor, resized_request=policy.size(successor, snapshot))
    snapshot.cluster.put_pod(successor)
    return successor


def destination(pod: Pod, policy: Policy, snapshot: Snapshot, among: Mask) -> int | None:
    """The row of the node that the policy would give a pending pod."""
    cluster = snapshot.cluster
    fits = feasible(pod, cluster, among)
    if not fits.any():
        return None
    return cheapest(policy.choose(pod, snapshot), preferred(pod, cluster, fits), cluster)
