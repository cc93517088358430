"""Namespaces take turns, so that no annotation moves a job ahead of another tenant's.

A policy's order reads due dates, classes and estimates, all of which a tenant writes itself.
So that order holds within a namespace, and between namespaces the one whose jobs hold the
least goes next. This is dominant resource fairness, on requests.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from policies.model.cluster import Cluster, requests
from policies.model.pod import Pod


class Shares:
    """What each namespace's bound jobs hold, and those that were `taken` on top."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._totals = {name: float(each.sum()) for name, each in cluster.allocatable.items()}
        self._taken: dict[tuple[str, str], float] = {}

    def of(self, namespace: str) -> float:
        """Its largest share of any of the cluster's resources."""
        shares = [0.0]
        for resource, total in self._totals.items():
            held = self._cluster.job_requests(namespace, resource)
            held += self._taken.get((namespace, resource), 0.0)
            shares.append(held / total if total else 0.0)
        return max(shares)

    def take(self, pod: Pod) -> None:
        for resource, amount in requests(pod):
            key = pod.namespace, resource
            self._taken[key] = self._taken.get(key, 0.0) + amount


def as_they_are_bound(pods: list[Pod], cluster: Cluster) -> Iterator[Pod]:
    """Sorted pods in turns, for a caller that binds each before it asks for the next.

    A pod that is not bound costs its namespace no turn.
    """
    return _in_turns(pods, Shares(cluster), lambda pod: None)


def as_if_all_fit(pods: list[Pod], cluster: Cluster) -> list[Pod]:
    """Sorted pods in turns, for a planner."""
    shares = Shares(cluster)
    return list(_in_turns(pods, shares, shares.take))


def _in_turns(pods: list[Pod], shares: Shares, served: Callable[[Pod], None]) -> Iterator[Pod]:
    for _, group in groupby(pods, key=lambda pod: pod.priority):
        peers = list(group)
        if len({pod.namespace for pod in peers}) == 1:
            yield from peers
            continue
        yield from (pod for pod in peers if not pod.takes_turns)
        yield from _least_first((pod for pod in peers if pod.takes_turns), shares, served)


def _least_first(
    jobs: Iterable[Pod], shares: Shares, served: Callable[[Pod], None]
) -> Iterator[Pod]:
    queues: dict[str, deque[Pod]] = {}
    for pod in jobs:
        queues.setdefault(pod.namespace, deque()).append(pod)

    def claim(namespace: str) -> tuple[float, float, str]:
        return shares.of(namespace), queues[namespace][0].created_at, namespace

    heap = sorted(map(claim, queues))
    while heap:
        *_, namespace = heapq.heappop(heap)
        pod = queues[namespace].popleft()
        yield pod
        served(pod)
        if queues[namespace]:
            heapq.heappush(heap, claim(namespace))
