"""Slowing or pausing running jobs whose work the plan would rather have done later."""

from collections.abc import Iterator
from dataclasses import dataclass

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.closing import can_pause, current_plan
from policies.adaptive.guide import ROUND_UP
from policies.estimate.slack import settled
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Pause, Policy, Size

# A turn fewer slots ahead than this is not worth a resize, or the progress that a pause loses.
LEAST_SLOTS = 3


def paced_limit(pod: Pod, snapshot: Snapshot) -> float:
    """A pod's limit when power is plentiful: one that was slowed stays so until its turn."""
    plan = current_plan(snapshot)
    job = plan.jobs.get(pod.key) if plan and plan.crowded else None
    if job and job.slows and pod.throttled and job.turn > snapshot.now:
        return pod.cpu_limit
    return pod.declared_limit


@dataclass(frozen=True)
class Pace:
    """Bring the load down to the plan's, starting with the job whose turn is furthest off."""

    choice: LeastEnergy

    def __call__(self, policy: Policy, snapshot: Snapshot) -> Iterator[Size | Pause]:
        cluster, now = snapshot.cluster, snapshot.now
        plan = current_plan(snapshot)
        if plan is None or not plan.crowded:
            return
        running = [pod for pod in snapshot.running() if pod.key in plan.jobs]
        running = [pod for pod in running if not pod.terminating]
        excess = float(cluster.load[snapshot.members].sum()) - sum(plan.cores)
        guide = self.choice.guide(snapshot)
        later = plan.edges[min(LEAST_SLOTS, len(plan.edges) - 1)]
        waiters = [pod for pod in running if plan.jobs[pod.key].turn >= later and not pod.throttled]
        for pod in sorted(waiters, key=lambda pod: -plan.jobs[pod.key].turn):
            job, used = plan.jobs[pod.key], cluster.use(pod)
            if excess < used / 2:
                continue
            until = Why.UNTIL_ITS_TURN(until=job.turn, now=now, cause=plan.why)
            # A slowed job would keep on a node that could otherwise have gone off.
            wanted = guide.wanted[cluster.rows[pod.node or ""], plan.edges[:-1] < job.turn]
            slows = job.slows and wanted.min() >= ROUND_UP
            if slows and pod.min_cpu is not None and used > pod.min_cpu:
                yield Size(pod.key, Why.CAN_CATCH_UP(cause=until), limit=pod.min_cpu)
                excess -= used - cluster.use(cluster.pods[pod.key])
            elif can_pause(pod, snapshot, plan) and settled(pod, snapshot):
                yield Pause(pod.key, until)
                excess -= used * cluster.pods[pod.key].terminating
