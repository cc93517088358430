"""Pod affinity and anti-affinity: a pod's own rules, and those of pods that are already bound."""

from collections.abc import Iterator, Sequence

import numpy as np

from policies.model.arrays import Floats, Mask
from policies.model.cluster import Cluster
from policies.model.constraints import PodSelector, PodTerm, Selector
from policies.model.pod import Pod
from policies.scheduling.filters.nodes import Verdict


def own_rules(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    if pod.constraints.affinity:
        yield "away from the pods that it must be near", _near_all(pod, cluster)
    for term in pod.constraints.anti_affinity:
        yield "near a pod that it must avoid", selected_nearby(term, cluster) == 0


def others_rules(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    for term in cluster.holdings.anti_affinities.selecting(pod):
        yield "near a pod that must avoid it", holders_nearby(term, cluster) == 0


def selected_nearby(term: PodTerm, cluster: Cluster) -> Floats:
    """For each node, how many of the pods that the term selects are in its domain."""
    by_node = cluster.by_row(cluster.census.matching(term.pods).bound)
    return cluster.node_index.domains(term.topology_key).nearby(by_node)


def holders_nearby(term: PodTerm, cluster: Cluster) -> Floats:
    """For each node, how many pods that have the term are in its domain."""
    by_node = cluster.by_row(cluster.holdings.terms[term])
    return cluster.node_index.domains(term.topology_key).nearby(by_node)


def _near_all(pod: Pod, cluster: Cluster) -> Mask:
    """As in kube-scheduler, only a pod that matches all of the terms counts for any of them."""
    terms = pod.constraints.affinity
    wanted = _selected_by_all(terms)
    labelled = np.ones(len(cluster.nodes), dtype=bool)
    near, any_found = labelled.copy(), False
    for key in {term.topology_key for term in terms}:
        found = selected_nearby(PodTerm(wanted, key), cluster) > 0
        labelled &= cluster.node_index.domains(key).labelled
        near &= found
        any_found |= bool(found.any())
    # The first of a group that wants to be together has nobody to be near.
    is_first = not any_found and wanted.matches(pod.namespace, pod.labels)
    return labelled if is_first else near


def _selected_by_all(terms: Sequence[PodTerm]) -> PodSelector:
    requirements = tuple(each for term in terms for each in term.pods.labels.requirements)
    scopes = [term.pods.namespaces for term in terms if term.pods.namespaces is not None]
    return PodSelector(Selector(requirements), frozenset.intersection(*scopes) if scopes else None)
