"""Keeping room for a large job, which a stream of small ones would otherwise shut out for ever."""

import math

import numpy as np

from policies.adaptive.plan import CapacityPlan, Reservation
from policies.adaptive.work import Work
from policies.estimate.slack import SAFE_QUANTILE, boot_seconds, promised_start, work_left
from policies.model.actions import Wait
from policies.model.arrays import Mask
from policies.model.cluster import CPU
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.scheduling.filters.fit import could_ever_fit, feasible

MOST_NODES_TRIED = 20


def unreserved(pod: Pod, snapshot: Snapshot) -> Mask | None:
    """Every node but one that is kept for a more pressing job, unless this one ends in time."""
    cluster = snapshot.cluster
    if not pod.is_batch or (kept := _reservation(snapshot)) is None:
        return None
    holder, left = cluster.pending[kept.pod], work_left(pod, snapshot, SAFE_QUANTILE)
    if _claim(pod) <= _claim(holder) or (left is not None and snapshot.now + left <= kept.at):
        return None
    # One tenant's jobs, which may overrun for ever, must not make another's late.
    foreign = pod.namespace != holder.namespace and pod.priority >= holder.priority
    if foreign and promised_start(pod, snapshot) <= snapshot.now + boot_seconds(snapshot):
        return None
    others: Mask = np.arange(len(cluster.nodes)) != cluster.rows[kept.node]
    return others


def reserve(jobs: list[Pod], work: Work, snapshot: Snapshot) -> Reservation | None:
    """For the most pressing job that fits nowhere, the node that will have room first."""
    now, cluster = snapshot.now, snapshot.cluster
    running = np.array([pod.node is not None for pod in jobs], dtype=bool)
    if not running.any():
        return None
    # Room takes about as long to come free as the running jobs have left.
    soon = now + 2 * float(np.median(work.mean_seconds[running]))
    pressed = [jobs[index] for index in np.flatnonzero(~running & (work.latest <= soon))]
    large = cluster.allocatable[CPU][snapshot.members].max() / 2
    pressed = [
        pod
        for pod in pressed
        if pod.cpu_request > large or (pod.hold and pod.hold.cause is Wait.UNSCHEDULABLE)
    ]
    if (before := _reservation(snapshot)) and any(pod.key == before.pod for pod in jobs):
        pressed.append(cluster.pending[before.pod])
    pod = min(pressed, key=_claim, default=None)
    if pod is None or feasible(pod, cluster, snapshot.reachable()).any():
        return None
    ends = dict(zip((each.key for each in jobs), (now + work.mean_seconds).tolist(), strict=True))
    rows = np.flatnonzero(could_ever_fit(pod, cluster, snapshot.usable()))
    rows = rows[np.argsort(-cluster.free(CPU)[rows], kind="stable")][:MOST_NODES_TRIED]
    options = [(_room_at(pod, row, ends, snapshot), row) for row in rows.tolist()]
    at, row = min(options, default=(math.inf, 0))
    return None if math.isinf(at) else Reservation(pod.key, cluster.nodes[row].name, at)


def _reservation(snapshot: Snapshot) -> Reservation | None:
    plan, cluster = snapshot.plan, snapshot.cluster
    kept = plan.reservation if isinstance(plan, CapacityPlan) else None
    if not (kept and kept.pod in cluster.pending and kept.node in cluster.rows):
        return None
    hold = cluster.pending[kept.pod].hold  # one that has room, and lacks power, may wait for hours
    return None if hold and hold.reason.why is Why.POWER_WOULD_NOT_LAST else kept


def _claim(pod: Pod) -> tuple[float, ...]:
    """A job with no due date is due at once."""
    return -pod.priority, pod.due_at or pod.created_at, pod.created_at


def _room_at(pod: Pod, row: int, ends: dict[str, float], snapshot: Snapshot) -> float:
    cluster = snapshot.cluster
    only = np.arange(len(cluster.nodes)) == row
    leaving = [each.key for each in cluster.pods_on(cluster.nodes[row].name) if each.key in ends]
    with cluster.what_if():
        for key in sorted(leaving, key=ends.__getitem__):
            cluster.remove_pod(key)
            if feasible(pod, cluster, only)[row]:
                return ends[key]
    return math.inf
