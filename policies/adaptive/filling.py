"""Keeping the wanted nodes full, which is where most of the saving on batch work lies."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.guide import ROUND_UP
from policies.adaptive.lasting import Sustains
from policies.adaptive.plan import CapacityPlan
from policies.estimate.slack import boot_seconds
from policies.model.arrays import Floats, Mask
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy, Wake
from policies.power.ledger import Ledger
from policies.scheduling.admission import Admission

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

    def backfill(self, snapshot: Snapshot) -> Callable[[Pod], Mask | None] | None:
        plan = snapshot.plan
        if isinstance(plan, CapacityPlan) and plan.queue:
            return _Filling(snapshot, self.choice, plan).nodes_for
        return None

    def wake(self, policy: Policy, snapshot: Snapshot) -> Iterator[Wake]:
        plan, pending = snapshot.plan, snapshot.cluster.pending
        if isinstance(plan, CapacityPlan) and plan.queue:
            soon = snapshot.now + boot_seconds(snapshot)
            due = [
                pending[key] for key in plan.queue if key in pending and plan.jobs[key].turn <= soon
            ]
            if overdue := [pod for pod in due if pod.not_before <= snapshot.now]:
                yield from _Filling(snapshot, self.choice, plan).wake_for(overdue)


class _Filling:
    def __init__(self, snapshot: Snapshot, choice: LeastEnergy, plan: CapacityPlan) -> None:
        self.snapshot, self.choice, self.plan, self.ledger = (
            snapshot,
            choice,
            plan,
            Ledger(snapshot),
        )
        self.headroom = Admission(self.ledger) if self.ledger.limited else None
        self.queued = set(plan.queue)
        self._take_stock()

    def _take_stock(self) -> None:
        snapshot, load = self.snapshot, self.snapshot.cluster.load
        self.version = snapshot.cluster.version
        self.guide = guide = self.choice.recounted(snapshot)
        by_kind = np.bincount(guide.kind, load * snapshot.members, len(self.plan.cores))
        is_open = snapshot.usable() & (guide.wanted_now | (guide.emptied[:, 0] < 0.5))
        self.room = np.where(is_open, guide.ceiling_cores * OVERSHOOT - load, -math.inf)
        self.unspent = (np.array(self.plan.cores) - by_kind)[guide.kind]
        self.most_room = float(self.room.max())
        if self.headroom:
            cheapest_core = guide.added_watts_per_core[is_open].min(initial=math.inf)
            affordable = self.headroom.spare_watts / max(
                cheapest_core * snapshot.envelope.pue, 1e-9
            )
            self.room = np.minimum(self.room, affordable)
            self.most_room = min(self.most_room, affordable)
        self.most_early = float(np.minimum(self.room, 2 * self.unspent).max())

    def nodes_for(self, pod: Pod) -> Mask | None:
        if pod.key not in self.queued:
            return None
        if self.version != self.snapshot.cluster.version:
            self._take_stock()
        guide, job = self.guide, self.plan.jobs[pod.key]
        if job.cores > (self.most_room if job.turn <= self.snapshot.now else self.most_early):
            return None
        among = self.room >= job.cores
        if job.turn > self.snapshot.now:
            among &= self.unspent >= job.cores / 2
        if not job.pausable:
            # It may take the place of jobs that can pause, if they then have somewhere to go.
            displacing = self.room + guide.pausable_cores >= job.cores
            among |= displacing & among.any()
        if self.choice.levers.alignment:
            among &= self.choice.idle_watts(job, guide, 1.0) <= WORTH_STARTING * job.cores
        return among

    def wake_for(self, overdue: list[Pod]) -> Iterator[Wake]:
        snapshot, guide = self.snapshot, self.guide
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
        surplus = snapshot.renewable_watts - self.ledger.drawn_watts
        for row in asleep[np.lexsort((-guide.wanted[asleep].sum(axis=1), guide.kind[asleep]))]:
            cores = takers[row] - housed
            filled = min(cores, guide.ceiling_cores[row])
            watts = guide.idle_watts[row] + filled * guide.added_watts_per_core[row]
            watts *= snapshot.envelope.pue
            worthwhile = filled >= WORTH_WAKING * guide.ceiling_cores[row] or watts <= surplus
            if (
                cores <= 0
                or not worthwhile
                or (self.headroom and self.headroom.spare_watts < watts)
            ):
                return
            yield Wake(snapshot.cluster.nodes[row].name, Why.TURN_OF_JOBS(jobs=len(overdue)))
            if snapshot.cluster.in_state[NodeState.BOOTING][row]:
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
