"""Gives each waiting pod, in order, a node or a reason to wait."""

import math
from collections.abc import Hashable

from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Hold, Wait
from policies.model.cluster import CPU
from policies.model.node import NodeState
from policies.model.plan import UNDECIDED, Start
from policies.model.pod import Control, Pod
from policies.model.reasons import Reason, Why
from policies.policy import Policy
from policies.scheduling.filters.fit import feasible
from policies.scheduling.queue import in_order
from policies.scheduling.scheduler import NO_POWER, Placement, Scheduler, Unplaced

# A start is announced again once it has moved by this share of the wait that is left.
NOTABLE_MOVE = 0.05
NODE_ASLEEP = Unplaced(Wait.NODE, Why.NODE_ASLEEP())


def place_waiting(transaction: Transaction, policy: Policy, most_bindings: float) -> None:
    """Hold the pods whose time has not come, and bind the rest until `most_bindings`."""
    snapshot = transaction.snapshot
    ours = [pod for pod in snapshot.waiting() if pod.control is not Control.NONE]
    due = [pod for pod in ours if not pod.terminating and not _hold(transaction, policy, pod)]
    if not due:
        return
    scheduler, bindings = Scheduler(policy, snapshot), 0
    hopeless: dict[Hashable, Unplaced] = {}  # spares a Job's other pods the same search
    for pod in in_order(due, policy, snapshot):
        kind = _kind(pod, scheduler)
        outcome = hopeless.get(kind) or scheduler.schedule_one(pod)
        if isinstance(outcome, Placement) and outcome.node.state is NodeState.ON:
            bindings += bind(transaction, outcome, _why_now(pod))
            if bindings >= most_bindings:
                return
            continue
        if isinstance(outcome, Placement):
            if not feasible(outcome.pod, snapshot.cluster, snapshot.usable()).any():
                hopeless[kind] = NODE_ASLEEP
            outcome = NODE_ASLEEP
        elif outcome is NO_POWER or outcome.cause is Wait.UNSCHEDULABLE:
            hopeless[kind] = outcome
        if pod.hold is None or (pod.hold.cause, pod.hold.reason) != (outcome.cause, outcome.reason):
            transaction.propose(Hold(pod.key, math.inf, outcome.cause, outcome.reason))


def backfill(transaction: Transaction, policy: Policy) -> None:
    """Start held jobs early, in the queue's order, on the running nodes that the policy offers."""
    snapshot = transaction.snapshot
    nodes_for = policy.backfill(snapshot) if policy.backfill else None
    if nodes_for is None:
        return
    held = [pod for pod in snapshot.waiting() if pod.may_wait and pod.not_before <= snapshot.now]
    scheduler, on = Scheduler(policy, snapshot), snapshot.usable()
    for pod in in_order(held, policy, snapshot):
        offered = None if pod.terminating else nodes_for(pod)
        if offered is not None and (among := offered & on).any():
            placement = scheduler.schedule_one(pod, among)
            if isinstance(placement, Placement) and not placement.overloads:
                bind(transaction, placement, Why.BACKFILLED())


def bind(transaction: Transaction, placement: Placement, cause: Reason) -> bool:
    """Give a pod its starting size and its node, or neither."""
    pod, node, cluster = placement.pod, placement.node, transaction.snapshot.cluster
    requested = cluster.requested[CPU][cluster.rows[node.name]] + pod.cpu_request
    reason = Why.BOUND(cause=cause, node=node.name, share=requested / node.cpu if node.cpu else 0.0)
    sizing = [placement.resize] if placement.resize else []
    return transaction.propose(*sizing, Bind(pod.key, node.name, reason))


def _hold(transaction: Transaction, policy: Policy, pod: Pod) -> bool:
    """Whether the pod's time is yet to come. If so it is told until when."""
    now = transaction.snapshot.now
    if pod.run_now:
        return False
    start = policy.start(pod, transaction.snapshot) if policy.start else None
    if start is UNDECIDED:
        return True
    if start is None or start.at <= max(now, pod.not_before):
        if pod.not_before <= now:
            return False
        start = Start(pod.not_before, Why.NOT_BEFORE(), cause=Wait.RELEASE)
    cause = Wait.ENVELOPE if math.isinf(start.at) else start.cause
    if pod.hold is None or pod.hold.cause is not cause or _moved(pod.hold.until, start.at, now):
        held = Why.HELD if math.isinf(start.at) else Why.HELD_UNTIL
        reason = held(until=start.at, now=now, cause=start.reason)
        if pod.due_at:
            reason = Why.AND_DUE(cause=reason, due=pod.due_at, now=now)
        transaction.propose(Hold(pod.key, start.at, cause, reason))
    return True


def _moved(told: float, until: float, now: float) -> bool:
    """Whether a start has moved enough to be worth an API write and an Event."""
    return told != until and not abs(told - until) <= NOTABLE_MOVE * (min(told, until) - now)


def _kind(pod: Pod, scheduler: Scheduler) -> Hashable:
    """Equal for pods that the same nodes and the same power would take."""
    snapshot, admission = scheduler.snapshot, scheduler.admission
    start = snapshot.planned(pod)
    size = (pod.cpu_request, pod.memory_bytes, *pod.extended.items(), pod.least_cpu, pod.workload)
    planned = start and (start.cpu_request, start.cpu_limit)
    power = admission and admission.must_fit(pod) and snapshot.cluster.use(pod)
    identity = (id(pod.constraints), pod.priority, pod.namespace, *pod.labels.items())
    return size, planned, power, identity, pod.phases, pod.interruptible, pod.estimate_seconds


def _why_now(pod: Pod) -> Reason:
    if pod.run_now:
        return Why.RUN_NOW()
    if pod.hold is not None:
        return Why.WAIT_IS_OVER() if math.isinf(pod.hold.until) else Why.AS_PLANNED()
    if pod.may_wait:
        return Why.NOTHING_TO_WAIT_FOR()
    return Why.NO_DUE_DATE() if pod.is_batch else Why.SERVICE()
