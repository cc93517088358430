"""The filters that look at a node alone: what kind it is, and how much room it has."""

from collections.abc import Iterable, Iterator

import numpy as np

from policies.model.arrays import Mask
from policies.model.cluster import PODS, Cluster, requests
from policies.model.constraints import NodeTerms
from policies.model.pod import Pod

# Far below a millicore or a byte, and above the rounding that sums of requests gather.
ROUNDING = 1e-7

# What follows a count of the nodes that a filter refuses, and the nodes that pass it.
Verdict = tuple[str, Mask]


def suitability(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    rules = pod.constraints
    if rules.unsupported:
        yield rules.unsupported, np.zeros(len(cluster.nodes), dtype=bool)
    if untolerated := cluster.node_index.untolerated(rules.tolerations):
        yield "with a taint that it does not tolerate", ~untolerated.barred
    if rules.node_affinity:
        yield "outside its node selector or affinity", matching_all(rules.node_affinity, cluster)
    if rules.volume_affinity:
        yield "where its volumes cannot be", matching_all(rules.volume_affinity, cluster)


def room(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    """A resource that the pod does not ask for is not checked, even if it is overcommitted."""
    for resource, amount in requests(pod):
        if amount > 0:
            reason = "at their pod limit" if resource == PODS else f"with too little {resource}"
            yield reason, cluster.free(resource) >= amount - ROUNDING


def matching_all(requirements: Iterable[NodeTerms], cluster: Cluster) -> Mask:
    matching = np.ones(len(cluster.nodes), dtype=bool)
    for terms in requirements:
        matching &= cluster.node_index.matching(terms)
    return matching
