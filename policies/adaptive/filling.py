"""Keeping the wanted nodes full, which is where most of the saving on batch work lies."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.guide import ROUND_UP
from policies.adaptive.lasting import Sustains
from policies.adaptive.plan import CapacityPlan, JobPlan
from policies.estimate.slack import boot_seconds
from policies.framework.placing import sized
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, PowerOn
from policies.model.arrays import Floats, Mask
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.wording import count
from policies.policy import Policy
from policies.power.curves import site_watts
from policies.power.ledger import Headroom
from policies.scheduling.filters.fit import feasible
from policies.scheduling.scores import cheapest

# A job may take a node this far past its ceiling, or the mean load would fall well short of it.
OVERSHOOT = 1.03
# A job starts early only if it keeps its node on for less than this, in watts for each core.
WORTH_STARTING = 3.0
# On grid power, a node is woken only for jobs that would fill this much of it.
WORTH_WAKING = 0.5
MOST_JOBS_TRIED = 50


@dataclass(frozen=True)
class Fill:
    """Start queued jobs wherever a node has room, and wake wanted nodes for those left over."""

    choice: LeastEnergy

    def __call__(self, transaction: Transaction, policy: Policy) -> None:
        plan = transaction.snapshot.plan
        if isinstance(plan, CapacityPlan) and plan.queue:
            filling = _Filling(transaction, policy, self.choice, plan)
            filling.wake_for(filling.start_jobs())


class _Filling:
    def __init__(
        self, transaction: Transaction, policy: Policy, choice: LeastEnergy, plan: CapacityPlan
    ) -> None:
        self.transaction, self.policy, self.choice, self.plan = transaction, policy, choice, plan
        self.snapshot = snapshot = transaction.snapshot
        limited = math.isfinite(snapshot.envelope.grid_limit_watts)
        self.headroom = Headroom(snapshot, policy) if limited else None
        self._take_stock()

    def _take_stock(self) -> None:
        snapshot, load = self.snapshot, self.snapshot.cluster.load
        self.guide = guide = self.choice.recounted(snapshot)
        by_kind = np.bincount(guide.kind, load * snapshot.members, len(self.plan.cores))
        is_open = snapshot.usable() & (guide.wanted_now | (guide.emptied[:, 0] < 0.5))
        self.room = np.where(is_open, guide.ceiling_cores * OVERSHOOT - load, -math.inf)
        self.unspent = (np.array(self.plan.cores) - by_kind)[guide.kind]
        self.most_room = float(self.room.max())
        if self.headroom:
            cheapest_core = guide.added_watts_per_core[is_open].min(initial=math.inf)
            affordable = self.headroom.watts / max(cheapest_core * snapshot.envelope.pue, 1e-9)
            self.room = np.minimum(self.room, affordable)
            self.most_room = min(self.most_room, affordable)
        self.most_early = float(np.minimum(self.room, 2 * self.unspent).max())

    def start_jobs(self) -> list[Pod]:
        """Returns the jobs whose turn has come and that are still waiting."""
        pending, now = self.snapshot.cluster.pending, self.snapshot.now
        soon, overdue = now + boot_seconds(self.snapshot), []
        failed: set[Hashable] = set()
        for key in self.plan.queue:
            job, pod = self.plan.jobs[key], pending.get(key)
            if job.turn > soon and self.most_early <= 0:
                break
            if pod is None or pod.terminating or pod.not_before > now:
                continue
            may_fit = job.cores <= (self.most_room if job.turn <= now else self.most_early)
            like = (job.cores, job.turn > now, job.pausable, pod.workload, pod.estimate_seconds)
            if may_fit and like not in failed and self._start(pod, job):
                self._take_stock()
                continue
            failed.add(like)
            if job.turn <= soon:
                overdue.append(pod)
        return overdue

    def _start(self, pod: Pod, job: JobPlan) -> bool:
        guide = self.guide
        among = self.room >= job.cores
        if job.turn > self.snapshot.now:
            among &= self.unspent >= job.cores / 2
        if not job.pausable:
            # It may take the place of jobs that can pause, if they then have somewhere to go.
            displacing = self.room + guide.pausable_cores >= job.cores
            among |= displacing & among.any()
        if self.choice.levers.alignment:
            among &= self.choice.idle_watts(job, guide, 1.0) <= WORTH_STARTING * job.cores
        if not among.any():
            return False
        with self.transaction.trial() as keep:
            if started := self._bind(sized(self.transaction, self.policy, pod, None), among):
                keep()
        return started

    def _bind(self, pod: Pod, among: Mask) -> bool:
        cluster = self.snapshot.cluster
        costs = self.choice(pod, self.snapshot)
        among = self.policy.open_to(pod, self.snapshot, among & np.isfinite(costs))
        among = feasible(pod, cluster, among)
        if self.headroom and among.any():
            among &= self.headroom.allows(pod)
        if not among.any():
            return False
        name = cluster.nodes[cheapest(costs, among, cluster)].name
        return self.transaction.propose(
            Bind(pod.key, name, f"started in room on {name}, which is on anyway")
        )

    def wake_for(self, overdue: list[Pod]) -> None:
        snapshot, guide = self.snapshot, self.guide
        if not overdue:
            return
        wanted = guide.wanted[:, :2].min(axis=1) >= ROUND_UP
        asleep = np.flatnonzero(wanted & snapshot.usable(NodeState.OFF))
        if not len(asleep):
            return
        housed = guide.ceiling_cores[snapshot.usable(NodeState.BOOTING)].sum()
        # Where power is short, nodes wake one at a time: the jobs that start on one may be the
        # last that power lasts for.
        singly = self.plan.short_of_power
        if singly and housed:
            return
        takers = self._cores_for_each_node(overdue)
        surplus = snapshot.renewable_watts - site_watts(snapshot)
        for row in asleep[np.lexsort((-guide.wanted[asleep].sum(axis=1), guide.kind[asleep]))]:
            cores = takers[row] - housed
            filled = min(cores, guide.ceiling_cores[row])
            watts = guide.idle_watts[row] + filled * guide.added_watts_per_core[row]
            watts *= snapshot.envelope.pue
            worthwhile = filled >= WORTH_WAKING * guide.ceiling_cores[row] or watts <= surplus
            if cores <= 0 or not worthwhile or (self.headroom and self.headroom.watts < watts):
                return
            reason = f"it is the turn of {count(len(overdue), 'waiting job')}"
            if self.transaction.propose(PowerOn(snapshot.cluster.nodes[row].name, reason)):
                if singly:
                    return
                housed, surplus = housed + filled, surplus - watts

    def _cores_for_each_node(self, jobs: list[Pod]) -> Floats:
        """A node must not be woken for jobs that it would then refuse, as its power won't last."""
        snapshot, plans = self.snapshot, self.plan.jobs
        if not self.plan.short_of_power:
            return np.full(len(self.room), sum(plans[pod.key].cores for pod in jobs))
        lasts = Sustains(self.choice)
        taken = [plans[pod.key].cores * lasts(pod, snapshot) for pod in jobs[:MOST_JOBS_TRIED]]
        total: Floats = np.sum(taken, axis=0)
        return total
