"""What a pod's owner would like of its node, which comes before saving power.

Preferences only narrow the nodes that are already on offer: none wakes a node, and the policy
packs among those that suit the pod equally well.
"""

from collections.abc import Iterator

import numpy as np

from policies.model.arrays import Floats, Mask
from policies.model.cluster import Cluster
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.scheduling.filters.neighbours import holders_nearby, selected_nearby
from policies.scheduling.filters.spread import distributions

# The weights of kube-scheduler's default profile.
TAINTS, NODE_AFFINITY, POD_AFFINITY, SPREAD = 3, 2, 2, 2
TIE = 1e-9


def preferred(pod: Pod, cluster: Cluster, among: Mask) -> Mask:
    """Those of `among` that suit the pod's preferences best; never empty unless `among` is."""
    scores = list(_scores(pod, cluster, among))
    if scores and among.any():
        total = np.zeros(len(cluster.nodes))
        for weight, score in scores:
            if width := np.ptp(score[among]):
                total += weight * score / width
        among = among & (total >= total[among].max() - TIE)
    return _apart_from_replicas(pod, cluster, among)


def staying_on_first(cluster: Cluster, among: Mask) -> Mask:
    """Those of `among` that cannot go off anyway, if any, so that the others can."""
    anchored: Mask = among & (cluster.anchors > 0) & cluster.in_state[NodeState.ON]
    return anchored if anchored.any() else among


def _scores(pod: Pod, cluster: Cluster, among: Mask) -> Iterator[tuple[int, Floats]]:
    rules, index = pod.constraints, cluster.node_index
    if untolerated := index.untolerated(rules.tolerations):
        yield TAINTS, -untolerated.discouraging
    if rules.preferred_nodes:
        liked = [weight * index.matching((term,)) for term, weight in rules.preferred_nodes]
        yield NODE_AFFINITY, np.sum(liked, axis=0, dtype=float)
    if company := list(_company(pod, cluster)):
        yield POD_AFFINITY, np.sum(company, axis=0)
    if rules.preferred_spread:
        yield SPREAD, -_imbalance(pod, cluster, among)


def _company(pod: Pod, cluster: Cluster) -> Iterator[Floats]:
    for term in pod.constraints.preferred_pods:
        yield term.weight * selected_nearby(term, cluster)
    if cluster.holdings.preferences:
        for term in cluster.holdings.preferences.selecting(pod):
            yield term.weight * holders_nearby(term, cluster)


def _imbalance(pod: Pod, cluster: Cluster, among: Mask) -> Floats:
    """Zero within `maxSkew`, so that pods are packed as far as their owner allows."""
    imbalance = np.zeros(len(cluster.nodes))
    for each in distributions(pod, cluster, pod.constraints.preferred_spread, among):
        excess = each.excess(pod)
        imbalance += np.where(each.domains.labelled, excess, excess.max(initial=0.0) + 1)
    return imbalance


def _apart_from_replicas(pod: Pod, cluster: Cluster, among: Mask) -> Mask:
    """While all of a workload's replicas share one node, choose another that is in use anyway."""
    rules = pod.constraints
    if rules.replicas is None or rules.preferred_pods or rules.preferred_spread or rules.spread:
        return among
    homes = cluster.census.matching(rules.replicas).staying
    if len(homes) != 1:
        return among
    in_use = (cluster.workloads > 0) | (cluster.anchors > 0)
    elsewhere: Mask = among & in_use & (cluster.by_row(homes) == 0)
    return elsewhere if elsewhere.any() else among
