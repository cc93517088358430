"""Which node a pod costs the least energy on.

Most waste is nodes kept on by one last job. So a job is charged for the time by which it would
put off its node's emptying, and long jobs gather on the nodes that are on longest anyway.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from policies.adaptive.guide import Guide
from policies.adaptive.levers import Levers
from policies.adaptive.plan import JobPlan
from policies.model.arrays import Floats
from policies.model.cluster import CPU, MEMORY, Cluster
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.scheduling.scores import fullest

# In watts, and so small that it only orders nodes that cost the same.
FULLNESS = 0.01
WARMTH = 1e-4  # likewise, for each degree
# Room on a node that will be on for long is worth keeping for a job that needs that.
LONG_LIFE = 0.3
# How far the plan's wish for a node is believed, beside the jobs that really run there.
TRUST = 0.7
# Services are spread evenly over their nodes, so that each has room for jobs. More than FULLNESS.
SPREADING_WATTS = 5.0
# A job that cannot pause leaves room for this share of what slowed jobs there will want back.
WITHHELD = 0.7
# A service goes where it risks an overload only if nothing else that is on fits.
OVERLOAD_WATTS = 1e6


@dataclass
class LeastEnergy:
    """A node choice. The cost is the watts that the pod adds, averaged over its run."""

    levers: Levers
    _guide: Guide | None = field(default=None, repr=False)

    def guide(self, snapshot: Snapshot) -> Guide:
        guide = self._guide
        if guide is None or not guide.follows(snapshot):
            guide = self._guide = Guide.of(snapshot)
        return guide

    def recounted(self, snapshot: Snapshot) -> Guide:
        guide = self._guide = self.guide(snapshot).recounted(snapshot)
        return guide

    def __call__(self, pod: Pod, snapshot: Snapshot) -> Floats:
        tie = FULLNESS * fullest(pod, snapshot)
        if snapshot.heat is not None:
            tie += WARMTH * snapshot.heat.of(snapshot.cluster).warmth
        if not pod.is_batch:
            return self._for_service(pod, snapshot) + tie
        guide = self.recounted(snapshot)
        job, load = guide.job(pod, snapshot), snapshot.cluster.load
        staying = load if job.pausable else load - guide.pausable_cores
        over = np.clip(staying + job.cores - guide.ceiling_cores, 0, job.cores)
        watts = job.cores * guide.watts_per_core + over * guide.excess_watts_per_core
        watts += guide.idle_watts * ~guide.wanted_now * guide.emptied[:, 0]
        if self.levers.alignment:
            watts += self.idle_watts(job, guide, TRUST)
            life = 1 - _off(guide, TRUST) @ guide.plan.shares
            watts += LONG_LIFE * job.cores * life
        later = staying + guide.withheld_cores * (not job.pausable) * WITHHELD
        overloads = np.maximum(load, later) + job.cores > guide.full_cores
        overloads &= snapshot.cluster.workloads > 0
        return np.where(overloads, math.inf, watts + tie)

    def idle_watts(self, job: JobPlan, guide: Guide, trust: float) -> Floats:
        """What each node would idle away for this job alone, averaged over the job's run."""
        shares = guide.plan.shares
        kept_on: Floats = _off(guide, trust) @ (job.pinning * shares)
        return guide.idle_watts * kept_on / max(float(job.running @ shares), 1e-12)

    def _for_service(self, pod: Pod, snapshot: Snapshot) -> Floats:
        guide, cluster = self.guide(snapshot), snapshot.cluster
        measured = cluster.measured_use(pod.key)
        cores = pod.cpu_request if measured is None else measured
        covered = cluster.requested[CPU] + pod.cpu_request + 1e-6
        risky = cluster.load + cores > np.maximum(guide.full_cores, covered)
        risky &= cluster.measures_use  # or the load is only what was declared
        unwanted = 1 - guide.wanted @ guide.plan.shares
        watts: Floats = cores * guide.watts_per_core + guide.idle_watts * (unwanted > 0.5)
        if guide.plan.spreads_services:
            share = np.maximum(*(_share(cluster, resource) for resource in (CPU, MEMORY)))
            watts += SPREADING_WATTS * np.where(guide.for_services, share, 1.0)
        return watts + OVERLOAD_WATTS * risky


def _share(cluster: Cluster, resource: str) -> Floats:
    return cluster.requested[resource] / np.maximum(cluster.allocatable[resource], 1e-9)


def _off(guide: Guide, trust: float) -> Floats:
    return guide.emptied * (1 - trust * guide.wanted)
