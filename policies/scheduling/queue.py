"""The orders in which waiting pods are considered."""

import math

from policies.model.pod import Pod
from policies.model.snapshot import Snapshot


def by_arrival(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    """Services first, then jobs as they came."""
    return (pod.is_batch, pod.created_at)


def by_due_date(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    """Whatever cannot wait first, then the job that is due soonest."""
    return (pod.is_batch, pod.may_wait, pod.due_at or math.inf, pod.created_at)
