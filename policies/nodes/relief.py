"""Moving a pod off a node whose lowered requests can no longer be raised, before it overloads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from policies.estimate.slack import latest_start
from policies.framework.disruption import tenants, why_protected
from policies.model.arrays import Mask
from policies.model.cluster import CPU, Cluster
from policies.model.node import Node, NodeState
from policies.model.pod import PRESSING, Control, Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.policy import Move, NodeWish, Policy, Wake
from policies.power.ledger import Ledger
from policies.scheduling.scheduler import Scheduler

# A node is in danger above this share of its cores in use, if its pods are also owed this share
# in requests. Without the second, it is merely full of pods that use what they asked for.
HOT, OWED = 0.9, 0.03
HOT_LOOK_SECONDS = 30.0
# Measurements take this long to show a move, and no workload is moved twice within the second.
NODE_REST_SECONDS, WORKLOAD_REST_SECONDS = 300.0, 3600.0
CANDIDATES = 5


@dataclass
class Relieve:
    """The wanted moves that go with `RightSize`, for what raising in place could not settle."""

    hot: float = HOT
    movable: Callable[[Pod, Snapshot], bool] = lambda pod, snapshot: True  # beyond the usual rules
    _due: dict[str, float] = field(default_factory=dict)  # when to look at each troubled node
    _moved_at: dict[tuple[str, str], float] = field(default_factory=dict)

    def __call__(self, policy: Policy, snapshot: Snapshot) -> Iterator[NodeWish]:
        cluster, now = snapshot.cluster, snapshot.now
        cpu = cluster.allocatable[CPU]
        # A Guaranteed pod can be starved on an idle node, if that has no room to raise it.
        tight = (cluster.load > self.hot * cpu) | (cluster.requested[CPU] > HOT * cpu)
        nodes = snapshot.nodes(snapshot.usable() & tight)
        due = self._due = {node.name: self._due.get(node.name, now) for node in nodes}
        for node in [node for node in nodes if now >= due[node.name]]:
            pods, cause = _suffering(node, policy, snapshot, self.hot)
            hot = cluster.load[cluster.rows[node.name]] > self.hot * node.cpu
            due[node.name] = now + (HOT_LOOK_SECONDS if hot and not pods else NODE_REST_SECONDS)
            if pods:
                yield from self._move_one(Scheduler(policy, snapshot), pods, cause)

    def _move_one(self, scheduler: Scheduler, pods: list[Pod], cause: Reason) -> Iterator[NodeWish]:
        snapshot, now = scheduler.snapshot, scheduler.snapshot.now
        moved = self._moved_at
        self._moved_at = {key: at for key, at in moved.items() if now - at < WORKLOAD_REST_SECONDS}
        movable = [pod for pod in pods if self._may_move(pod, snapshot)][:CANDIDATES]
        for pod in movable:
            if _lands_well(pod, scheduler):
                yield Move(pod.node or "", Why.MOVED(cause=cause), (pod.key,))
            if snapshot.cluster.pods[pod.key].terminating:
                self._moved_at[pod.namespace, pod.workload or pod.key] = now
                return
        booting = snapshot.usable(NodeState.BOOTING).any()
        if movable and not booting and (node := _worth_waking(movable[0], scheduler)):
            yield Wake(node, Why.POD_MUST_MOVE(pod=movable[0].key, cause=cause))

    def _may_move(self, pod: Pod, snapshot: Snapshot) -> bool:
        if (
            pod.control is Control.NONE
            or (pod.namespace, pod.workload or pod.key) in self._moved_at
        ):
            return False
        if pod.is_batch and latest_start(pod, snapshot) < snapshot.now + NODE_REST_SECONDS:
            return False
        return self.movable(pod, snapshot) and why_protected([pod], snapshot.cluster) is None


def _suffering(
    node: Node, policy: Policy, snapshot: Snapshot, hot: float
) -> tuple[list[Pod], Reason]:
    """The pods whose leaving would help, the most suitable first, and what is wrong."""
    cluster = snapshot.cluster
    use = {pod.key: _seen_use(pod, cluster) for pod in cluster.pods_on(node.name)}
    load, pods = sum(use.values()), tenants(cluster, node.name)
    lowered = [pod for pod in pods if pod.resized_request is not None]
    owed = sum(max(use[pod.key] - pod.cpu_request, 0.0) for pod in lowered)
    if load <= hot * node.cpu or owed <= OWED * node.cpu:
        starved = [pod for pod in lowered if _starved(pod, policy, snapshot)]
        return starved, Why.NODE_FULL(node=node.name)
    pods.sort(key=lambda pod: _unsuitability(use[pod.key], load - hot * node.cpu))
    large_enough = [pod for pod in pods if use[pod.key] > OWED * node.cpu]
    return large_enough, Why.NODE_OVERLOADED(node=node.name, share=load / node.cpu)


def _seen_use(pod: Pod, cluster: Cluster) -> float:
    """An unmeasured pod counts as its request, or a gap in telemetry would look like overload."""
    if cluster.measured_use(pod.key) is None:
        return min(pod.cpu_request, pod.peak_cpu)
    return cluster.use(pod)


def _unsuitability(use: float, excess: float) -> tuple[bool, float]:
    """The smallest pod that is enough comes first, then the largest of those that are not."""
    return (use < excess, abs(use - excess))


def _starved(pod: Pod, policy: Policy, snapshot: Snapshot) -> bool:
    cluster = snapshot.cluster
    pressing = (cluster.measured_use(pod.key) or 0.0) >= PRESSING * pod.cpu_limit
    if not (pressing and pod.guaranteed and pod.resizable) or pod.is_batch:
        return False
    # Under a grid limit it may be throttled on purpose, and would be again after a move.
    if policy.keeps_envelope and Ledger(snapshot).limited:
        return False
    return bool(cluster.free(CPU)[cluster.rows[pod.node or ""]] < pod.cpu - pod.cpu_request)


def _destination(pod: Pod, scheduler: Scheduler, among: Mask) -> str | None:
    cluster = scheduler.snapshot.cluster
    with cluster.what_if():
        scheduler.reschedule([pod], among)
        return cluster.pods[pod.key].node


def _lands_well(pod: Pod, scheduler: Scheduler) -> bool:
    cluster = scheduler.snapshot.cluster
    name = _destination(pod, scheduler, scheduler.snapshot.usable())
    if name is None or name == pod.node:
        return False
    load = cluster.load[cluster.rows[name]] + _seen_use(pod, cluster)
    return bool(load <= HOT * cluster.node(name).cpu)


def _worth_waking(pod: Pod, scheduler: Scheduler) -> str | None:
    """A node that is off, if the pod would move to it once it was on."""
    snapshot, cluster = scheduler.snapshot, scheduler.snapshot.cluster
    name = _destination(pod, scheduler, snapshot.usable(NodeState.OFF))
    if name is None:
        return None
    with cluster.what_if():
        cluster.put_node(replace(cluster.node(name), state=NodeState.ON))
        return name if _destination(pod, scheduler, snapshot.usable()) == name else None
