"""How late a job can start, and following a plan."""

import math
from dataclasses import replace

from policies.model.plan import Start
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

# A due date is planned against a run time that this share of such jobs stay within.
SAFE_QUANTILE = 0.99
# Each pause loses some progress, so a job runs this long before one that could be done without.
LEAST_RUN_SECONDS = 1200.0


def seconds_left(pod: Pod, snapshot: Snapshot, quantile: float) -> float | None:
    """The work that a job still has ahead of it, in seconds at full speed."""
    done = pod.work_done(snapshot.now)
    if done != pod.work_seconds:
        pod = replace(pod, work_seconds=done, work_counted_at=snapshot.now)
    whole = snapshot.estimator.run_seconds(pod, quantile)
    return None if whole is None else max(whole - done, 0.0)


def settled(pod: Pod, snapshot: Snapshot) -> bool:
    return (pod.started_at or 0) <= snapshot.now - LEAST_RUN_SECONDS


def boot_seconds(snapshot: Snapshot) -> float:
    """The longest that waking one of the envelope's nodes takes, with the delay in noticing."""
    members = snapshot.members
    by_profile = snapshot.cluster.rows_by_profile().items()
    boots = [profile.boot_seconds for profile, rows in by_profile if members[rows].any()]
    return max(boots, default=0.0) + snapshot.step_seconds


def latest_start(pod: Pod, snapshot: Snapshot) -> float:
    """The last moment to ask for a node and still be on time. Now, if its length is unknown."""
    if pod.due_at is None:
        return math.inf
    left = seconds_left(pod, snapshot, SAFE_QUANTILE)
    if left is None:
        return snapshot.now
    return pod.due_at - left - boot_seconds(snapshot) - snapshot.step_seconds


def as_planned(pod: Pod, snapshot: Snapshot) -> Start | None:
    """Follow the plan. A pod that it lacks waits for the next only while one is on its way."""
    start = snapshot.plan.starts.get(pod.key) if snapshot.plan else None
    if not pod.may_wait:
        return start and replace(start, at=snapshot.now)
    if start is None and snapshot.planning and snapshot.now < latest_start(pod, snapshot):
        return UNDECIDED
    return start


# Neither starts a pod nor tells anyone that it is held.
UNDECIDED = Start(at=math.inf, reason="until it is planned")
