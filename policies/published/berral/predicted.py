"""Berral's move selection: the health R and the power C of nodes, from predictions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from policies.estimate.learned import Learned
from policies.estimate.nodes.cpu import summed
from policies.estimate.nodes.models import NodeModels
from policies.model.arrays import Floats
from policies.model.cluster import CPU, MEMORY, Cluster
from policies.model.node import Node
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot

QUANTILE = 0.95
REFRESH_SECONDS = 900.0
# Pods on a node peak together more often than chance: they share users, and a time of day.
CORRELATION = 0.5
# Health falls once a node's predicted peak passes this share of its cores.
COMFORTABLE = 0.9
# One percent of health outweighs any saving in watts.
WATTS_PER_PERCENT = 1000.0
# Moves must save this share of the emptied node's idle draw, to be worth their disruption.
LEAST_SAVING = 0.2

_UNTAUGHT = NodeModels()


def _models(snapshot: Snapshot) -> NodeModels:
    estimator = snapshot.estimator
    return estimator.nodes if isinstance(estimator, Learned) else _UNTAUGHT


def pod_cpu(pod: Pod, snapshot: Snapshot) -> tuple[float, float]:
    """A pod's usual cores, and how many more it takes at its peak."""
    usual = snapshot.estimator.mean_cpu(pod, 0.5)
    peak = snapshot.estimator.peak_cpu(pod, snapshot.now, QUANTILE)
    return usual, max(peak - usual, (snapshot.cluster.measured_use(pod.key) or 0.0) - usual, 0.0)


class _Known(NamedTuple):
    signs: Floats  # of each node's pods, which show when they have changed
    sums: Floats
    fresh_until: float


_NOTHING = _Known(np.zeros((0, 3)), np.zeros((0, 3)), -math.inf)


@dataclass
class NodeLoads:
    """Every node's predicted cores, worked out again only where its pods have changed."""

    # Replaced whole, because placing and tending ask from two threads, about two Clusters.
    _known: _Known = _NOTHING

    def usual(self, snapshot: Snapshot) -> Floats:
        return self._current(snapshot)[:, 0]

    def peak_share(self, snapshot: Snapshot, pod: Pod | None = None) -> Floats:
        """The share of each node's cores in use at its peak, if it also took the pod."""
        adds, adds_extra = (0.0, 0.0) if pod is None else pod_cpu(pod, snapshot)
        added = np.array([adds, adds_extra, adds_extra**2])
        usual, extra, squares = (self._current(snapshot) + added).T
        peak: Floats = usual + np.sqrt(CORRELATION * extra**2 + (1 - CORRELATION) * squares)
        return peak / _cores(snapshot.cluster)

    def _current(self, snapshot: Snapshot) -> Floats:
        cluster = snapshot.cluster
        requested = cluster.requested
        signs = np.column_stack([cluster.workloads, requested[CPU], requested[MEMORY]])
        known = self._known
        if snapshot.now >= known.fresh_until or signs.shape != known.signs.shape:
            known = _Known(signs * np.nan, np.zeros_like(signs), snapshot.now + REFRESH_SECONDS)
        changed = snapshot.members & ~(np.abs(signs - known.signs).max(axis=1) < 1e-6)
        sums = known.sums.copy()
        for row in np.flatnonzero(changed).tolist():
            sums[row] = _sums(cluster.pods_on(cluster.nodes[row].name), snapshot)
        self._known = _Known(signs, sums, known.fresh_until)
        return sums


def _sums(pods: list[Pod], snapshot: Snapshot) -> tuple[float, float, float]:
    """A node's usual cores, what its pods' peaks add, and the squares of that."""
    if not pods:
        return 0.0, 0.0, 0.0
    extras = [pod_cpu(pod, snapshot)[1] for pod in pods]
    usual = _models(snapshot).cpu.predict(summed(pods, snapshot.estimator))
    return usual, sum(extras), sum(extra**2 for extra in extras)


def _cores(cluster: Cluster) -> Floats:
    return np.maximum(cluster.allocatable[CPU], 1e-9)


def _watts(snapshot: Snapshot, cores: Floats) -> Floats:
    cluster, curves = snapshot.cluster, _models(snapshot).watts
    share, watts = np.minimum(cores / _cores(cluster), 1.0), np.zeros(len(cores))
    for profile, rows in cluster.rows_by_profile().items():
        watts[rows] = curves.corrected(profile).watts_at(share[rows])
    return watts


def _health(peak_share: Floats) -> Floats:
    """In whole percent: how much of a node's peak lies within what it carries comfortably."""
    return np.round(100 * np.minimum(COMFORTABLE / np.maximum(peak_share, 1e-9), 1.0))


@dataclass
class Healthiest:
    """The Score and the Judge of `ml-backfill`."""

    loads: NodeLoads = field(default_factory=NodeLoads)

    def __call__(self, pod: Pod, snapshot: Snapshot) -> Floats:
        """The highest R, then the least C. An empty node costs its idle draw too."""
        cluster = snapshot.cluster
        health = _health(self.loads.peak_share(snapshot, pod))
        usual = self.loads.usual(snapshot)
        working = cluster.workloads > 0
        after = _watts(snapshot, usual + pod_cpu(pod, snapshot)[0])
        added = after - np.where(working, _watts(snapshot, usual), 0.0)
        # Without profiles every node draws nothing, and the fuller one is still the better.
        added += 1e-3 * (~working + cluster.free(CPU) / _cores(cluster))
        costs: Floats = added - WATTS_PER_PERCENT * health
        return costs

    def judge(self, snapshot: Snapshot, node: Node) -> Callable[[set[int]], Reason | None]:
        cluster = snapshot.cluster
        watts_before = _watts(snapshot, self.loads.usual(snapshot))
        source = cluster.rows[node.name]
        idle = _watts(snapshot, np.zeros(len(cluster.nodes)))[source] - node.profile.off_watts
        jobs = [pod for pod in cluster.pods_on(node.name) if pod.is_batch and pod.due_at]
        chances = [self._on_time(job, snapshot) for job in jobs]

        def verdict(rows: set[int]) -> Reason | None:
            usual, health = self.loads.usual(snapshot), _health(self.loads.peak_share(snapshot))
            if crowded := [row for row in sorted(rows) if health[row] < 100]:
                return Why.WOULD_CROWD(node=cluster.nodes[crowded[0]].name)
            for job, chance in zip(jobs, chances, strict=True):
                if self._on_time(cluster.pods[job.key], snapshot) < chance - 0.01:
                    return Why.WOULD_BE_LATE(pod=job.key)
            saved = idle + (watts_before - _watts(snapshot, usual))[[source, *rows]].sum()
            if saved < LEAST_SAVING * idle:
                return Why.WOULD_SAVE_NOTHING()
            return None

        return verdict

    def _on_time(self, job: Pod, snapshot: Snapshot) -> float:
        cluster, estimator = snapshot.cluster, snapshot.estimator
        if not isinstance(estimator, Learned):
            return 1.0
        row = cluster.rows[job.node or ""]
        share = self.loads.usual(snapshot)[row] / _cores(cluster)[row]
        return estimator.on_time_chance(job, snapshot.now, float(share))
