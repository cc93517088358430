"""Sharing cores between pods whose peaks fall at different times, by resizing their requests.

A request is raised when a pod's phase calls for it, but lowered only when another pod needs the
room, so that a node with cores to spare sees few resizes.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from policies.estimate.slack import SAFE_QUANTILE
from policies.framework.transaction import Transaction
from policies.model.actions import Resize
from policies.model.cluster import CPU
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.model.wording import cores
from policies.policy import Policy
from policies.published.rostirolla.plan import SlotPlan
from policies.published.rostirolla.timetable.demand import measured_want, request_for
from policies.published.rostirolla.timetable.slots import slot_at
from policies.resize.costs import least_cpu, work_left
from policies.scheduling.filters.fit import ROUNDING

# Use that was not declared must be this far above the request to be worth a resize.
UNDECLARED_RISE = 1.25


def wanted_request(pod: Pod, snapshot: Snapshot) -> float:
    """The request that covers a pod's present phase, and what it is seen to use."""
    wanted = max(_expected(pod, snapshot), measured_want(pod, snapshot) or 0.0)
    return request_for(pod, wanted)


def full_limit(pod: Pod, snapshot: Snapshot, policy: Policy) -> float:
    """The limit that throttling gives back: lower for a job that is paced, while it has time."""
    plan = snapshot.plan
    if isinstance(plan, SlotPlan) and (paced := plan.paced.get(pod.key)):
        left = work_left(pod, snapshot, SAFE_QUANTILE) or math.inf
        if snapshot.now + left * pod.peak_cpu / paced <= (pod.due_at or 0.0):
            return paced
    return wanted_request(pod, snapshot) if pod.guaranteed else pod.declared_limit


def _expected(pod: Pod, snapshot: Snapshot) -> float:
    if pod.is_batch:
        done = pod.work_done(snapshot.now)
        for phase in pod.phases:
            done -= phase.seconds
            if done < 0:
                return phase.cpu
        return pod.phases[-1].cpu if pod.phases else pod.cpu
    plan = snapshot.plan
    booking = plan.bookings.get(pod.key) if isinstance(plan, SlotPlan) else None
    if booking is None:
        return pod.peak_cpu
    demand = booking.slowed_from or booking.demand
    return float(demand.held[slot_at(demand.offsets, snapshot.now - booking.start)])


def share_cores(transaction: Transaction, policy: Policy) -> None:
    snapshot = transaction.snapshot
    cluster = snapshot.cluster
    incoming = _incoming(snapshot)
    for node in snapshot.nodes(snapshot.usable() & (cluster.workloads > 0)):
        pods = cluster.pods_on(node.name)
        rising = [(pod, want) for pod in pods if (want := _rise(pod, snapshot))]
        needed = incoming[node.name] + sum(want - pod.cpu_request for pod, want in rising)
        if not needed:
            continue
        row = cluster.rows[node.name]
        _make_room(transaction, pods, needed - float(cluster.free(CPU)[row]))
        for pod, want in sorted(rising, key=lambda each: each[0].is_batch):
            room = float(cluster.free(CPU)[row]) - pod.is_batch * incoming[node.name]
            request = min(want, pod.cpu_request + math.floor(room * 1000 + 1e-6) / 1000)
            if request >= min(want, pod.cpu_request * UNDECLARED_RISE) - ROUNDING:
                _resize(transaction, pod, request, "as it now needs more")


def _resizable(pod: Pod) -> bool:
    return least_cpu(pod) is not None and not pod.keeps_request and not pod.terminating


def _rise(pod: Pod, snapshot: Snapshot) -> float | None:
    """The higher request that a pod should have. A Guaranteed pod's is throttling's to raise."""
    request = pod.resized_request
    if request is None or pod.guaranteed:
        return None
    declared = bool(pod.phases) and _expected(pod, snapshot) > request + ROUNDING
    enough = request if declared else request * UNDECLARED_RISE
    if not (declared or snapshot.cluster.use(pod) > enough) or not _resizable(pod):
        return None
    want = min(wanted_request(pod, snapshot), pod.cpu_limit)
    return want if want > enough + ROUNDING else None


def _incoming(snapshot: Snapshot) -> dict[str, float]:
    """The cores of the pods that are booked on each node and due to start."""
    incoming: dict[str, float] = defaultdict(float)
    starts = snapshot.plan.starts if snapshot.plan else {}
    for pod in snapshot.waiting():
        start = starts.get(pod.key)
        if start and start.node and start.at <= snapshot.now + snapshot.step_seconds:
            incoming[start.node] += start.cpu_request or pod.cpu_request
    return incoming


@dataclass(frozen=True, slots=True)
class _Surplus:
    pod: Pod
    request: float

    @property
    def cores(self) -> float:
        return self.pod.cpu_request - self.request


def _make_room(transaction: Transaction, pods: list[Pod], short: float) -> None:
    if short <= ROUNDING:
        return
    surpluses = [
        _Surplus(pod, wanted_request(pod, transaction.snapshot)) for pod in filter(_resizable, pods)
    ]
    for each in sorted(surpluses, key=lambda each: -each.cores):
        if short <= ROUNDING or each.cores <= ROUNDING:
            break
        if _resize(transaction, each.pod, each.request, "to lend the cores that it is not using"):
            short -= each.cores


def _resize(transaction: Transaction, pod: Pod, request: float, why: str) -> bool:
    limit = request if pod.guaranteed else pod.cpu_limit
    return transaction.propose(
        Resize(pod.key, request, limit, f"request set to {cores(request)} {why}")
    )
