"""The plan's word on every node and what its pods commit it to, as arrays by row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from policies.adaptive.fleet import FULL_LOAD, kinds
from policies.adaptive.plan import CapacityPlan, JobPlan
from policies.adaptive.work import chance_of_emptying, describe, floor_cores, job_plans
from policies.model.arrays import Floats, Ints, Mask
from policies.model.cluster import CPU, MEMORY
from policies.model.plan import Plan
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

# A share of a node above this is a node.
ROUND_UP = 0.4
NO_PLAN = CapacityPlan(0.0, 0.0)


@dataclass(frozen=True)
class Guide:
    source: Plan | None
    plan: CapacityPlan
    rows: dict[str, int]
    kind: Ints
    wanted: Floats  # by node and slot
    for_services: Mask
    serves: Mask
    ceiling_cores: Floats
    full_cores: Floats
    idle_watts: Floats
    watts_per_core: Floats  # at the best load, idle watts included
    added_watts_per_core: Floats
    excess_watts_per_core: Floats  # on top, for load above the ceiling
    unplanned: dict[str, JobPlan]

    # What the pods on each node commit it to, and a trace of those pods to tell when that is stale.
    counted: Floats
    emptied: Floats  # by node and slot: the chance that nothing keeps it on
    pausable_cores: Floats
    floor_cores: Floats  # by node and slot: what its jobs might need that nothing could take
    withheld_cores: Floats  # from jobs that are slowed

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        cluster = snapshot.cluster
        plan = snapshot.plan if isinstance(snapshot.plan, CapacityPlan) else NO_PLAN
        shape = (len(cluster.nodes), len(plan.edges) - 1)
        idle, per_core, added, excess = np.zeros((4, len(cluster.nodes)))
        for kind in kinds(snapshot, use_best_load=True):
            idle[kind.rows], per_core[kind.rows] = kind.idle_watts, kind.best_watts_per_core
            added[kind.rows] = kind.watts_per_core_below
            excess[kind.rows] = kind.watts_per_core_above - kind.watts_per_core_below
        index, wanted = np.zeros(len(cluster.nodes), dtype=np.intp), np.ones(shape)
        ceiling = cluster.allocatable[CPU].copy()
        for_services, serves = np.zeros((2, len(cluster.nodes)), dtype=bool)
        for name, node in plan.nodes.items():
            if (row := cluster.rows.get(name)) is not None:
                index[row], wanted[row], ceiling[row] = node.kind, node.wanted, node.ceiling_cores
                for_services[row], serves[row] = node.for_services, node.serves
        return cls(
            source=snapshot.plan,
            plan=plan,
            rows=cluster.rows,
            kind=index,
            wanted=wanted,
            for_services=for_services,
            serves=serves,
            ceiling_cores=ceiling,
            full_cores=np.maximum(ceiling, FULL_LOAD * cluster.allocatable[CPU]),
            idle_watts=idle,
            watts_per_core=per_core,
            added_watts_per_core=added,
            excess_watts_per_core=excess,
            unplanned={},
            counted=np.zeros(len(cluster.nodes)),
            emptied=np.ones(shape),
            pausable_cores=np.zeros(len(cluster.nodes)),
            floor_cores=np.zeros(shape),
            withheld_cores=np.zeros(len(cluster.nodes)),
        )

    def follows(self, snapshot: Snapshot) -> bool:
        rows = snapshot.cluster.rows
        return self.source is snapshot.plan and (self.rows is rows or self.rows == rows)

    @property
    def wanted_now(self) -> Mask:
        return self.wanted[:, 0] >= ROUND_UP

    def job(self, pod: Pod, snapshot: Snapshot) -> JobPlan:
        job = self.plan.jobs.get(pod.key) or self.unplanned.get(pod.key)
        if job is None:
            work = describe([pod], snapshot, short_of_power=self.plan.short_of_power)
            [job] = job_plans(work, work.release, self.plan.edges)
            self.unplanned[pod.key] = job
        return job

    def recounted(self, snapshot: Snapshot) -> Self:
        """Brought up to date for the nodes whose pods have changed. Threads share it, so a copy."""
        cluster = snapshot.cluster
        trace = (
            cluster.requested[MEMORY] + cluster.requested[CPU] + cluster.workloads
        ) * snapshot.members
        changed = np.flatnonzero(trace != self.counted).tolist()
        if not changed:
            return self
        emptied, pausable = self.emptied.copy(), self.pausable_cores.copy()
        withheld, floors = self.withheld_cores.copy(), self.floor_cores.copy()
        for row in changed:
            pods = cluster.pods_on(cluster.nodes[row].name)
            jobs = [self.job(pod, snapshot) for pod in pods if pod.is_batch]
            emptied[row] = chance_of_emptying(cluster.nodes[row], pods, jobs)
            pausable[row] = sum(job.cores for job in jobs if job.pausable)
            batch = (pod for pod in pods if pod.is_batch)
            pinned = [pair for pair in zip(batch, jobs, strict=True) if not pair[1].pausable]
            floors[row] = sum(floor_cores(pod) * job.at_worst for pod, job in pinned)
            slowed = [pod for pod in pods if pod.is_batch and pod.throttled]
            withheld[row] = sum(
                max(self.job(pod, snapshot).cores - pod.cpu_limit, 0) for pod in slowed
            )
        return replace(
            self,
            counted=trace,
            emptied=emptied,
            pausable_cores=pausable,
            floor_cores=floors,
            withheld_cores=withheld,
        )
