"""Sharing cores between pods whose peaks fall at different times, by resizing their requests.

A request is raised when a pod's phase calls for it, but lowered only when another pod needs the
room, so that a node with cores to spare sees few resizes.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

from policies.estimate.slack import SAFE_QUANTILE, work_left
from policies.model.cluster import CPU
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy, Size
from policies.published.rostirolla.plan import SlotPlan
from policies.published.rostirolla.timetable.demand import measured_want, request_for
from policies.published.rostirolla.timetable.slots import slot_at
from policies.scheduling.filters.fit import ROUNDING

# Use that was not declared must be this far above the request to be worth a resize.
UNDECLARED_RISE = 1.25


def wanted_request(pod: Pod, snapshot: Snapshot) -> float:
    """The request that covers a pod's present phase, and what it is seen to use."""
    wanted = max(_expected(pod, snapshot), measured_want(pod, snapshot) or 0.0)
    return request_for(pod, wanted)


def paced_limit(pod: Pod, snapshot: Snapshot) -> float:
    """The limit that throttling gives back: lower for a job that is paced, while it has time."""
    plan = snapshot.plan
    if isinstance(plan, SlotPlan) and (paced := plan.paced.get(pod.key)):
        left = work_left(pod, snapshot, SAFE_QUANTILE) or math.inf
        if snapshot.now + left * pod.peak_cpu / paced <= (pod.due_at or 0.0):
            return paced
    return pod.declared_limit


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


def share_cores(policy: Policy, snapshot: Snapshot) -> Iterator[Size]:
    cluster = snapshot.cluster
    incoming = _incoming(snapshot)
    for node in snapshot.nodes(snapshot.usable() & (cluster.workloads > 0)):
        pods = cluster.pods_on(node.name)
        rising = [(pod, want) for pod in pods if (want := _rise(pod, snapshot))]
        needed = incoming[node.name] + sum(want - pod.cpu_request for pod, want in rising)
        if not needed:
            continue
        row = cluster.rows[node.name]
        yield from _make_room(pods, needed - float(cluster.free(CPU)[row]), snapshot)
        for pod, want in sorted(rising, key=lambda each: each[0].is_batch):
            room = float(cluster.free(CPU)[row]) - pod.is_batch * incoming[node.name]
            request = min(want, pod.cpu_request + math.floor(room * 1000 + 1e-6) / 1000)
            if request >= min(want, pod.cpu_request * UNDECLARED_RISE) - ROUNDING:
                yield Size(pod.key, Why.NEEDS_MORE(), request=request)


def _rise(pod: Pod, snapshot: Snapshot) -> float | None:
    """The higher request that a pod should have. A Guaranteed pod's is throttling's to raise."""
    request = pod.resized_request
    if request is None or pod.guaranteed:
        return None
    declared = bool(pod.phases) and _expected(pod, snapshot) > request + ROUNDING
    enough = request if declared else request * UNDECLARED_RISE
    if not (declared or snapshot.cluster.use(pod) > enough) or not pod.resizable:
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


def _make_room(pods: list[Pod], short: float, snapshot: Snapshot) -> Iterator[Size]:
    if short <= ROUNDING:
        return
    wanted = [(pod, wanted_request(pod, snapshot)) for pod in pods if pod.resizable]
    for pod, request in sorted(wanted, key=lambda each: each[1] - each[0].cpu_request):
        if short <= ROUNDING or pod.cpu_request - request <= ROUNDING:
            break
        yield Size(pod.key, Why.LENDS_CORES(), request=request)
        short -= pod.cpu_request - snapshot.cluster.pods[pod.key].cpu_request
