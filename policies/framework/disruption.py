"""Whether pods may be evicted, and whether they would have somewhere to go."""

from collections.abc import Iterable

from policies.model.cluster import CPU, Cluster
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.scheduling.scheduler import Scheduler

# Whether pods have somewhere to go is judged the same way under every policy.
TIGHTEST_FIT = Policy(
    order=lambda pod, snapshot: (-pod.cpu_request, -pod.memory_bytes),
    score=lambda pod, snapshot: snapshot.cluster.free(CPU),
)


def why_pinned(pod: Pod) -> Reason | None:
    """Why a pod must stay where it is, whatever its budgets allow."""
    if pod.pinned:
        return Why.ABOUT(subject=pod.key, cause=pod.pinned)
    if pod.is_batch and not pod.interruptible:
        return Why.ABOUT(subject=pod.key, cause=Why.NOT_INTERRUPTIBLE())
    if len(pod.budgets) > 1:
        return Why.ABOUT(subject=pod.key, cause=Why.TWO_BUDGETS())
    return None


def why_protected(pods: Iterable[Pod], cluster: Cluster) -> Reason | None:
    """Why these pods may not be evicted one after another."""
    for pod in pods:
        if reason := why_pinned(pod):
            return reason
        for budget in pod.budgets:
            if cluster.disruptions_allowed.get(budget, 0) < 1:
                return Why.DISRUPTION_BUDGET(budget=budget, pod=pod.key)
        if reason := _why_not_its_turn(pod, cluster):
            return reason
    return None


def _why_not_its_turn(pod: Pod, cluster: Cluster) -> Reason | None:
    """Replicas leave one at a time, each once the last one's replacement is Ready."""
    if pod.replica_of is None:
        return None
    serving, leaving, wanted = cluster.replicas.of(pod.replica_of)
    if not pod.ready:  # it serves nobody, and may be the very one that is missing
        return Why.REPLICA_LEAVING(pod=pod.key) if leaving else None
    if serving < wanted:
        return Why.REPLICA_MISSING(pod=pod.key, serving=serving, wanted=wanted)
    return None


def tenants(cluster: Cluster, node: str) -> list[Pod]:
    """The pods that a drain would have to evict."""
    return [pod for pod in cluster.pods_on(node) if not pod.daemon and not pod.terminating]


def why_not_drainable(snapshot: Snapshot, node: str) -> Reason | None:
    """Why a node cannot be emptied. The operator asks again before each step of a drain."""
    cluster = snapshot.cluster
    leaving = tenants(cluster, node)
    if reason := why_protected(leaving, cluster):
        return reason
    if member := next((pod for pod in leaving if pod.gang), None):
        return Why.PART_OF_GANG(pod=member.key)
    # Drains that are under way have first call on the room.
    draining = snapshot.nodes(cluster.in_state[NodeState.DRAINING])
    earlier = [
        pod for other in draining if other.name != node for pod in tenants(cluster, other.name)
    ]
    if not (leaving or earlier):
        return None
    others = cluster.available & cluster.in_state[NodeState.ON]
    others[cluster.rows[node]] = False
    scheduler = Scheduler(TIGHTEST_FIT, snapshot)
    with cluster.what_if():
        homeless = scheduler.reschedule(earlier, others) or scheduler.reschedule(leaving, others)
    return Why.NOWHERE_TO_GO(pod=homeless.key) if homeless else None
