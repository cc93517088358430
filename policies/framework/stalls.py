"""Frees what a gang holds when it has been left running in part.

Wattshed never starts a part of a gang, but a node can fail under one, and the scheduler of gated
pods can place them otherwise than was planned.
"""

from policies.framework.disruption import why_protected
from policies.framework.transaction import Transaction
from policies.model.actions import Evict
from policies.model.cluster import Cluster
from policies.model.pod import Control
from policies.model.reasons import Reason, Why
from policies.model.workloads import GangState, units
from policies.policy import Policy
from policies.scheduling.scheduler import Scheduler, Unplaced


def release_stalled_gangs(transaction: Transaction, policy: Policy) -> None:
    """Pause a stalled gang if it allows that. Evict one that does not only to end a deadlock."""
    snapshot, cluster = transaction.snapshot, transaction.snapshot.cluster
    if not cluster.gangs:
        return
    scheduler = Scheduler(policy, snapshot)
    gangs = (cluster.gangs.of(pod) for pod, *_ in units(snapshot.waiting()) if pod.gang)
    stalled = [each for each in gangs if each.stalled(snapshot.now) and not _fits(each, scheduler)]
    for gang in stalled:
        if all(pod.interruptible for pod in gang.running) and _may_evict(gang, cluster):
            _evict(transaction, gang, Why.PAUSED(cause=Why.GANG_STALLED()))
            return
    stalled.sort(key=lambda gang: (_may_evict(gang, cluster), *_seniority(gang)))
    for rank, gang in enumerate(stalled):
        juniors = [each for each in stalled[:rank:-1] if _may_evict(each, cluster)]
        if victims := _in_the_way(gang, juniors, scheduler):
            cause = Why.GANG_DEADLOCKED()
            for victim in victims:
                _evict(transaction, victim, Why.ABOUT(subject="evicted,", cause=cause))
            return


def _in_the_way(gang: GangState, others: list[GangState], scheduler: Scheduler) -> list[GangState]:
    """As many of `others`, in order, as must go for the gang to fit. None if that is no help."""
    cluster = scheduler.snapshot.cluster
    with cluster.what_if():
        for count, other in enumerate(others, 1):
            for pod in other.running:
                cluster.remove_pod(pod.key)
            if _fits(gang, scheduler):
                return others[:count]
    return []


def _fits(gang: GangState, scheduler: Scheduler) -> bool:
    """Once the pods that are already stopping have gone, so that nothing is evicted twice over."""
    cluster = scheduler.snapshot.cluster
    with cluster.what_if():
        for pod in [each for each in cluster.releasing.values() if each.terminating]:
            cluster.remove_pod(pod.key)
        return not isinstance(scheduler.schedule_unit(gang.waiting[0]), Unplaced)


def _may_evict(gang: GangState, cluster: Cluster) -> bool:
    if any(pod.control is Control.NONE for pod in gang.running):
        return False
    return not why_protected(map(gang.while_stalled, gang.running), cluster)


def _seniority(gang: GangState) -> tuple[int, float, str]:
    return min((-pod.priority, pod.created_at, pod.key) for pod in gang.running)


def _evict(transaction: Transaction, gang: GangState, reason: Reason) -> None:
    transaction.propose(*(Evict(pod.key, reason) for pod in gang.running))
