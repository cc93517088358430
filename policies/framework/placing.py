"""Gives each waiting pod, in order, a node or a reason to wait."""

import math
from collections.abc import Hashable

from policies.framework.transaction import Transaction
from policies.model.actions import Action, Bind, Hold, Wait
from policies.model.cluster import CPU
from policies.model.node import NodeState
from policies.model.plan import UNDECIDED, Start
from policies.model.pod import Control, Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.model.workloads import GangState, units
from policies.policy import Policy
from policies.scheduling.filters.fit import feasible
from policies.scheduling.queue import units_in_order
from policies.scheduling.scheduler import Placement, Scheduler, Unplaced, as_a_gang

# A start is announced again once it has moved by this share of the wait that is left.
NOTABLE_MOVE = 0.05
NODE_ASLEEP = Unplaced(Wait.NODE, Why.NODE_ASLEEP())


def hold_waiting(transaction: Transaction, policy: Policy) -> None:
    """Hold the pods whose time has not come, and note the rest as due."""
    snapshot = transaction.snapshot
    ours = [pod for pod in snapshot.waiting() if pod.control is not Control.NONE]
    each_unit = units(ours) if snapshot.cluster.gangs else ([pod] for pod in ours)
    transaction.due = [
        pod
        for unit in each_unit
        if not unit[0].terminating and not _hold(transaction, policy, unit[0])
        for pod in unit
    ]


def place_waiting(transaction: Transaction, policy: Policy, most_bindings: float) -> None:
    """Hold the pods whose time has not come, and bind the rest until `most_bindings`."""
    hold_waiting(transaction, policy)
    if not transaction.due:
        return
    snapshot = transaction.snapshot
    scheduler, bindings = Scheduler(policy, snapshot), 0
    hopeless: dict[Hashable, Unplaced] = {}  # spares a Job's other pods the same search
    for pod in units_in_order(transaction.due, policy, snapshot):
        if pod.gang:
            bindings += _place_gang(transaction, scheduler, pod)
        else:
            bindings += _place_pod(transaction, scheduler, pod, hopeless)
        if bindings >= most_bindings:
            return


def backfill(transaction: Transaction, policy: Policy) -> None:
    """Start held jobs early, in the queue's order, on the running nodes that the policy offers."""
    snapshot = transaction.snapshot
    nodes_for = policy.backfill(snapshot) if policy.backfill else None
    if nodes_for is None:
        return
    held = [pod for pod in snapshot.waiting() if pod.may_wait and pod.not_before <= snapshot.now]
    scheduler, on = Scheduler(policy, snapshot), snapshot.usable()
    for pod in units_in_order(held, policy, snapshot):
        offered = None if pod.terminating else nodes_for(pod)
        if offered is not None and (among := offered & on).any():
            placements = scheduler.schedule_unit(pod, among)
            if isinstance(placements, list) and not any(each.overloads for each in placements):
                bind(transaction, placements, Why.BACKFILLED())


def bind(transaction: Transaction, placements: list[Placement], cause: Reason) -> bool:
    """Give each pod its starting size and its node, or none of them anything."""
    cluster = transaction.snapshot.cluster
    if len(placements) > 1:
        cause = Why.WITH_ITS_GANG(cause=cause)
    actions: list[Action] = []
    added: dict[str, float] = {}
    for placement in placements:
        pod, node = placement.pod, placement.node
        added[node.name] = added.get(node.name, 0.0) + pod.cpu_request
        requested = cluster.requested[CPU][cluster.rows[node.name]] + added[node.name]
        share = requested / node.cpu if node.cpu else 0.0
        if placement.resize:
            actions.append(placement.resize)
        if pod.control is not Control.NONE:
            reason = Why.BOUND(cause=cause, node=node.name, share=share)
            actions.append(Bind(pod.key, node.name, reason))
    return bool(actions) and transaction.propose(*actions)


def _place_pod(
    transaction: Transaction, scheduler: Scheduler, pod: Pod, hopeless: dict[Hashable, Unplaced]
) -> int:
    """Bind the pod or say why not. Returns the number of bindings."""
    snapshot = transaction.snapshot
    outcome = (hopeless and hopeless.get(_kind(pod, scheduler))) or scheduler.schedule_one(pod)
    if isinstance(outcome, Placement) and outcome.node.state is NodeState.ON:
        return bind(transaction, [outcome], _why_now(pod))
    if isinstance(outcome, Placement):
        if not feasible(outcome.pod, snapshot.cluster, snapshot.usable()).any():
            hopeless[_kind(pod, scheduler)] = NODE_ASLEEP
        outcome = NODE_ASLEEP
    elif outcome.cause in (Wait.ENVELOPE, Wait.UNSCHEDULABLE):
        hopeless[_kind(pod, scheduler)] = outcome
    _say_why_not(transaction, pod, outcome)
    return 0


def _place_gang(transaction: Transaction, scheduler: Scheduler, pod: Pod) -> int:
    """The same for a whole gang. One that must wait holds nothing, so none blocks another."""
    gangs = transaction.snapshot.cluster.gangs
    needed, outcome, bindings = gangs.of(pod).needed, scheduler.schedule_unit(pod), 0
    if isinstance(outcome, list):
        ready = [each for each in outcome if each.node.state is NodeState.ON]
        if len(ready) >= needed and bind(transaction, ready, _why_now(pod)):
            bindings, needed = len(ready), 0
        outcome = as_a_gang(NODE_ASLEEP, needed)
    for member in gangs.waiting(pod):
        if member.control is not Control.NONE:
            _say_why_not(transaction, member, outcome)
    return bindings


def _say_why_not(transaction: Transaction, pod: Pod, outcome: Unplaced) -> None:
    if pod.hold is None or (pod.hold.cause, pod.hold.reason) != (outcome.cause, outcome.reason):
        transaction.propose(Hold(pod.key, math.inf, outcome.cause, outcome.reason))


def _hold(transaction: Transaction, policy: Policy, pod: Pod) -> bool:
    """Whether the time of the pod, or its gang, is yet to come. If so each is told until when."""
    snapshot = transaction.snapshot
    if pod.gang is None:
        pods, start = [pod], _start(pod, policy, snapshot)
    else:
        gang = snapshot.cluster.gangs.of(pod)
        pods = [each for each in gang.waiting if each.control is not Control.NONE]
        start = _gang_start(gang, [_start(each, policy, snapshot) for each in pods], snapshot.now)
    if start is not None and start is not UNDECIDED:
        for each in pods:
            _announce(transaction, each, start)
    return start is not None


def _start(pod: Pod, policy: Policy, snapshot: Snapshot) -> Start | None:
    """None if the pod's time has come."""
    if pod.run_now:
        return None
    start = policy.start(pod, snapshot) if policy.start else None
    if start is not None and start.at > max(snapshot.now, pod.not_before):
        return start
    return _release(pod.not_before, snapshot.now)


def _release(not_before: float, now: float) -> Start | None:
    return Start(not_before, Why.NOT_BEFORE(), cause=Wait.RELEASE) if not_before > now else None


def _gang_start(gang: GangState, starts: list[Start | None], now: float) -> Start | None:
    """The earliest of its members' starts, so that none is late, once all are there and free."""
    release = max((pod.not_before for pod in gang.waiting if not pod.run_now), default=0.0)
    later = [start for start in starts if start is not None]
    if len(later) == len(starts) and not gang.running:
        if any(start is UNDECIDED for start in later):
            return UNDECIDED
        if (earliest := min(later, key=lambda start: start.at)).at > release:
            return earliest
    if release > now or gang.complete_at <= now:
        return _release(release, now)
    short = len(gang.waiting) < gang.size
    reason = Why.GANG_IS_SHORT(size=gang.size) if short else Why.GANG_GATHERS()
    return Start(gang.complete_at, reason, cause=Wait.GANG)


def _announce(transaction: Transaction, pod: Pod, start: Start) -> None:
    now, told = transaction.snapshot.now, pod.hold
    unplanned = math.isinf(start.at) and start.cause is not Wait.GANG
    cause = Wait.ENVELOPE if unplanned else start.cause
    if told is not None and told.cause is cause and not _moved(told.until, start.at, now):
        return
    reason = start.reason
    if cause is not Wait.GANG:
        held = Why.HELD if unplanned else Why.HELD_UNTIL
        reason = held(until=start.at, now=now, cause=reason)
        if pod.due_at:
            reason = Why.AND_DUE(cause=reason, due=pod.final_due_at, now=now)
    transaction.propose(Hold(pod.key, start.at, cause, reason))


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
    identity: tuple[Hashable, ...] = (
        id(pod.constraints),
        pod.priority,
        pod.namespace,
        *pod.labels.items(),
    )
    identity += (snapshot.woken_in_vain.get(pod.key),)
    return size, planned, power, identity, pod.phases, pod.interruptible, pod.estimate_seconds


def _why_now(pod: Pod) -> Reason:
    if pod.run_now:
        return Why.RUN_NOW()
    if pod.admitted:
        return Why.AS_PLANNED()
    if pod.hold is not None and pod.hold.cause is not Wait.GANG:
        return Why.WAIT_IS_OVER() if math.isinf(pod.hold.until) else Why.AS_PLANNED()
    if pod.may_wait:
        return Why.NOTHING_TO_WAIT_FOR()
    return Why.NO_DUE_DATE() if pod.is_batch else Why.SERVICE()
