"""The ways of choosing among the nodes that a pod fits. Each gives a cost for every node."""

import random
from dataclasses import dataclass, field

import numpy as np

from policies.model.arrays import Floats, Mask
from policies.model.cluster import CPU, MEMORY, Cluster
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.power.curves import watts_per_core
from policies.power.ledger import Ledger

# Costs closer than this are a tie.
TIE = 1e-9


def cheapest(costs: Floats, among: Mask, cluster: Cluster) -> int:
    """The row with the least cost; of equals, the fewest watts a core, then the first."""
    rows = np.flatnonzero(among)
    tied = rows[costs[rows] <= costs[rows].min() + TIE]
    return int(tied[watts_per_core(cluster)[tied].argmin()])


def fullest(pod: Pod, snapshot: Snapshot) -> Floats:
    """The least free: the share of CPU plus the share of memory."""
    cluster = snapshot.cluster
    cpu, memory = (
        cluster.free(resource) / np.maximum(cluster.allocatable[resource], TIE)
        for resource in (CPU, MEMORY)
    )
    return cpu + memory


def emptiest(pod: Pod, snapshot: Snapshot) -> Floats:
    """Ties go to the first node, as kube-scheduler knows nothing of watts."""
    return -fullest(pod, snapshot) + first(pod, snapshot) * 10 * TIE


def first(pod: Pod, snapshot: Snapshot) -> Floats:
    return np.arange(len(snapshot.cluster.nodes), dtype=float)


def least_added_power(pod: Pod, snapshot: Snapshot) -> Floats:
    return Ledger(snapshot).running_watts(pod)


def at_random(pod: Pod, snapshot: Snapshot) -> Floats:
    """Seeded by the pod and the time, so that a simulation repeats."""
    seed = random.Random(f"{pod.key} {snapshot.now}").getrandbits(64)
    return np.random.default_rng(seed).random(len(snapshot.cluster.nodes))


@dataclass
class InTurn:
    """Round robin: the first node after the one that took the last pod."""

    asked: list[str] = field(default_factory=list)
    next_row: int = 0

    def __call__(self, pod: Pod, snapshot: Snapshot) -> Floats:
        cluster = snapshot.cluster
        last = cluster.pods.get(self.asked[0]) if self.asked else None
        if last is not None and last.node in cluster.rows:
            self.next_row = cluster.rows[last.node] + 1
        self.asked = [pod.key]
        return (first(pod, snapshot) - self.next_row) % len(cluster.nodes)
