"""Keeping the wanted nodes full, which is where most of the saving on batch work lies."""

import math
from dataclasses import dataclass

import numpy as np

from policies.adaptive.choice import Guide, LeastEnergy
from policies.adaptive.plan import CapacityPlan
from policies.guard.draft import Draft
from policies.model.actions import Bind, PowerOn
from policies.model.arrays import Floats, Mask
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.model.wording import count
from policies.placement.fit import feasible
from policies.placing import sized
from policies.policy import Policy
from policies.rules.choices import cheapest
from policies.rules.headroom import Headroom
from policies.rules.timing import boot_seconds

# A job may take a node this far past its ceiling, or the mean load would fall well short of it.
OVERSHOOT = 1.0
# A job may outlast the plan for its node by this share of its run time.
OUTLASTING = 0.3
# A node is woken for jobs that would fill this much of it.
WORTH_WAKING = 0.5


@dataclass
class Fill:
    """Start queued jobs wherever a node has room, and wake wanted nodes for those left over."""

    choice: LeastEnergy

    def __call__(self, draft: Draft, policy: Policy) -> None:
        snapshot, plan = draft.snapshot, draft.snapshot.plan
        if not isinstance(plan, CapacityPlan) or not plan.queue:
            return
        guide = self.choice.guide(snapshot)
        limited = math.isfinite(snapshot.envelope.grid_limit_watts)
        headroom = Headroom(snapshot) if limited else None
        overdue = self._start(draft, policy, plan, guide, headroom)
        _wake(draft, guide, overdue, headroom)

    def _start(
        self,
        draft: Draft,
        policy: Policy,
        plan: CapacityPlan,
        guide: Guide,
        headroom: Headroom | None,
    ) -> list[float]:
        """Returns the cores of each job whose turn has come and that is still waiting."""
        snapshot = draft.snapshot
        cluster, now = snapshot.cluster, snapshot.now
        open_nodes = snapshot.usable() & (guide.on_until > now)
        room = np.where(open_nodes, guide.ceiling_cores * OVERSHOOT - cluster.load, 0.0)
        most, budget = room.max(), plan.cores - cluster.load[snapshot.members].sum()
        soon, overdue = now + boot_seconds(snapshot), []
        for key in plan.queue:
            job, pod = plan.jobs[key], cluster.pending.get(key)
            if job.turn > soon and (budget <= 0 or most <= 0):
                break
            if pod is None or pod.terminating or pod.not_before > now:
                continue
            row = None
            if job.cores <= most and (job.turn <= now or job.cores / 2 <= budget):
                row = self._bind(draft, policy, pod, guide, room >= job.cores, headroom)
            if row is not None:
                room[row] -= job.cores
                most, budget = room.max(), budget - job.cores
            elif job.turn <= soon:
                overdue.append(job.cores)
        return overdue

    def _bind(
        self,
        draft: Draft,
        policy: Policy,
        pod: Pod,
        guide: Guide,
        among: Mask,
        headroom: Headroom | None,
    ) -> int | None:
        snapshot = draft.snapshot
        if self.choice.levers.alignment:
            seconds = self.choice.pinning_seconds(pod, snapshot)
            among &= guide.on_until >= snapshot.now + seconds * (1 - OUTLASTING)
        else:
            among &= guide.wanted_until > snapshot.now
        if not among.any():
            return None
        with draft.trial() as keep:
            pod = sized(draft, policy, pod, None)
            among = feasible(pod, snapshot.cluster, among)
            if headroom and among.any():
                among &= headroom.allows(pod)
            if not among.any():
                return None
            row = cheapest(self.choice(pod, snapshot), among, snapshot.cluster)
            name = snapshot.cluster.nodes[row].name
            if not draft.propose(
                Bind(pod.key, name, f"started in room on {name}, which is on anyway")
            ):
                return None
            keep()
        return row


def _wake(draft: Draft, guide: Guide, overdue: list[float], headroom: Headroom | None) -> None:
    snapshot = draft.snapshot
    wanted = guide.wanted_until > snapshot.now + 2 * boot_seconds(snapshot)
    asleep = np.flatnonzero(wanted & snapshot.usable(NodeState.OFF))
    if not overdue or not len(asleep):
        return
    cores = sum(overdue) - _room_on_its_way(snapshot, guide)
    for row in asleep[np.lexsort((-guide.wanted_until[asleep], guide.watts_per_core[asleep]))]:
        node, ceiling = snapshot.cluster.nodes[row], guide.ceiling_cores[row]
        watts = ceiling * WORTH_WAKING * guide.watts_per_core[row] + guide.idle_watts[row] / 2
        if cores < ceiling * WORTH_WAKING or (
            headroom and headroom.watts < watts * snapshot.envelope.pue
        ):
            break
        if draft.propose(
            PowerOn(node.name, f"it is the turn of {count(len(overdue), 'waiting job')}")
        ):
            cores -= ceiling


def _room_on_its_way(snapshot: Snapshot, guide: Guide) -> float:
    coming: Floats = guide.ceiling_cores[snapshot.usable(NodeState.BOOTING)]
    return float(coming.sum())
