"""Which node a pod costs the least on, and which room is worth filling.

Most waste is nodes kept on by one last job. So a job is charged for the time by which it would put
off its node's emptying, and long jobs gather on the nodes that are on longest anyway.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from policies.adaptive.fleet import Curves
from policies.adaptive.parameters import PARAMETERS
from policies.adaptive.plan import CapacityPlan, JobPlan
from policies.adaptive.turns import job_plans
from policies.adaptive.work import describe, least_cores
from policies.model.arrays import Floats, Mask
from policies.model.cluster import CPU, MEMORY
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.scheduling.scores import fullest

# In watts, and so small that they only order nodes that cost the same: fullest, then coolest.
FULLNESS, WARMTH = 0.01, 1e-4
PERIOD_SECONDS = 300.0


class Commitments(NamedTuple):
    """What each node's jobs commit it to, by slot."""

    emptied: Floats  # the chance that nothing keeps it on
    change: Floats  # in its load, as jobs end and slowed ones get their cores back
    least_cores: Floats  # that its jobs may need and that nothing could take from them
    room: Floats  # by row alone: the cores that its services' requests leave for jobs


@dataclass(frozen=True)
class Packing:
    """The plan's word on every node and job. Arrays are by row, and then by slot."""

    plan: CapacityPlan
    rows: dict[str, int]
    curves: Curves
    wanted: Floats
    ceiling_cores: Floats
    for_services: Mask
    unplanned: dict[str, JobPlan]
    committed: Commitments
    counted: Floats  # a trace of each node's pods, to tell when its commitments are stale

    @classmethod
    def of(cls, plan: CapacityPlan, snapshot: Snapshot) -> Self:
        rows, curves = snapshot.cluster.rows, Curves.of(snapshot)
        wanted = np.ones((len(rows), len(plan.prices.slots)))
        ceiling, for_services = wanted * curves.best_cores[:, None], np.zeros(len(rows), dtype=bool)
        nodes, found = plan.nodes, np.array([rows.get(name, -1) for name in plan.nodes.names])
        here, left = found[found >= 0], found >= 0  # some may have gone since
        wanted[here], ceiling[here] = nodes.wanted[left], nodes.ceiling_cores[left]
        for_services[here] = nodes.for_services[left]
        none = np.zeros_like(wanted)
        nothing = Commitments(none + 1, none, none, none[:, 0])
        never = np.full(len(rows), np.nan)
        return cls(plan, rows, curves, wanted, ceiling, for_services, {}, nothing, never)

    def period(self, now: float) -> tuple[float, float]:
        """Changes with each plan, and as often as measurements are worth looking at again."""
        return self.plan.made_at, now // min(PERIOD_SECONDS, self.plan.prices.slots.seconds[0] / 2)

    def job(self, pod: Pod, snapshot: Snapshot) -> JobPlan:
        """A job that came after the plan is judged by the plan's prices."""
        job = self.plan.jobs.get(pod.key) or self.unplanned.get(pod.key)
        if job is None:
            prices = self.plan.prices
            [job] = job_plans([pod], describe([pod], snapshot, prices.strain), prices, None)
            self.unplanned[pod.key] = job
        return job

    def recounted(self, snapshot: Snapshot) -> Self:
        """Brought up to date for the nodes whose pods have changed. Threads share it, so a copy."""
        cluster = snapshot.cluster
        trace = (
            cluster.requested[MEMORY] + cluster.requested[CPU] + cluster.workloads + cluster.load
        )
        changed = np.flatnonzero((trace != self.counted) & snapshot.members).tolist()
        if not changed:
            return self
        emptied, change, least, room = (each.copy() for each in self.committed)
        free = cluster.free(CPU)
        for row in changed:
            pods = cluster.pods_on(cluster.nodes[row].name)
            jobs = [(pod, self.job(pod, snapshot)) for pod in pods if pod.is_batch]
            emptied[row] = math.prod(1 - job.pinning for _, job in jobs)
            change[row] = least[row] = 0.0
            room[row] = free[row] + sum(pod.cpu_request for pod, _ in jobs)
            for pod, job in jobs:
                change[row] += job.cores * job.running - cluster.use(pod)
                if not pod.interruptible:
                    begun = job.begun(pod.started_at or 0.0, self.plan.prices.slots)
                    least[row] += least_cores(pod) * begun.at_worst
        emptied[self.for_services | (cluster.anchors > 0)] = 0.0
        return replace(self, committed=Commitments(emptied, change, least, room), counted=trace)

    @cached_property
    def mean_wanted(self) -> Floats:
        mean: Floats = self.wanted.mean(axis=1)
        return mean

    @cached_property
    def unneeded(self) -> Floats:
        """The chance that neither its pods nor the plan keep a node on."""
        return self.committed.emptied * (1 - self.wanted)

    def idling(self, job: JobPlan) -> Floats:
        """The watts that each node would idle away for this job alone, at the usual price."""
        return self.curves.idle_watts * self._over_its_run(self.unneeded, job.pinning, job)

    def overload(self, job: JobPlan, load: Floats) -> Floats:
        """Likewise, what the job's cores would cost more for being past the node's ceiling."""
        over = np.clip(load - self.ceiling_cores, 0, job.cores)
        dearer = self.curves.watts_per_core_above - self.curves.watts_per_core_below
        return dearer * self._over_its_run(over, job.running, job)

    def worth_filling(self, job: JobPlan, snapshot: Snapshot) -> Mask:
        """The nodes on which a job that could wait for a better one wastes little enough."""
        load, curves = snapshot.cluster.load + self.committed.change[:, 0] + job.cores, self.curves
        worth: Mask = load <= self.ceiling_cores[:, 0] + PARAMETERS.overfill * job.cores
        # It may waste as much again as its share of a well-filled node's idle watts.
        return worth & (self.idling(job) <= curves.idle_watts * job.cores / curves.best_cores)

    def _over_its_run(self, by_slot: Floats, shares: Floats, job: JobPlan) -> Floats:
        prices = self.plan.prices
        # Where the limit binds a watt has no price in energy, and only the order of nodes matters.
        weights = shares * prices.slots.seconds * np.minimum(prices.watt, prices.slots.tariff + 1)
        mean: Floats = by_slot @ weights / job.seconds
        return mean


class Packer:
    """Keeps the `Packing` of the latest plan, which is too dear to work out for each pod."""

    def __init__(self) -> None:
        self._latest: Packing | None = None
        self._backfilled: object = None

    def of_plan(self, snapshot: Snapshot) -> Packing | None:
        """Its commitments may be stale."""
        plan, kept, rows = snapshot.plan, self._latest, snapshot.cluster.rows
        if not isinstance(plan, CapacityPlan):
            return None
        if not (kept and kept.plan is plan and (kept.rows is rows or kept.rows == rows)):
            kept = self._latest = Packing.of(plan, snapshot)
        return kept

    def current(self, snapshot: Snapshot) -> Packing | None:
        if (packing := self.of_plan(snapshot)) is not None:
            packing = self._latest = packing.recounted(snapshot)
        return packing

    def score(self, pod: Pod, snapshot: Snapshot) -> Floats:
        """The watts that the pod would add on each node, averaged over its run."""
        tie = FULLNESS * fullest(pod, snapshot)
        if snapshot.heat is not None:
            tie += WARMTH * snapshot.heat.of(snapshot.cluster).warmth
        packing = self.current(snapshot) if pod.is_batch else self.of_plan(snapshot)
        if packing is None:
            return tie
        return tie + (_job_watts if pod.is_batch else _service_watts)(pod, snapshot, packing)

    def backfill(self, snapshot: Snapshot) -> Callable[[Pod], Mask | None] | None:
        """For a job whose turn has come, the nodes that stay on and are worth filling."""
        cluster, planned = snapshot.cluster, self.of_plan(snapshot)
        if planned is None:
            return None
        # Nothing new fits until a pod or a node changes, or use has had time to.
        counts = (len(cluster.pending), len(cluster.pods), np.count_nonzero(snapshot.usable()))
        if (seen := (planned.period(snapshot.now), counts)) == self._backfilled:
            return None
        self._backfilled = seen
        refused: set[tuple[float, ...]] = set()  # spares a Job's other pods the same search

        def nodes(pod: Pod) -> Mask | None:
            job = planned.job(pod, snapshot)
            like = (job.cores, job.seconds, pod.interruptible)
            if not job.seeks_room(snapshot.now) or like in refused:
                return None
            packing = self.current(snapshot) or planned
            stays = (packing.wanted[:, 0] >= PARAMETERS.kept_on) | snapshot.empty()
            stays |= packing.committed.emptied[:, 0] < 0.5
            among = stays & snapshot.usable() & packing.worth_filling(job, snapshot)
            among &= cluster.free(MEMORY) >= pod.memory_bytes
            among &= cluster.free(CPU) >= (pod.least_cpu or pod.cpu_request) - 1e-6
            if not among.any():
                refused.add(like)
            return among

        return nodes


def _job_watts(pod: Pod, snapshot: Snapshot, packing: Packing) -> Floats:
    job, cluster, curves = packing.job(pod, snapshot), snapshot.cluster, packing.curves
    load = cluster.load[:, None] + packing.committed.change + job.cores  # if no job were slowed
    watts = job.cores * curves.best_watts_per_core + packing.idling(job)
    watts += packing.overload(job, load)
    unneeded = packing.unneeded
    watts += curves.idle_watts * unneeded[:, 0]
    # Room on a node that will be on for long is worth keeping for a job that needs that.
    stays = 1 - np.average(unneeded[:, :-1], axis=1, weights=packing.plan.prices.slots.seconds[:-1])
    watts += PARAMETERS.lasting_room * job.cores * curves.best_watts_per_core.min() * stays
    most = np.maximum(load[:, 0], cluster.load + job.cores)
    overloads = (most > cluster.allocatable[CPU] + 1e-6) & ~snapshot.empty()
    return np.where(overloads, math.inf, watts)


def _service_watts(pod: Pod, snapshot: Snapshot, packing: Packing) -> Floats:
    """Services are spread evenly over their nodes, so that each has room for jobs and bursts."""
    cluster, idle_watts = snapshot.cluster, packing.curves.idle_watts
    measured = cluster.measured_use(pod.key)
    cores = pod.cpu_request if measured is None else measured
    covered = cluster.requested[CPU] + pod.cpu_request + 1e-6
    full = PARAMETERS.full_load * cluster.allocatable[CPU]
    risky = (cluster.load + cores > np.maximum(full, covered)) & cluster.measures_use
    cpu, memory = (
        cluster.requested[resource] / np.maximum(cluster.allocatable[resource], 1e-9)
        for resource in (CPU, MEMORY)
    )
    elsewhere = 2 + idle_watts * (1 - packing.mean_wanted) + idle_watts / 100
    watts: Floats = np.where(packing.for_services, np.maximum(cpu, memory), elsewhere)
    watts += risky * 2 * elsewhere.max()
    return watts
