"""What a pod needs over time: the cores that it holds as requests, and those that it uses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from policies.estimate.slack import work_left
from policies.model.arrays import Floats
from policies.model.cluster import MEMORY, PODS
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.published.rostirolla.timetable.slots import (
    INSTANT,
    MAX_SPAN_SECONDS,
    edges_of,
    slots_between,
)

# A job is booked for a run time that this share of such jobs stay within.
BOOKED_QUANTILE = 0.8
# Requests cover nearly every moment. Watts are summed over many pods, whose errors cancel.
REQUEST_QUANTILE, USE_QUANTILE = 0.95, 0.5
# The length booked for a job of which nothing is known.
UNKNOWN_SECONDS = 3600.0
# A job with more phases is booked for the peaks of this many groups of them.
MAX_PHASES = 24
# Measured use that departs from a service's profile is expected back on it after about this long.
DEPARTURE_SECONDS = 3600.0


@dataclass(frozen=True, eq=False)
class Demand:
    """Phase `i` lasts from `offsets[i]` to `offsets[i + 1]` seconds after the start."""

    offsets: Floats
    held: Floats
    used: Floats
    others: Mapping[str, float]  # every other resource, which is held throughout

    @cached_property
    def seconds(self) -> float:
        return float(self.offsets[-1])

    def capped(self, cores: float) -> Self:
        """As it would be under a limit, if that did not make it longer."""
        return replace(self, held=np.minimum(self.held, cores), used=np.minimum(self.used, cores))

    def in_slots(self, start: float, edges: Floats) -> tuple[slice, Floats, Floats]:
        """The slots that it touches, and the peak of `held` and of `used` in each."""
        if len(self.offsets) == len(edges) and np.array_equal(self.offsets, edges - start):
            return slice(0, len(self.held)), self.held, self.used
        slots = slots_between(edges, start, start + self.seconds)
        if len(self.held) == 1:
            count = slots.stop - slots.start
            return slots, self.held.repeat(count), self.used.repeat(count)
        changes, bounds = self.offsets[1:-1], edges_of(edges, slots) - start
        opening = changes.searchsorted(bounds[:-1] + INSTANT, "right")
        closing = np.maximum(changes.searchsorted(bounds[1:] - INSTANT, "left"), opening)
        held, used = (
            np.maximum(np.maximum.reduceat(cores[: closing[-1] + 1], opening), cores[closing])
            for cores in (self.held, self.used)
        )
        return slots, held, used


def demand_of(
    pod: Pod, snapshot: Snapshot, edges: Floats, quantile: float = BOOKED_QUANTILE
) -> Demand:
    """What is left of a pod, unthrottled: a job's `quantile` run, a service's over `edges`."""
    if pod.terminating:
        use = np.array([snapshot.cluster.use(pod)])
        brief = np.array([0.0, snapshot.step_seconds])
        return Demand(brief, np.array([pod.cpu_request]), use, _others(pod))
    return _job(pod, snapshot, quantile) if pod.is_batch else _service(pod, snapshot, edges)


def request_for(pod: Pod, cores: float) -> float:
    """The request that covers `cores`, as far as the pod has consented."""
    floor = pod.least_cpu
    if floor is None or pod.keeps_request:
        return pod.cpu_request
    return min(max(math.ceil(cores * 1000 - 1e-6) / 1000, floor), pod.cpu)


def measured_want(pod: Pod, snapshot: Snapshot) -> float | None:
    """What a pod is seen to want. Under a throttle, its use says only that it wants that much."""
    return None if pod.throttled else snapshot.cluster.measured_use(pod.key)


def _job(pod: Pod, snapshot: Snapshot, quantile: float) -> Demand:
    left = work_left(pod, snapshot, quantile) or UNKNOWN_SECONDS
    ends, cores = _phases_left(pod, snapshot, min(left, 2 * MAX_SPAN_SECONDS))
    wanted = list(cores) if pod.phases else [pod.cpu]
    if (measured := measured_want(pod, snapshot)) is not None:
        cores[0], wanted[0] = measured, max(wanted[0], measured)
    step, stride = snapshot.step_seconds, math.ceil(len(ends) / MAX_PHASES)
    offsets, held, used = [0.0], [], []
    for first in range(0, len(ends), stride):
        group = slice(first, first + stride)
        # Nothing can start or be resized between steps.
        end = max(math.ceil(ends[group][-1] / step - 1e-9), 1) * step
        if end > offsets[-1]:
            offsets.append(end)
            held.append(0.0)
            used.append(0.0)
        held[-1] = max(held[-1], request_for(pod, max(wanted[group])))
        used[-1] = max(used[-1], *cores[group])
    return Demand(np.array(offsets), np.array(held, float), np.array(used, float), _others(pod))


def _phases_left(pod: Pod, snapshot: Snapshot, left: float) -> tuple[list[float], list[float]]:
    """When each ends, and its cores. The last goes on for as long as the job does."""
    if not pod.phases:
        return [left], [snapshot.estimator.mean_cpu(pod, USE_QUANTILE)]
    ends, cores = [], []
    end = -pod.work_done(snapshot.now)
    for phase in pod.phases:
        end += phase.seconds
        if end > 0 and phase.seconds > 0:
            ends.append(end)
            cores.append(phase.cpu)
        if end >= left:
            break
    limited = [min(each, pod.declared_limit) for each in cores or [pod.phases[-1].cpu]]
    return [*ends[:-1], left], limited


def _service(pod: Pod, snapshot: Snapshot, edges: Floats) -> Demand:
    estimator, offsets = snapshot.estimator, edges - edges[0]
    used = np.minimum(estimator.cpu_ahead(pod, edges, USE_QUANTILE), pod.declared_limit)
    if (measured := measured_want(pod, snapshot)) is not None:
        flat = used.min() == used.max()
        weight = 1.0 if flat else np.exp(offsets[:-1] / -DEPARTURE_SECONDS)
        used = np.maximum(used + (measured - used[0]) * weight, 0.0)
    least, most = request_for(pod, 0.0), request_for(pod, pod.cpu)
    if least == most:
        return Demand(offsets, np.full(len(used), most), used, _others(pod))
    peaks = np.maximum(estimator.cpu_ahead(pod, edges, REQUEST_QUANTILE), used)
    held = np.minimum(np.maximum(np.ceil(peaks * 1000 - 1e-6) / 1000, least), most)
    return Demand(offsets, held, used, _others(pod))


def _others(pod: Pod) -> dict[str, float]:
    return {MEMORY: pod.memory_bytes, PODS: 1.0, **pod.extended}
