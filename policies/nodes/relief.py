"""Moving a pod off a node whose lowered requests can no longer be raised, before it overloads."""

import math
from dataclasses import dataclass, field

from policies.estimate.slack import latest_start
from policies.framework.disruption import tenants, why_protected
from policies.framework.transaction import Transaction
from policies.model.actions import Evict, PowerOn
from policies.model.cluster import CPU, Cluster
from policies.model.node import Node, NodeState
from policies.model.pod import Control, Pod
from policies.model.snapshot import Snapshot
from policies.nodes.moves import destination, unbind
from policies.policy import Policy
from policies.power.ledger import Headroom
from policies.resize.requests import PRESSING, resizable
from policies.scheduling.filters.fit import feasible
from policies.scheduling.scores import cheapest

# A node is in danger above this share of its cores in use, if its pods are also owed this share
# in requests. Without the second, it is merely full of pods that use what they asked for.
HOT, OWED = 0.9, 0.03
HOT_LOOK_SECONDS = 30.0
# Measurements take this long to show a move, and no workload is moved twice within the second.
NODE_REST_SECONDS, WORKLOAD_REST_SECONDS = 300.0, 3600.0
CANDIDATES = 5


@dataclass
class Relieve:
    """The Rule that goes after `RightSize`, for what raising in place could not settle."""

    _due: dict[str, float] = field(default_factory=dict)  # when to look at each troubled node
    _moved_at: dict[tuple[str, str], float] = field(default_factory=dict)

    def __call__(self, transaction: Transaction, policy: Policy) -> None:
        snapshot, now = transaction.snapshot, transaction.snapshot.now
        cluster = snapshot.cluster
        cpu = cluster.allocatable[CPU]
        # A Guaranteed pod can be starved on an idle node, if that has no room to raise it.
        tight = (cluster.load > HOT * cpu) | (cluster.requested[CPU] > HOT * cpu)
        nodes = snapshot.nodes(snapshot.usable() & tight)
        due = self._due = {node.name: self._due.get(node.name, now) for node in nodes}
        for node in nodes:
            if now >= due[node.name]:
                due[node.name] = now + self._look(transaction, policy, node)

    def _look(self, transaction: Transaction, policy: Policy, node: Node) -> float:
        """Returns the seconds until the next look."""
        snapshot = transaction.snapshot
        cluster = snapshot.cluster
        use = {pod.key: _seen_use(pod, cluster) for pod in cluster.pods_on(node.name)}
        load = sum(use.values())
        pods = tenants(cluster, node.name)
        lowered = [pod for pod in pods if pod.resized_request is not None]
        owed = sum(max(use[pod.key] - pod.cpu_request, 0.0) for pod in lowered)
        if load > HOT * node.cpu and owed > OWED * node.cpu:
            why = f"{node.name} uses {load / node.cpu:.0%} of its CPU and cannot raise requests"
            pods.sort(key=lambda pod: _unsuitability(use[pod.key], load - HOT * node.cpu))
            pods = [pod for pod in pods if use[pod.key] > OWED * node.cpu]
        else:
            why = f"{node.name} has no room to give it back the CPU that it needs"
            pods = [pod for pod in lowered if _starved(pod, policy, snapshot)]
        if not pods:
            hot = cluster.load[cluster.rows[node.name]] > HOT * node.cpu
            return HOT_LOOK_SECONDS if hot else NODE_REST_SECONDS
        self._move_one(transaction, policy, pods, why)
        return NODE_REST_SECONDS

    def _move_one(
        self, transaction: Transaction, policy: Policy, pods: list[Pod], why: str
    ) -> None:
        snapshot, now = transaction.snapshot, transaction.snapshot.now
        moved = self._moved_at
        self._moved_at = {key: at for key, at in moved.items() if now - at < WORKLOAD_REST_SECONDS}
        movable = [pod for pod in pods if self._may_move(pod, snapshot)][:CANDIDATES]
        for pod in movable:
            if _lands_well(pod, policy, snapshot) and transaction.propose(
                Evict(pod.key, f"moved: {why}")
            ):
                self._moved_at[pod.namespace, pod.workload or pod.key] = now
                return
        if movable and not snapshot.usable(NodeState.BOOTING).any():
            _wake_for(transaction, policy, movable[0], why)

    def _may_move(self, pod: Pod, snapshot: Snapshot) -> bool:
        if (
            pod.control is Control.NONE
            or (pod.namespace, pod.workload or pod.key) in self._moved_at
        ):
            return False
        if pod.is_batch and latest_start(pod, snapshot) < snapshot.now + NODE_REST_SECONDS:
            return False
        return why_protected([pod], snapshot.cluster) is None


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
    if not (pressing and pod.guaranteed and resizable(pod)) or pod.is_batch:
        return False
    # Under a grid limit it may be throttled on purpose, and would be again after a move.
    if policy.keeps_envelope and math.isfinite(snapshot.envelope.grid_limit_watts):
        return False
    return bool(cluster.free(CPU)[cluster.rows[pod.node or ""]] < pod.cpu - pod.cpu_request)


def _lands_well(pod: Pod, policy: Policy, snapshot: Snapshot) -> bool:
    cluster = snapshot.cluster
    use = _seen_use(pod, cluster)
    with cluster.what_if():
        row = destination(unbind(pod, policy, snapshot), policy, snapshot, snapshot.usable())
    if row is None or cluster.nodes[row].name == pod.node:
        return False
    return bool(cluster.load[row] + use <= HOT * cluster.allocatable[CPU][row])


def _wake_for(transaction: Transaction, policy: Policy, pod: Pod, why: str) -> None:
    """Wake a node, if the pod would then move to it."""
    snapshot = transaction.snapshot
    cluster = snapshot.cluster
    with cluster.what_if():
        successor = unbind(pod, policy, snapshot)
        asleep = feasible(successor, cluster, snapshot.usable(NodeState.OFF))
        if policy.keeps_envelope and math.isfinite(snapshot.envelope.grid_limit_watts):
            asleep &= Headroom(snapshot).allows(successor)
        if not asleep.any():
            return
        row = cheapest(policy.choose(successor, snapshot), asleep, cluster)
        among = snapshot.usable()
        among[row] = True
        if destination(successor, policy, snapshot, among) != row:
            return
    transaction.propose(PowerOn(cluster.nodes[row].name, f"{pod.key} needs to move: {why}"))
