"""Berral's move selection: the health R and the power C of nodes, from predictions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from policies.learning.learned import Learned
from policies.learning.nodes.cpu import summed
from policies.learning.nodes.models import NodeModels
from policies.model.arrays import Floats
from policies.model.cluster import CPU, MEMORY, Cluster
from policies.model.node import Node
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

QUANTILE = 0.95
REFRESH_SECONDS = 900.0
# Health falls once a node's predicted peak passes this share of its cores.
COMFORTABLE = 0.9
# Health counts in whole percent, and one percent outweighs any saving in watts.
WATTS_PER_PERCENT = 1000.0
# Moves must save this share of the emptied node's idle draw, to be worth their disruption.
LEAST_SAVING = 0.2

_UNTAUGHT = NodeModels()


def _models(snapshot: Snapshot) -> NodeModels:
    knowledge = snapshot.knowledge
    return knowledge.nodes if isinstance(knowledge, Learned) else _UNTAUGHT


def pod_cpu(pod: Pod, snapshot: Snapshot) -> tuple[float, float]:
    """A pod's usual cores, and how many more it takes at its peak."""
    usual = snapshot.knowledge.mean_cpu(pod, 0.5)
    peak = snapshot.knowledge.peak_cpu(pod, snapshot.now, QUANTILE)
    return usual, max(peak - usual, (snapshot.cluster.measured_use(pod.key) or 0.0) - usual, 0.0)


@dataclass
class NodeLoads:
    """Every node's predicted cores, worked out again only where its pods have changed."""

    _signs: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    _loads: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    _fresh_until: float = -math.inf

    def __call__(self, snapshot: Snapshot) -> tuple[Floats, Floats]:
        """Usual cores, and the peak on top. Pods peak independently, so those add as squares."""
        cluster = snapshot.cluster
        signs = np.column_stack(
            [cluster.workloads, cluster.requested[CPU], cluster.requested[MEMORY]]
        )
        if snapshot.now >= self._fresh_until or signs.shape != self._signs.shape:
            self._signs, self._loads = np.full_like(signs, np.nan), np.zeros((len(signs), 2))
            self._fresh_until = snapshot.now + REFRESH_SECONDS
        changed = snapshot.members & ~(np.abs(signs - self._signs).max(axis=1) < 1e-6)
        for row in np.flatnonzero(changed).tolist():
            self._loads[row] = _predict(cluster.pods_on(cluster.nodes[row].name), snapshot)
        self._signs = signs
        return self._loads[:, 0].copy(), self._loads[:, 1].copy()

    def peak_share(self, pod: Pod, snapshot: Snapshot) -> Floats:
        """The share of each node's cores in use at its peak, if it took the pod."""
        (usual, extra), (adds, adds_extra) = self(snapshot), pod_cpu(pod, snapshot)
        peak = np.maximum(usual + np.hypot(extra, adds_extra), _measured(snapshot.cluster)) + adds
        return peak / _cores(snapshot.cluster)


def _predict(pods: list[Pod], snapshot: Snapshot) -> tuple[float, float]:
    if not pods:
        return 0.0, 0.0
    usual = _models(snapshot).cpu.predict(summed(pods, snapshot.knowledge))
    return usual, math.hypot(*(pod_cpu(pod, snapshot)[1] for pod in pods))


def _measured(cluster: Cluster) -> Floats:
    """Present use, where a pod that is not measured yet counts for no more than requests allow."""
    return np.minimum(cluster.load, cluster.requested[CPU])


def _cores(cluster: Cluster) -> Floats:
    return np.maximum(cluster.allocatable[CPU], 1e-9)


def _watts(snapshot: Snapshot, cores: Floats) -> Floats:
    cluster, curves = snapshot.cluster, _models(snapshot).watts
    share, watts = np.minimum(cores / _cores(cluster), 1.0), np.zeros(len(cores))
    for profile, rows in cluster.rows_by_profile().items():
        watts[rows] = curves.corrected(profile).watts_at(share[rows])
    return watts


def _crowding(peak_share: Floats, cluster: Cluster, adds: float) -> Floats:
    """The share of their speed that a node's pods keep. What they requested, they always get."""
    covered = (cluster.requested[CPU] + adds) / _cores(cluster)
    room = np.maximum(COMFORTABLE, np.minimum(covered, 1.0))
    return np.minimum(room / np.maximum(peak_share, 1e-9), 1.0)


@dataclass
class Healthiest:
    """The NodeChoice and the Judge of `ml-backfill`."""

    loads: NodeLoads = field(default_factory=NodeLoads)

    def __call__(self, pod: Pod, snapshot: Snapshot) -> Floats:
        """The highest R, then the least C. An empty node costs its idle draw too."""
        cluster = snapshot.cluster
        share = self.loads.peak_share(pod, snapshot)
        health = _crowding(share, cluster, pod.cpu_request)
        usual, _ = self.loads(snapshot)
        working = cluster.workloads > 0
        after = _watts(snapshot, usual + pod_cpu(pod, snapshot)[0])
        added = after - np.where(working, _watts(snapshot, usual), 0.0)
        # Without profiles every node draws nothing, and the fuller one is still the better.
        added += 1e-3 * (~working + cluster.free(CPU) / _cores(cluster))
        costs: Floats = added - WATTS_PER_PERCENT * np.round(100 * health)
        return costs

    def judge(self, snapshot: Snapshot, node: Node) -> Callable[[set[int]], str | None]:
        cluster = snapshot.cluster
        watts_before = _watts(snapshot, self.loads(snapshot)[0])
        source = cluster.rows[node.name]
        idle = _watts(snapshot, np.zeros(len(cluster.nodes)))[source] - node.profile.off_watts
        jobs = [pod for pod in cluster.pods_on(node.name) if pod.is_batch and pod.due_at]
        chances = [self._on_time(job, snapshot) for job in jobs]

        def verdict(rows: set[int]) -> str | None:
            usual, extra = self.loads(snapshot)
            health = _crowding((usual + extra) / _cores(cluster), cluster, 0.0)
            if crowded := [row for row in sorted(rows) if health[row] < 0.995]:
                return f"its pods are predicted to crowd {cluster.nodes[crowded[0]].name}"
            for job, chance in zip(jobs, chances, strict=True):
                if self._on_time(cluster.pods[job.key], snapshot) < chance - 0.01:
                    return f"a move would put the due date of {job.key} at risk"
            saved = idle + (watts_before - _watts(snapshot, usual))[[source, *rows]].sum()
            if saved < LEAST_SAVING * idle:
                return "its pods are predicted to draw about as much on the other nodes"
            return None

        return verdict

    def _on_time(self, job: Pod, snapshot: Snapshot) -> float:
        cluster, knowledge = snapshot.cluster, snapshot.knowledge
        if not isinstance(knowledge, Learned):
            return 1.0
        row = cluster.rows[job.node or ""]
        share = self.loads(snapshot)[0][row] / _cores(cluster)[row]
        return knowledge.on_time_chance(job, snapshot.now, float(share))
