"""Right-sizing: a consenting pod's CPU request follows its predicted use. Memory never changes.

A Burstable pod keeps its limit, so a lowered request costs it nothing until its node is full.
Then cores are shared in proportion to requests, which is why raises come at once and cuts slowly.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from policies.model.cluster import CPU
from policies.model.estimator import DAY_SECONDS
from policies.model.pod import PRESSING, Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy, Size

GRAIN = 0.01  # cores
# A Guaranteed pod's limit falls with its request, so it keeps this much over the most it has used.
GUARANTEED_MARGIN = 1.5

# Every resize is an API write. One is made only for a change of this many cores and this ratio,
LEAST_CHANGE, RAISE_ABOVE, LOWER_BELOW = 0.1, 1.25, 0.7
# and a request that has been set is lowered only after being too large for this long.
LOWER_AFTER_SECONDS = 2 * 3600.0
SWEEP_STEPS = 10
MOST_PER_CYCLE = 50
# On a node that uses this share of its cores, raises do not wait for the next sweep.
BUSY = 0.85


@dataclass(frozen=True)
class ExpectedUse:
    """The Sizing: the coming hours' peak at a quantile, with a margin for services."""

    quantile: float = 0.9
    margin: float = 1.1

    def __call__(self, pod: Pod, snapshot: Snapshot) -> float:
        if pod.min_cpu is None or pod.keeps_request:
            return pod.cpu
        if pod.guaranteed:
            needed = _never_short(pod, snapshot)
        else:
            needed = snapshot.estimator.peak_cpu(pod, snapshot.now, self.quantile)
            needed = max(needed, snapshot.cluster.measured_use(pod.key) or 0.0)
            needed *= 1.0 if pod.is_batch else self.margin
        rounded = round(math.ceil(needed / GRAIN - 1e-6) * GRAIN, 2)
        return min(max(rounded, pod.min_cpu, GRAIN), pod.cpu)


# Enough for a policy in which a node's predicted peak, and not its requests, decides what fits.
MEDIAN_PEAK = ExpectedUse(quantile=0.5)


def _never_short(pod: Pod, snapshot: Snapshot) -> float:
    if pod.is_batch:
        return pod.peak_cpu
    used = snapshot.cluster.measured_use(pod.key) or 0.0
    if used >= PRESSING * pod.cpu_limit:
        return pod.cpu
    day = np.array([snapshot.now, snapshot.now + DAY_SECONDS])
    most = float(snapshot.estimator.cpu_ahead(pod, day, 1.0)[0])
    return GUARANTEED_MARGIN * max(most, used, snapshot.estimator.peak_cpu(pod, snapshot.now, 1.0))


@dataclass
class RightSize:
    """The wanted sizes that keep running pods at `Policy.request`."""

    _too_large_since: dict[str, float] = field(default_factory=dict)
    _sized: set[str] = field(default_factory=set)  # even if back at what they declared
    _sweep_at: float = -math.inf

    def __call__(self, policy: Policy, snapshot: Snapshot) -> Iterator[Size]:
        if snapshot.now >= self._sweep_at:
            wanted = _wanted(snapshot.running(), policy, snapshot)
            yield from self._cuts(wanted, snapshot)  # first, since they make the room for raises
            yield from islice(_raises(wanted, snapshot), MOST_PER_CYCLE)
            return
        cluster = snapshot.cluster
        busy = snapshot.members & (cluster.load > BUSY * cluster.allocatable[CPU])
        for node in snapshot.nodes(busy):
            short = [
                pod
                for pod in cluster.pods_on(node.name)
                if pod.resized_request and (cluster.measured_use(pod.key) or 0.0) > pod.cpu_request
            ]
            yield from islice(_raises(_wanted(short, policy, snapshot), snapshot), MOST_PER_CYCLE)

    def _cuts(self, wanted: list[tuple[Pod, float]], snapshot: Snapshot) -> Iterator[Size]:
        now = snapshot.now
        too_large = [(pod, size) for pod, size in wanted if _worth_lowering(pod, size)]
        since = {pod.key: self._too_large_since.get(pod.key, now) for pod, _ in too_large}
        self._too_large_since = since
        self._sized = {
            pod.key for pod, _ in wanted if pod.resized_request or pod.key in self._sized
        }
        ripe = [
            (pod, size)
            for pod, size in too_large
            if pod.key not in self._sized or now - since[pod.key] >= LOWER_AFTER_SECONDS
        ]
        ripe.sort(key=lambda each: each[1] - each[0].cpu_request)
        steps = 1 if len(ripe) > MOST_PER_CYCLE else SWEEP_STEPS
        self._sweep_at = now + steps * snapshot.step_seconds
        for pod, size in [] if snapshot.stale else ripe[:MOST_PER_CYCLE]:
            yield Size(pod.key, Why.EXPECTED_USE(), request=size)
            if snapshot.cluster.pods[pod.key].resized_request:
                self._sized.add(pod.key)


def _wanted(pods: list[Pod], policy: Policy, snapshot: Snapshot) -> list[tuple[Pod, float]]:
    wanted = []
    for pod in pods:
        if policy.request and pod.resizable:
            request = policy.request(pod, snapshot)
            if pod.refusal:  # or it would take up one of the cycle's resizes for nothing
                request, _ = pod.size_within_bounds(request, pod.cpu_limit)
            wanted.append((pod, request))
        elif pod.keeps_request and pod.min_cpu is not None and pod.cpu_request < pod.cpu:
            # An autoscaler came after the cut, and would read the small request as high use.
            wanted.append((pod, pod.cpu))
    return wanted


def _worth_lowering(pod: Pod, size: float) -> bool:
    return size <= min(pod.cpu_request * LOWER_BELOW, pod.cpu_request - LEAST_CHANGE)


def _worth_raising(pod: Pod, size: float) -> bool:
    if size >= pod.cpu:
        return size > pod.cpu_request
    return size >= max(pod.cpu_request * RAISE_ABOVE, pod.cpu_request + LEAST_CHANGE)


def _raises(wanted: list[tuple[Pod, float]], snapshot: Snapshot) -> Iterator[Size]:
    """Services before jobs, and the furthest short first, as far as each node has room.

    A request stays under its limit, which costs power and so is the resizer's to raise.
    """
    cluster = snapshot.cluster
    short = [(pod, size) for pod, size in wanted if _worth_raising(pod, size)]
    short.sort(key=lambda each: (each[0].is_batch, each[0].cpu_request / each[1]))
    for pod, size in short:
        room = float(cluster.free(CPU)[cluster.rows[pod.node or ""]])
        fitting = round(math.floor((pod.cpu_request + room) / GRAIN + 1e-6) * GRAIN, 2)
        if _worth_raising(pod, size := min(size, fitting, pod.cpu_limit)):
            cause = Why.READ_BY_AUTOSCALER() if pod.keeps_request else Why.EXPECTED_USE()
            yield Size(pod.key, cause, request=size)
