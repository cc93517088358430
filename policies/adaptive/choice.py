"""Which node a pod costs the least on, given how long the plan wants each node."""

import math
from dataclasses import dataclass, field

import numpy as np

from policies.adaptive.fleet import kinds
from policies.adaptive.levers import Levers
from policies.adaptive.plan import CapacityPlan
from policies.model.arrays import Floats
from policies.model.cluster import CPU
from policies.model.plan import Plan
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.rules.choices import fullest

# In watts, and so small that they only order nodes that cost the same.
FULLNESS = 0.01
SOONER_OFF = 0.05


@dataclass(frozen=True)
class Guide:
    """The plan's word on every node, as arrays in the Cluster's order."""

    plan: Plan | None
    rows: dict[str, int]
    wanted_until: Floats
    on_until: Floats  # wanted, or kept on by its pods
    ceiling_cores: Floats
    idle_watts: Floats
    watts_per_core: Floats
    excess_watts_per_core: Floats  # on top, for load above the ceiling

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Guide":
        cluster, plan = snapshot.cluster, snapshot.plan
        wanted, busy = np.full((2, len(cluster.nodes)), math.inf)
        idle, per_core, excess = np.zeros((3, len(cluster.nodes)))
        ceiling = cluster.allocatable[CPU].copy()
        for kind in kinds(snapshot, use_best_load=True):
            idle[kind.rows], per_core[kind.rows] = kind.idle_watts, kind.best_watts_per_core
            excess[kind.rows] = max(kind.watts_per_core_above - kind.best_watts_per_core, 0.0)
        for name, node in plan.nodes.items() if isinstance(plan, CapacityPlan) else ():
            if (row := cluster.rows.get(name)) is not None:
                wanted[row], busy[row] = node.wanted_until, node.busy_until
                ceiling[row] = node.ceiling_cores
        on_until = np.maximum(wanted, busy)
        return cls(plan, cluster.rows, wanted, on_until, ceiling, idle, per_core, excess)


@dataclass
class LeastEnergy:
    """A node choice. The cost is the watts that the pod adds, averaged over its run."""

    levers: Levers
    _guide: Guide | None = field(default=None, repr=False)

    def guide(self, snapshot: Snapshot) -> Guide:
        guide, rows = self._guide, snapshot.cluster.rows
        same_rows = guide is not None and (guide.rows is rows or guide.rows == rows)
        if guide is None or not same_rows or guide.plan is not snapshot.plan:
            guide = self._guide = Guide.of(snapshot)
        return guide

    def __call__(self, pod: Pod, snapshot: Snapshot) -> Floats:
        guide, cluster = self.guide(snapshot), snapshot.cluster
        cores = snapshot.knowledge.mean_cpu(pod, 0.5)
        watts = cores * guide.watts_per_core + FULLNESS * fullest(pod, snapshot)
        if not pod.is_batch:
            return watts + guide.idle_watts * (guide.wanted_until <= snapshot.now)
        over = np.clip(cluster.load + cores - guide.ceiling_cores, 0, cores)
        watts += over * guide.excess_watts_per_core
        if not self.levers.alignment:
            return watts + guide.idle_watts * (guide.wanted_until <= snapshot.now)
        left = np.maximum(guide.on_until - snapshot.now, 0)
        seconds = self.pinning_seconds(pod, snapshot)
        outlasting = np.maximum(1 - left / seconds, 0)
        # Of the nodes that it does not outlast, the first to go off: the rest are for longer jobs.
        return watts + guide.idle_watts * outlasting + SOONER_OFF * (1 - 1 / (1 + left / 36_000))

    def pinning_seconds(self, pod: Pod, snapshot: Snapshot) -> float:
        """How long a job is likely to keep its node from going off."""
        plan = snapshot.plan
        job = plan.jobs.get(pod.key) if isinstance(plan, CapacityPlan) else None
        if job is None:
            return snapshot.knowledge.run_seconds(pod, 0.7) or snapshot.step_seconds
        if job.pausable:
            slack = job.latest - snapshot.now
            return max(min(job.seconds - slack, job.seconds), snapshot.step_seconds)
        return job.seconds
