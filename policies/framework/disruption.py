"""Whether pods may be evicted, and whether they would have somewhere to go."""

from collections.abc import Iterable
from dataclasses import replace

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
MOST_PLACED_ANEW = 500  # pods; see Room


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


class Room:
    """Whether a node's pods fit elsewhere. Drains that are under way have first call on the room.

    Placing their pods anew for each node takes the square of the time. So once that has grown dear,
    they are placed on a copy of the Cluster, which serves until anything but a drain changes.
    """

    def __init__(self) -> None:
        self._placed_anew = 0  # pods, since there last was a copy
        self._copy: Cluster | None = None
        self._version = 0  # of the Cluster that the copy stands for
        self._stuck: Pod | None = None  # one of theirs that found no node there

    def homeless(self, snapshot: Snapshot, node: str) -> Pod | None:
        """A pod that would have nowhere to go if this node were drained too."""
        cluster = snapshot.cluster
        if self._copy and self._version != cluster.version:
            self._copy, self._placed_anew = None, 0
        if self._copy is None:
            earlier = _on_their_way(snapshot, node)
            if self._placed_anew < MOST_PLACED_ANEW:
                self._placed_anew += len(earlier)
                leaving = tenants(cluster, node)
                with cluster.what_if():
                    return _move(snapshot, earlier, node) or _move(snapshot, leaving, node)
            self._copy, self._version = cluster.copy(), cluster.version
            self._stuck = _move(replace(snapshot, cluster=self._copy), earlier)
        with self._copy.what_if():
            return self._stuck or _empty(replace(snapshot, cluster=self._copy), node)

    def take(self, snapshot: Snapshot, node: str) -> None:
        """Follow a drain that has begun, straight after `homeless` found room for it."""
        if self._copy:
            self._stuck = _empty(replace(snapshot, cluster=self._copy), node)
            self._copy.put_node(snapshot.cluster.node(node))
            self._version = snapshot.cluster.version


def why_not_drainable(snapshot: Snapshot, node: str, room: Room | None = None) -> Reason | None:
    """Why a node cannot be emptied. The operator asks again before each step of a drain."""
    leaving = tenants(snapshot.cluster, node)
    if reason := why_protected(leaving, snapshot.cluster):
        return reason
    if member := next((pod for pod in leaving if pod.gang), None):
        return Why.PART_OF_GANG(pod=member.key)
    homeless = (room or Room()).homeless(snapshot, node)
    return Why.NOWHERE_TO_GO(pod=homeless.key) if homeless else None


def _on_their_way(snapshot: Snapshot, but: str) -> list[Pod]:
    cluster = snapshot.cluster
    draining = snapshot.nodes(cluster.in_state[NodeState.DRAINING] & ~snapshot.empty())
    return [pod for node in draining if node.name != but for pod in tenants(cluster, node.name)]


def _empty(snapshot: Snapshot, node: str) -> Pod | None:
    return _move(snapshot, tenants(snapshot.cluster, node), node)


def _move(snapshot: Snapshot, pods: list[Pod], avoiding: str | None = None) -> Pod | None:
    """Put pods on nodes that are on. Returns one that finds none."""
    if not pods:
        return None
    cluster = snapshot.cluster
    others = cluster.available & cluster.in_state[NodeState.ON]
    if avoiding is not None:
        others[cluster.rows[avoiding]] = False
    return Scheduler(TIGHTEST_FIT, snapshot).reschedule(pods, others)
