"""How much work a job has left, and how much time to spare. Every policy asks here."""

import math
from dataclasses import replace

from policies.model.estimator import Estimator
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

# A due date is planned against a run time that this share of such jobs stay within.
SAFE_QUANTILE = 0.99
# Each pause loses some progress, so a job runs this long before one that could be done without.
LEAST_RUN_SECONDS = 1200.0
# A job that has outlived its estimate is taken to need this share of its run so far again.
OVERRUN_SHARE = 0.25


def seconds_left(pod: Pod, snapshot: Snapshot, quantile: float) -> float | None:
    """The work that a job still has ahead of it, in seconds at full speed."""
    done = pod.work_done(snapshot.now)
    if done != pod.work_seconds:
        pod = replace(pod, work_seconds=done, work_counted_at=snapshot.now)
    whole = snapshot.estimator.run_seconds(pod, quantile)
    return None if whole is None else max(whole - done, 0.0)


def work_left(pod: Pod, snapshot: Snapshot, quantile: float) -> float | None:
    """`seconds_left`, but never nothing, since the job has not ended."""
    left = seconds_left(pod, snapshot, quantile)
    if left is None or left > 0:
        return left
    return max(OVERRUN_SHARE * pod.work_done(snapshot.now), snapshot.step_seconds)


def slack_seconds(pod: Pod, snapshot: Snapshot, quantile: float) -> float | None:
    """How long a job could stand still and yet be on time. None if its length is unknown."""
    if pod.due_at is None:
        return math.inf
    left = seconds_left(pod, snapshot, quantile)
    return None if left is None else pod.due_at - snapshot.now - left


def settled(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether a job has run long enough to be paused for a gain that could be done without."""
    return (pod.started_at or 0) <= snapshot.now - LEAST_RUN_SECONDS


def boot_seconds(snapshot: Snapshot) -> float:
    """The longest that waking one of the envelope's nodes takes, with the delay in noticing."""
    members = snapshot.members
    by_profile = snapshot.cluster.rows_by_profile().items()
    # Most profiles lie in one envelope, so their first node spares a look at thousands.
    boots = [it.boot_seconds for it, rows in by_profile if members[rows[0]] or members[rows].any()]
    return max(boots, default=0.0) + snapshot.step_seconds


def latest_start(pod: Pod, snapshot: Snapshot) -> float:
    """The last moment to ask for a node and still be on time. Now, if its length is unknown."""
    slack = slack_seconds(pod, snapshot, SAFE_QUANTILE)
    if slack is None:
        return snapshot.now
    return snapshot.now + slack - boot_seconds(snapshot) - snapshot.step_seconds


def promised_start(pod: Pod, snapshot: Snapshot) -> float:
    """`latest_start`, or sooner if the job could still take all of its owner's estimate."""
    declared = replace(snapshot, estimator=Estimator()) if pod.estimate_seconds else snapshot
    return min(latest_start(pod, snapshot), latest_start(pod, declared))
