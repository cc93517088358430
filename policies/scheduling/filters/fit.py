"""Whether a pod fits a node, by the rules that kube-scheduler requires.

A node's power state is not judged here, so the same filters say which node is worth waking.
"""

from collections.abc import Iterator

import numpy as np

from policies.model.arrays import Mask
from policies.model.cluster import Cluster, requests
from policies.model.constraints import UNCONSTRAINED
from policies.model.pod import Pod
from policies.scheduling.filters import neighbours, nodes, nominees, sharing, spread
from policies.scheduling.filters.nodes import ROUNDING, Verdict

__all__ = ["ROUNDING", "could_ever_fit", "feasible", "why_not"]


def feasible(pod: Pod, cluster: Cluster, among: Mask) -> Mask:
    """Those of `among` on which a pending pod passes every filter."""
    fits = among.copy()
    for _, passes in _verdicts(pod, cluster):
        fits &= passes
    return fits


def could_ever_fit(pod: Pod, cluster: Cluster, among: Mask) -> Mask:
    """Those of `among` that would take the pod if they ran nothing but their daemons."""
    fits = among.copy()
    for _, passes in nodes.suitability(pod, cluster):
        fits &= passes
    for resource, amount in requests(pod):
        if resource not in cluster.allocatable:
            fits &= amount <= 0
        elif amount > 0:
            room = cluster.allocatable[resource] - cluster.daemon_requested[resource]
            fits &= room - cluster.awaited(resource) >= amount - ROUNDING
    return fits


def why_not(pod: Pod, cluster: Cluster, among: Mask) -> str:
    """Count the nodes by the first filter that turns the pod away: "3 with too little cpu"."""
    if pod.constraints.unsupported:
        return pod.constraints.unsupported
    left, counts = among.copy(), []
    for reason, passes in _verdicts(pod, cluster):
        if refused := int(np.count_nonzero(left & ~passes)):
            counts.append(f"{refused} {reason}")
        left &= passes
    return ", ".join(counts)


def _verdicts(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    yield from nodes.suitability(pod, cluster)
    yield from nodes.room(pod, cluster)
    if pod.constraints is not UNCONSTRAINED:
        yield from sharing.verdicts(pod, cluster)
        yield from neighbours.own_rules(pod, cluster)
        yield from spread.verdicts(pod, cluster)
        if pod.constraints.host_ports:
            yield "where a DaemonSet will use its host port", ~_ports_awaited(pod, cluster)
    if cluster.holdings.terms.by_thing:
        yield from neighbours.others_rules(pod, cluster)
    if cluster.nominated:
        yield from nominees.verdicts(pod, cluster)


def _ports_awaited(pod: Pod, cluster: Cluster) -> Mask:
    taken = np.zeros(len(cluster.nodes), dtype=bool)
    for key, runs in cluster.daemon_set_nodes().items():
        if nominees.same_port(pod, cluster.daemons.sets[key]):
            taken |= runs & cluster.by_template
    return taken
