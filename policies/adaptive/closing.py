"""Emptying the nodes that the plan does without."""

from dataclasses import dataclass

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.plan import CapacityPlan
from policies.guard.disruption import tenants, why_pinned
from policies.guard.draft import Draft
from policies.model.actions import Evict
from policies.model.arrays import Mask
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.rules.sleeping import empty
from policies.rules.timing import boot_seconds


@dataclass
class Unwanted:
    """Nodes that are empty, or that the plan does without and whose pods can all leave."""

    choice: LeastEnergy

    def __call__(self, snapshot: Snapshot) -> Mask:
        cluster, unneeded = snapshot.cluster, empty(snapshot)
        if snapshot.plan is None or snapshot.now > snapshot.plan.expires_at + boot_seconds(
            snapshot
        ):
            return unneeded
        unwanted = self.choice.guide(snapshot).wanted_until <= snapshot.now
        for node in snapshot.nodes(snapshot.usable() & unwanted & ~unneeded):
            pods = tenants(cluster, node.name)
            unneeded[cluster.rows[node.name]] = all(self._can_leave(pod, snapshot) for pod in pods)
        return unneeded

    def _can_leave(self, pod: Pod, snapshot: Snapshot) -> bool:
        if not pod.is_batch:
            return why_pinned(pod) is None
        job = snapshot.plan.jobs.get(pod.key) if isinstance(snapshot.plan, CapacityPlan) else None
        return (
            job is not None and job.pausable and job.latest > snapshot.now + boot_seconds(snapshot)
        )


def pause_jobs(draft: Draft, node: str) -> None:
    """Pause the jobs that can wait, so that only the others need somewhere to go."""
    snapshot, plan = draft.snapshot, draft.snapshot.plan
    if not isinstance(plan, CapacityPlan):
        return
    for pod in tenants(snapshot.cluster, node):
        job = plan.jobs.get(pod.key)
        if job is not None and (plan.crowded or job.turn > snapshot.now):
            draft.propose(Evict(pod.key, f"paused so that {node} can be powered off"))
