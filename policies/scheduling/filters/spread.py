"""Topology spread constraints."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from policies.model.arrays import Floats, Mask
from policies.model.cluster import Cluster
from policies.model.constraints import Spread
from policies.model.indexes.nodes import Domains
from policies.model.node import NodeState
from policies.model.pod import Control, Pod
from policies.scheduling.filters import nodes
from policies.scheduling.filters.nodes import Verdict


class DomainCounts(NamedTuple):
    """Where the pods that one rule selects are."""

    rule: Spread
    domains: Domains
    counts: Floats  # by domain
    eligible: Mask  # by domain: those that the fullest is compared with

    def excess(self, pod: Pod) -> Floats:
        """For each node, how far past the allowed skew its domain would be with the pod."""
        enough = np.count_nonzero(self.eligible) >= self.rule.min_domains
        least = self.counts[self.eligible].min() if enough else 0.0
        own = self.rule.pods.labels.matches(pod.labels)
        by_domain: Floats = np.maximum(self.counts + own - least - self.rule.max_skew, 0.0)
        return by_domain[self.domains.of_node]


def verdicts(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    for each in required(pod, cluster):
        key = each.rule.topology_key
        yield f"without the label {key}", each.domains.labelled
        yield f"that would unbalance its spread over {key}", each.excess(pod) == 0


def required(pod: Pod, cluster: Cluster) -> list[DomainCounts]:
    rules = pod.constraints.spread
    return distributions(pod, cluster, rules, _within_reach(pod, cluster)) if rules else []


def distributions(
    pod: Pod, cluster: Cluster, rules: Sequence[Spread], within_reach: Mask
) -> list[DomainCounts]:
    """A domain is eligible only if one of its nodes is `within_reach`."""
    index, constraints = cluster.node_index, pod.constraints
    labelled = np.logical_and.reduce([index.domains(rule.topology_key).labelled for rule in rules])
    untolerated = index.untolerated(constraints.tolerations)
    found = []
    for rule in rules:
        counted = labelled.copy()
        if rule.honours_node_affinity:
            counted &= nodes.matching_all(constraints.node_affinity, cluster)
        if rule.honours_taints and untolerated:
            counted &= ~untolerated.barred
        domains = index.domains(rule.topology_key)
        eligible = np.zeros(len(domains.values), dtype=bool)
        eligible[domains.of_node[counted & within_reach]] = True
        # To kube-scheduler, an empty selector here counts no pod.
        staying = (
            cluster.census.matching(rule.pods).staying if rule.pods.labels.requirements else {}
        )
        counts = domains.totals(cluster.by_row(staying) * counted)
        found.append(DomainCounts(rule, domains, counts, eligible))
    return found


def _within_reach(pod: Pod, cluster: Cluster) -> Mask:
    """All nodes but those that are off and could not be woken for the pod.

    Another scheduler counts every node, so for its pods Wattshed must too.
    """
    on = cluster.in_state[NodeState.ON]
    if pod.control is not Control.BIND or on.all():
        return np.ones(len(cluster.nodes), dtype=bool)
    wakeable = cluster.available.copy()
    for _, passes in (*nodes.suitability(pod, cluster), *nodes.room(pod, cluster)):
        wakeable &= passes
    return on | wakeable
