"""The order in which waiting pods are considered, and the start rule that follows a plan."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from policies.estimate.slack import latest_start
from policies.model.plan import UNDECIDED, Start
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.model.workloads import units
from policies.policy import Policy
from policies.scheduling.fair_sharing import as_they_are_bound


def in_order(pods: Iterable[Pod], policy: Policy, snapshot: Snapshot) -> Iterator[Pod]:
    """By priority, then by the namespaces' turns, then by the policy. Bind each as it comes."""
    ordered = sorted(pods, key=lambda pod: (-pod.priority, policy.order(pod, snapshot)))
    return as_they_are_bound(ordered, snapshot.cluster)


def units_in_order(pods: Iterable[Pod], policy: Policy, snapshot: Snapshot) -> Iterator[Pod]:
    """`in_order`, with one member standing for each gang.

    A gang that runs in part comes before all else, since what it holds is idle until it is whole.
    """
    gangs = snapshot.cluster.gangs
    if not gangs:
        return in_order(pods, policy, snapshot)
    in_part, rest = [], []
    for pod, *_ in units(pods):
        if pod.gang and (gang := gangs.of(pod)).running and gang.needed:
            in_part.append(pod)
        else:
            rest.append(pod)
    return chain(in_order(in_part, policy, snapshot), in_order(rest, policy, snapshot))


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
