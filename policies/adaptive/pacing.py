"""Slowing or pausing running jobs whose work the plan would rather have done later."""

import math
from dataclasses import dataclass

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.closing import can_pause, current_plan
from policies.adaptive.guide import ROUND_UP
from policies.estimate.slack import settled
from policies.framework.transaction import Transaction
from policies.model.actions import Evict, Resize
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.model.wording import clock, cores
from policies.policy import Policy
from policies.resize.lifting import raise_limit
from policies.resize.resizer import unthrottled

# A turn fewer slots ahead than this is not worth a resize, or the progress that a pause loses.
LEAST_SLOTS = 3


def paced_limit(pod: Pod, snapshot: Snapshot, policy: Policy) -> float:
    """A pod's limit when power is plentiful: one that was slowed stays so until its turn."""
    plan = current_plan(snapshot)
    job = plan.jobs.get(pod.key) if plan and plan.crowded else None
    if job and job.slows and pod.throttled and job.turn > snapshot.now:
        return pod.cpu_limit
    return unthrottled(pod, snapshot, policy)


@dataclass(frozen=True)
class Pace:
    """Bring the load down to the plan's, starting with the job whose turn is furthest off."""

    choice: LeastEnergy

    def __call__(self, transaction: Transaction, policy: Policy) -> None:
        snapshot, cluster, now = (
            transaction.snapshot,
            transaction.snapshot.cluster,
            transaction.snapshot.now,
        )
        plan = current_plan(snapshot)
        if plan is None or not plan.crowded:
            return
        running = [pod for pod in snapshot.running() if pod.key in plan.jobs]
        running = [pod for pod in running if not pod.terminating]
        if math.isinf(snapshot.envelope.grid_limit_watts):  # else `HoldEnvelope` does this
            for pod in running:
                if pod.throttled and plan.jobs[pod.key].turn <= now and not pod.guaranteed:
                    raise_limit(transaction, policy, pod, pod.declared_limit)
        excess = float(cluster.load[snapshot.members].sum()) - sum(plan.cores)
        guide = self.choice.guide(snapshot)
        later = plan.edges[min(LEAST_SLOTS, len(plan.edges) - 1)]
        waiters = [pod for pod in running if plan.jobs[pod.key].turn >= later and not pod.throttled]
        for pod in sorted(waiters, key=lambda pod: -plan.jobs[pod.key].turn):
            job, used = plan.jobs[pod.key], cluster.use(pod)
            if excess < used / 2:
                continue
            until = f"until {clock(job.turn, now)} {plan.why}"
            # A slowed job would keep on a node that could otherwise have gone off.
            wanted = guide.wanted[cluster.rows[pod.node or ""], plan.edges[:-1] < job.turn]
            slows = job.slows and wanted.min() >= ROUND_UP
            if slows and pod.min_cpu is not None and used > pod.min_cpu:
                reason = f"slowed to {cores(pod.min_cpu)} {until}; it has time to catch up"
                if transaction.propose(Resize(pod.key, pod.min_cpu, pod.min_cpu, reason)):
                    excess -= used - pod.min_cpu
            elif can_pause(pod, snapshot, plan) and settled(pod, snapshot):
                excess -= used * transaction.propose(Evict(pod.key, f"paused {until}"))
