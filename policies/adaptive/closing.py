"""Pausing jobs: to empty the nodes that the plan does without, and to make way on the others."""

from collections.abc import Iterator
from dataclasses import dataclass

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.plan import CapacityPlan
from policies.estimate.slack import boot_seconds, settled
from policies.framework.disruption import tenants, why_pinned
from policies.model.arrays import Mask
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Pause, Policy

# A node this far past its ceiling sheds a job; less is only the swing of its jobs' phases.
CROWDED_NODE = 1.1


def current_plan(snapshot: Snapshot) -> CapacityPlan | None:
    """The plan, unless planning has fallen behind."""
    plan = snapshot.plan
    fresh = isinstance(plan, CapacityPlan) and snapshot.now <= plan.expires_at + boot_seconds(
        snapshot
    )
    return plan if fresh and isinstance(plan, CapacityPlan) else None


def can_pause(pod: Pod, snapshot: Snapshot, plan: CapacityPlan) -> bool:
    job = plan.jobs.get(pod.key)
    return (
        job is not None and job.pausable and job.latest > snapshot.now + 2 * boot_seconds(snapshot)
    )


@dataclass(frozen=True)
class Unwanted:
    """Nodes that are empty, or that the plan does without and whose pods can all leave."""

    choice: LeastEnergy

    def __call__(self, snapshot: Snapshot) -> Mask:
        cluster, unneeded = snapshot.cluster, snapshot.empty()
        if (plan := current_plan(snapshot)) is None:
            return unneeded
        unwanted = snapshot.usable() & ~self.choice.guide(snapshot).wanted_now & ~unneeded
        for node in snapshot.nodes(unwanted):
            closed = node.name in plan.nodes and plan.nodes[node.name].closed
            unneeded[cluster.rows[node.name]] = all(
                _can_leave(pod, snapshot, plan, closed) for pod in tenants(cluster, node.name)
            )
        return unneeded


def _can_leave(pod: Pod, snapshot: Snapshot, plan: CapacityPlan, closed: bool) -> bool:
    """Even a job with no slack leaves a closed node: the power saved lets it run elsewhere."""
    if pod.is_batch and not settled(pod, snapshot):
        return False
    if pod.is_batch and not closed:
        return can_pause(pod, snapshot, plan)
    return why_pinned(pod) is None


def jobs_to_pause(node: str, snapshot: Snapshot) -> tuple[str, ...]:
    """The jobs that can wait, so that only the others need somewhere to go."""
    if (plan := current_plan(snapshot)) is None:
        return ()
    jobs = [pod.key for pod in tenants(snapshot.cluster, node) if pod.key in plan.jobs]
    return tuple(key for key in jobs if plan.crowded or plan.jobs[key].turn > snapshot.now)


@dataclass(frozen=True)
class MakeWay:
    """Pause a job on each node that is well past its best load; it goes on where there is room."""

    choice: LeastEnergy

    def __call__(self, policy: Policy, snapshot: Snapshot) -> Iterator[Pause]:
        cluster = snapshot.cluster
        if (plan := current_plan(snapshot)) is None or not plan.crowded:
            return
        ceilings = self.choice.guide(snapshot).ceiling_cores
        for node in snapshot.nodes(snapshot.usable() & (cluster.load > CROWDED_NODE * ceilings)):
            pods, row = cluster.pods_on(node.name), cluster.rows[node.name]
            if any(pod.terminating for pod in pods):
                continue
            excess = cluster.load[row] - ceilings[row]
            pods = [
                pod for pod in pods if can_pause(pod, snapshot, plan) and settled(pod, snapshot)
            ]
            if pods:
                pod = min(pods, key=lambda pod: abs(cluster.use(pod) - excess))
                yield Pause(pod.key, Why.PAST_BEST_LOAD(node=node.name))
