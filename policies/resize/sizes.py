"""The one place that changes a running pod's CPU, or pauses it."""

import math
from collections.abc import Iterable

from policies.estimate.heat.ceiling import most_cpu
from policies.framework.transaction import Transaction
from policies.model.actions import Evict, Resize
from policies.model.cluster import CPU, Cluster
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.workloads import units
from policies.policy import Size

# A cut of less than this many cores is not worth a resize.
LEAST_CUT = 0.02
# A lift in part must raise the limit by this share, or it is not worth a resize either.
LEAST_RAISE = 0.2


def resize(transaction: Transaction, size: Size) -> bool:
    """Come as near to a size as the pod's bounds, its node's room and the ceiling allow."""
    snapshot = transaction.snapshot
    cluster = snapshot.cluster
    pod = cluster.pods[size.pod]
    limit = pod.cpu_limit if size.limit is None else size.limit
    if limit > pod.cpu_limit and (coolable := most_cpu(pod, snapshot)) < limit:
        limit = coolable if coolable >= pod.cpu_limit * (1 + LEAST_RAISE) else pod.cpu_limit
    request = pod.cpu_request if size.request is None else size.request
    if request > pod.cpu_request:
        room = max(float(cluster.free(CPU)[cluster.rows[pod.node or ""]]), 0.0)
        request = min(request, pod.cpu_request + millicores_below(room + 1e-9))
    request, limit = pod.size_within_bounds(request, limit)
    if (request, limit) == (pod.cpu_request, pod.cpu_limit):
        return False
    reason = _worded(pod, size, request, limit)
    whole = limit >= pod.declared_limit > pod.cpu_limit
    return transaction.propose(Resize(pod.key, request, math.inf if whole else limit, reason))


def pause(keys: Iterable[str], cluster: Cluster, cause: Reason) -> list[Evict]:
    """Pause jobs, each with the whole of its gang.

    A job is paused by evicting its pod. Its Job makes another, which waits like a new one.
    """
    firsts = (pod for pod, *_ in units(cluster.pods[key] for key in keys))
    return [
        Evict(each.key, (Why.PAUSED if each.interruptible else Why.FORCED_OUT)(cause=cause))
        for pod in firsts
        for each in cluster.gangs.running(pod)
    ]


def millicores_below(cores: float) -> float:
    return math.floor(cores * 1000) / 1000


def _worded(pod: Pod, size: Size, request: float, limit: float) -> Reason:
    if size.limit is None:
        change = "raised" if request > pod.cpu_request else "lowered"
        return Why.REQUEST_SET(change=change, request=request, cause=size.cause, declared=pod.cpu)
    if limit < pod.cpu_limit:
        return Why.THROTTLED(limit=limit, cause=size.cause)
    if limit >= pod.declared_limit:
        return Why.RESTORED()
    return Why.LIMIT_RAISED(limit=limit, cause=size.cause)
