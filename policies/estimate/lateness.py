"""Flags a job as soon as its due date is known to be out of reach."""

import math
from dataclasses import dataclass, field

from policies.estimate.slack import seconds_left
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot

# Out of reach means likelier than not; a cautious quantile would cry wolf.
LIKELY = 0.5
# An unchanged pod's run time is asked for again after this share of its slack, within bounds.
RECHECK_SLACK, LEAST_RECHECK_SECONDS, MOST_RECHECK_SECONDS = 0.125, 300.0, 1800.0
# A throttle is lifted in time if there is power for it. One that still stands when the slack
# is under this share of the work left is there because there is not.
LAST_SLACK = 0.05


@dataclass(frozen=True, slots=True)
class _Estimate:
    pod: Pod
    good_until: float
    whole_seconds: float | None


@dataclass
class LateJobs:
    """Gives the reason for each job that will be late, by its key."""

    _estimates: dict[str, _Estimate] = field(default_factory=dict)

    def __call__(self, snapshot: Snapshot) -> dict[str, Reason]:
        late = {}
        known, self._estimates = self._estimates, {}
        for pod in (*snapshot.waiting(), *snapshot.running()):
            if (due_at := pod.final_due_at) is None or not pod.is_batch or pod.terminating:
                continue
            estimate = self._estimates[pod.key] = _current(known.get(pod.key), pod, snapshot)
            whole = estimate.whole_seconds or 0.0
            left = max(whole - pod.work_done(snapshot.now), 0.0)
            later_waves = math.floor(pod.runs_after) * whole
            if why := _why_late(pod, due_at, left + later_waves, snapshot):
                late[pod.key] = Why.DUE_BUT(due=due_at, now=snapshot.now, cause=why)
        return late


def _current(estimate: _Estimate | None, pod: Pod, snapshot: Snapshot) -> _Estimate:
    now = snapshot.now
    if estimate and estimate.pod is pod and now < estimate.good_until:
        return estimate
    left = seconds_left(pod, snapshot, LIKELY)
    slack = (pod.due_at or now) - now - (left or 0.0)
    rest = min(max(RECHECK_SLACK * slack, LEAST_RECHECK_SECONDS), MOST_RECHECK_SECONDS)
    return _Estimate(pod, now + rest, None if left is None else left + pod.work_done(now))


def _why_late(pod: Pod, due_at: float, left: float, snapshot: Snapshot) -> Reason | None:
    now = snapshot.now
    if now > due_at:
        return Why.STILL_RUNNING() if pod.node else Why.NOT_STARTED()
    earliest = now if pod.node or pod.run_now else max(now, pod.not_before)
    if earliest + left > due_at:
        if pod.runs_after >= 1:
            return Why.WAVES_TOO_LONG(seconds=left, waves=math.floor(pod.runs_after) + 1)
        return Why.TOO_LONG(seconds=left)
    if pod.speed < 1 and due_at - now < left * min(1 + LAST_SLACK, 1 / max(pod.speed, 1e-9)):
        if pod.node_speed < 1:
            return Why.CAPPED_TOO_LOW(node=pod.node, speed=pod.node_speed)
        return Why.TOO_SLOW(limit=pod.cpu_limit)
    start = snapshot.planned(pod)
    if start is None or pod.run_now:
        return None
    if pod.node is None and math.isinf(start.at):
        reaches = snapshot.plan and snapshot.plan.demand and snapshot.plan.demand.end >= due_at
        return Why.NO_ROOM_IN_TIME() if reaches else None
    if pod.node is None and start.at + left > due_at:
        return Why.ROOM_TOO_LATE(at=start.at, now=now)
    if start.cpu_limit and start.ends_at is not None and start.ends_at > due_at:
        return Why.POWER_TOO_LATE(at=start.ends_at, now=now)
    return None
