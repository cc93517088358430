"""The DaemonSets that would run on each node, and what that means for a node that is down.

The pods that such a node shows are no guide. A graceful shutdown ends them, a DaemonSet that is
made meanwhile gets none there, and those of a deleted one terminate until the node is back.
"""

import copy
from collections.abc import Mapping
from typing import NamedTuple, Protocol, Self

import numpy as np

from policies.model.arrays import Floats, Mask
from policies.model.indexes.nodes import NodeIndex
from policies.model.pod import Pod, requests

ROUNDING = 1e-7


class Nodes(Protocol):
    """What is read of the Cluster."""

    rows: dict[str, int]
    node_index: NodeIndex
    allocatable: dict[str, Floats]
    by_template: Mask


class _Expected(NamedTuple):
    runs: dict[str, Mask]  # by DaemonSet
    requests: dict[str, Floats]  # by resource


class Daemons:
    """Each answer is worked out when it is first asked for, and must not be changed."""

    def __init__(self) -> None:
        self.sets: Mapping[str, Pod] = {}  # the pod that each would make
        self._pods: dict[str, dict[str, Pod]] = {}  # DaemonSets' pods, by node
        # Their requests: by node, and then by resource and whether they are terminating.
        self._totals: dict[str, dict[tuple[str, bool], float]] = {}
        self._expected: _Expected | None = None
        self._awaited: dict[str, Floats] = {}

    def follow(self, daemon_sets: Mapping[str, Pod]) -> None:
        self.sets = daemon_sets
        self.nodes_changed()

    def nodes_changed(self) -> None:
        self._expected = None
        self.forget_awaited()

    def forget_awaited(self) -> None:
        """For when a node goes down or comes up, or a daemon pod changes on such a node."""
        self._awaited = {}

    def count(self, pod: Pod, node: str, step: int) -> None:
        # Replaced, not changed, so that a copy can share the other nodes' entries.
        pods = {key: each for key, each in self._pods.pop(node, {}).items() if key != pod.key}
        if step > 0:
            pods[pod.key] = pod
        if pods:
            self._pods[node] = pods
        self._totals.pop(node, None)

    def pods_on(self, node: str) -> list[Pod]:
        return list(self._pods.get(node, {}).values())

    def runs(self, cluster: Nodes) -> Mapping[str, Mask]:
        """By DaemonSet, the nodes on which it would get a pod."""
        return self._expect(cluster).runs

    def missing_from(self, node: str, cluster: Nodes) -> list[str]:
        """The DaemonSets that should have a pod on a node and have none."""
        row = cluster.rows.get(node)
        present = {pod.daemon_set for pod in self.pods_on(node) if not pod.terminating}
        runs = {} if row is None else self.runs(cluster)
        return [key for key, nodes in runs.items() if nodes[row] and key not in present]

    def awaited(self, resource: str, cluster: Nodes) -> Floats | float:
        """How much more each node's DaemonSets will request once it is up."""
        if not (self.sets or self._pods):
            return 0.0
        if resource not in self._awaited:
            expected = self._expect(cluster).requests[resource]
            awaited, names = expected * cluster.by_template, list(cluster.rows)
            for row in np.flatnonzero(cluster.by_template).tolist():
                if names[row] not in self._pods:
                    continue
                totals = self._totals_on(names[row])
                # A live pod may be larger than its template, after a sidecar was injected.
                missing = max(expected[row] - totals.get((resource, False), 0.0), 0.0)
                awaited[row] = missing - totals.get((resource, True), 0.0)
            self._awaited[resource] = awaited
        return self._awaited[resource]

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._pods, twin._totals = self._pods.copy(), self._totals.copy()
        twin._awaited = self._awaited.copy()
        return twin

    def _totals_on(self, node: str) -> Mapping[tuple[str, bool], float]:
        if node not in self._totals:
            totals: dict[tuple[str, bool], float] = {}
            for pod in self._pods[node].values():
                for resource, amount in requests(pod):
                    key = resource, pod.terminating
                    totals[key] = totals.get(key, 0.0) + amount
            self._totals[node] = totals
        return self._totals[node]

    def _expect(self, cluster: Nodes) -> _Expected:
        """A pod that would not fit takes no room from others."""
        if self._expected is None:
            room = cluster.allocatable
            found = _Expected({}, {resource: np.zeros(len(cluster.rows)) for resource in room})
            for key, pod in self.sets.items():
                amounts = requests(pod)
                if any(resource not in room for resource, _ in amounts):
                    continue
                runs = found.runs[key] = _suitable(pod, cluster)
                for resource, amount in amounts:
                    runs &= found.requests[resource] + amount <= room[resource] + ROUNDING
                for resource, amount in amounts:
                    found.requests[resource] += amount * runs
            self._expected = found
        return self._expected


def _suitable(pod: Pod, cluster: Nodes) -> Mask:
    rules, index = pod.constraints, cluster.node_index
    suitable = np.ones(len(cluster.rows), dtype=bool)
    if untolerated := index.untolerated(rules.tolerations):
        suitable &= ~untolerated.barred
    for terms in rules.node_affinity:
        suitable &= index.matching(terms)
    return suitable
