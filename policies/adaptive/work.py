"""Batch jobs as arrays: how many cores each takes, for how long, and how far it can give way."""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from policies.adaptive.parameters import PARAMETERS
from policies.adaptive.slots import Slots
from policies.estimate.slack import LEAST_RUN_SECONDS, SAFE_QUANTILE, promised_start, work_left
from policies.framework.disruption import why_pinned
from policies.model.arrays import Floats, Ints, Mask
from policies.model.estimator import Arrivals, Estimator
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

# A run time is a spread of equally likely values, one at each of these quantiles.
QUANTILES = (1 / 8, 3 / 8, 5 / 8, 7 / 8)


@dataclass(frozen=True)
class Work:
    cores: Floats  # mean use
    least_cores: Floats  # when it is slowed as far as it allows
    device_watts: Floats  # what its GPUs and the like add, for each core
    seconds: Floats  # still to run: a row of QUANTILES for each job
    longest: Floats  # the same, if it takes as long as its due date must allow for
    unbroken: Floats  # the seconds that it must still run before a pause; infinite if it cannot
    release: Floats
    latest: Floats  # to start, or to go on after a pause

    def __len__(self) -> int:
        return len(self.cores)

    def __getitem__(self, index: Mask | Ints) -> Self:
        return type(self)(*(column[index] for column in self._columns()))

    def __add__(self, other: Self) -> Self:
        pairs = zip(self._columns(), other._columns(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    @property
    def mean_seconds(self) -> Floats:
        mean: Floats = self.seconds.mean(axis=1)
        return mean

    @property
    def pausable(self) -> Mask:
        return np.isfinite(self.unbroken)

    def running(self, slots: Slots, delay: Floats | float = 0.0) -> Floats:
        """For each job and slot, the share of the slot that it would be running."""
        shares: Floats = slots.covered(self.seconds, np.asarray(delay)[..., None]).mean(axis=1)
        return shares

    def pinning(self, slots: Slots) -> Floats:
        """The same, but only for as long as it could not be paused."""
        shares: Floats = np.minimum(self.running(slots), slots.covered(self.unbroken))
        return shares

    def grouped(self, slots: Slots) -> tuple[Self, Ints]:
        """Jobs of like length and slack as one job each, and the group of every job."""
        length = np.log2(np.maximum(self.mean_seconds / slots.seconds[0], 1.0)) // 1.5
        key = (length * 100 + slots.at(self.release)) * 100 + (slots.at(self.latest) + 1) // 2
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        cores = np.bincount(group, self.cores, len(first)).astype(float)

        def mean(values: Floats) -> Floats:
            means: Floats = np.bincount(group, self.cores * values, len(first)) / cores
            return means

        merged = replace(
            self[first],
            cores=cores,
            device_watts=mean(self.device_watts),
            seconds=np.column_stack([mean(each) for each in self.seconds.T]),
            latest=np.maximum(mean(self.latest - slots.edges[0]), 0) + slots.edges[0],
        )
        return merged, group

    def _columns(self) -> list[Floats]:
        return [getattr(self, each.name) for each in fields(self)]


def describe(pods: list[Pod], snapshot: Snapshot, strain: float) -> Work:
    """`strain`, from 0 to 1, is how likely jobs that are yet to come will use up the grid limit."""
    steps = {
        device.resource: device.busy_watts - device.idle_watts
        for profile in snapshot.cluster.rows_by_profile()
        for device in profile.devices
    }
    rows = [_describe(pod, snapshot, strain, steps) for pod in pods]
    table = np.array(rows, dtype=float).reshape(len(pods), len(QUANTILES) + 7)
    cores, least_cores, device_watts, *seconds, longest, unbroken, release, latest = table.T
    spread = np.maximum(np.column_stack(seconds), snapshot.step_seconds)
    return Work(cores, least_cores, device_watts, spread, longest, unbroken, release, latest)


def expected(arrivals: Arrivals, slots: Slots) -> Work:
    """One job for each slot, which stands for all that will be submitted during the last."""
    cores = arrivals.core_seconds[:-1] / arrivals.run_seconds
    release, each = slots.edges[1:-1], np.ones(len(cores))
    return Work(
        cores=cores,
        least_cores=cores,
        device_watts=0 * each,
        seconds=np.outer(each, 2 * np.array(QUANTILES) * arrivals.run_seconds),
        longest=each * arrivals.run_seconds,
        unbroken=each * math.inf,
        release=release,
        latest=release + arrivals.slack_seconds * (1 - PARAMETERS.kept_slack),
    )[cores > 0]


def later_waves(pods: list[Pod], work: Work, now: float) -> Work:
    """The runs that Jobs will make once these pods have ended, as one more job for each pod."""
    runs = np.array([pod.runs_after for pod in pods])
    done = np.array([pod.work_done(now) for pod in pods])
    waves = replace(
        work,
        seconds=runs[:, None] * (work.seconds + done[:, None]),
        unbroken=np.full(len(pods), math.inf),
        release=work.release + work.mean_seconds,
        latest=work.latest + work.longest,
    )
    return waves[runs > 0]


def slows(pod: Pod) -> bool:
    """A Guaranteed pod's request would fall with its limit, and might find no room to rise again.
    A gang runs at the pace of its slowest member."""
    return pod.resizable and not (pod.guaranteed or pod.gang)


def may_give_way(pod: Pod, now: float) -> bool:
    """Whether a job may be slowed or paused to save energy, as far as it consents.

    Not if it may have overrun its estimate, as nothing is known of its end then. `work_done` counts
    a throttled job as wanting its peak, so in lighter phases it got further than that says.
    """
    done = pod.work_done(now)
    if pod.phases and pod.started_at is not None and (lost := now - pod.started_at - done) > 0:
        done += lost * (1 - Estimator().mean_cpu(pod, 0.5) / max(pod.peak_cpu, 1e-9))
    return pod.may_wait and done < (pod.estimate_seconds or math.inf)


def unbroken_seconds(pod: Pod, now: float) -> float:
    """How much longer a job must run before it may be paused."""
    if not (pod.interruptible and may_give_way(pod, now)) or why_pinned(pod):
        return math.inf
    whole = pod.estimate_seconds or pod.work_done(now)
    ran = 0.0 if pod.started_at is None else now - pod.started_at
    return max(max(PARAMETERS.least_run * whole, LEAST_RUN_SECONDS) - ran, 0.0)


def least_cores(pod: Pod) -> float:
    """The most that a job may still use when it has been slowed as far as it allows."""
    return min(pod.peak_cpu, pod.least_cpu or math.inf)


def last_moment(pod: Pod, snapshot: Snapshot) -> float:
    """To start, or to go on at full speed, when the slack that the plan keeps is spent too."""
    return _latest(pod, snapshot, PARAMETERS.last_slack)


def _describe(
    pod: Pod, snapshot: Snapshot, strain: float, device_steps: dict[str, float]
) -> list[float]:
    """One job's row of `Work`."""
    now = snapshot.now
    if pod.started_at is not None:  # once here, and not for each quantile
        pod = replace(pod, work_seconds=pod.work_done(now), work_counted_at=now)
    cores = max(snapshot.estimator.mean_cpu(pod, 0.5), 1e-3)
    least = min(least_cores(pod), cores) if slows(pod) and may_give_way(pod, now) else cores
    devices = sum(count * device_steps.get(name, 0.0) for name, count in pod.extended.items())
    lefts = [work_left(pod, snapshot, each) for each in (*QUANTILES, SAFE_QUANTILE)]
    *seconds, longest = (PARAMETERS.unknown_job_seconds if s is None else s for s in lefts)
    longest = max(longest, (pod.estimate_seconds or 0.0) - pod.work_seconds)
    unbroken = unbroken_seconds(pod, now)
    release = now if pod.run_now else max(pod.not_before, now)
    # Power that is short now cannot be made up for, least of all by a job that cannot give way.
    rigidity = PARAMETERS.strained_slack if math.isfinite(unbroken) or least < cores else 1.0
    charged = snapshot.envelope.demand_charge_per_kw
    kept = max(PARAMETERS.peak_reserve if charged else PARAMETERS.kept_slack, strain * rigidity)
    latest = max(_latest(pod, snapshot, kept), release)
    return [cores, least, devices / cores, *seconds, longest, unbroken, release, latest]


def _latest(pod: Pod, snapshot: Snapshot, kept: float) -> float:
    if not may_give_way(pod, snapshot.now):
        return snapshot.now
    promised = promised_start(pod, snapshot)
    whole_slack = promised - pod.work_seconds - max(pod.created_at, pod.not_before)
    return promised - kept * max(whole_slack, 0.0)
