"""The order in which waiting pods are considered, and the start rule that follows a plan."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from policies.estimate.slack import latest_start
from policies.model.plan import UNDECIDED, Start
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.scheduling.fair_sharing import as_they_are_bound


def in_order(pods: Iterable[Pod], policy: Policy, snapshot: Snapshot) -> Iterator[Pod]:
    """By priority, then by the namespaces' turns, then by the policy. Bind each as it comes."""
    ordered = sorted(pods, key=lambda pod: (-pod.priority, policy.order(pod, snapshot)))
    return as_they_are_bound(ordered, snapshot.cluster)


def by_arrival(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    """Services first, then jobs as they came."""
    return (pod.is_batch, pod.created_at)


def by_due_date(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    """Whatever cannot wait first, then the job that is due soonest."""
    return (pod.is_batch, pod.may_wait, pod.due_at or math.inf, pod.created_at)


def as_planned(pod: Pod, snapshot: Snapshot) -> Start | None:
    """Follow the plan. A pod that it lacks waits for the next only while one is on its way."""
    start = snapshot.planned(pod)
    if not pod.may_wait:
        return start and replace(start, at=snapshot.now)
    if start is None and snapshot.planning and snapshot.now < latest_start(pod, snapshot):
        return UNDECIDED
    return start
