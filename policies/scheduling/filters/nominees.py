"""A node that is preempting for one pod is kept from others of no higher priority."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from policies.model.cluster import Cluster, requests
from policies.model.node import Node
from policies.model.pod import Pod
from policies.scheduling.filters import spread
from policies.scheduling.filters.nodes import ROUNDING, Verdict


def verdicts(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    by_row: dict[int, list[Pod]] = {}
    for other in cluster.nominated.values():
        row = cluster.rows.get(other.nominated_node or "")
        if row is not None and other.priority >= pod.priority and other.key != pod.key:
            by_row.setdefault(row, []).append(other)
    spreads = spread.required(pod, cluster) if by_row else []
    passes = np.ones(len(cluster.nodes), dtype=bool)
    for row, others in by_row.items():
        passes[row] = (
            _leaves_room(pod, others, cluster, row)
            and not any(_clash(pod, other, cluster.nodes[row]) for other in others)
            and all(_stays_balanced(pod, others, each, row) for each in spreads)
        )
    yield "kept for a pod that is preempting there", passes


def _leaves_room(pod: Pod, others: Sequence[Pod], cluster: Cluster, row: int) -> bool:
    promised: Counter[str] = Counter()
    for other in others:
        promised.update(dict(requests(other)))
    return all(
        cluster.free(resource)[row] - promised[resource] >= amount - ROUNDING
        for resource, amount in requests(pod)
        if amount > 0
    )


def _clash(pod: Pod, other: Pod, node: Node) -> bool:
    return same_port(pod, other) or _avoids(pod, other, node) or _avoids(other, pod, node)


def same_port(pod: Pod, other: Pod) -> bool:
    """A port without an address is taken on every address."""
    theirs = set(other.constraints.host_ports)
    numbers = {port._replace(address="") for port in theirs}
    return any(
        port in theirs or port in numbers or port._replace(address="") in theirs
        for port in pod.constraints.host_ports
    )


def _avoids(pod: Pod, other: Pod, node: Node) -> bool:
    return any(
        term.topology_key in node.labels and term.pods.matches(other.namespace, other.labels)
        for term in pod.constraints.anti_affinity
    )


def _stays_balanced(
    pod: Pod, others: Sequence[Pod], present: spread.DomainCounts, row: int
) -> bool:
    counts = present.counts.copy()
    for other in others:
        counts[present.domains.of_node[row]] += present.rule.pods.matches(
            other.namespace, other.labels
        )
    return bool(present._replace(counts=counts).excess(pod)[row] == 0)
