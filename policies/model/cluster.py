"""Pods and nodes, indexed so that a question about every node is one array operation.

The operator and the simulator each keep one Cluster up to date as things change, so a
decision never pays for building it. What-if changes go to the same object and are undone.
"""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from policies.model.arrays import Floats, Ints, Mask
from policies.model.constraints import UNCONSTRAINED
from policies.model.indexes.census import Census
from policies.model.indexes.daemons import Daemons
from policies.model.indexes.gangs import Gangs
from policies.model.indexes.holdings import Holdings
from policies.model.indexes.nodes import NodeIndex
from policies.model.indexes.replicas import Replicas
from policies.model.node import Node, NodeState, PowerProfile
from policies.model.pod import CPU, MEMORY, PODS, Pod, requests

__all__ = ["CPU", "MEMORY", "PODS", "Cluster", "requests"]

Key = TypeVar("Key")

# Requests are summed as whole numbers of this many to the unit. In a sum of floats, a pod that
# asks for 1E cores would wipe out its neighbours' requests when it came and went.
PARTS = 10**9
MOST_CORES_USED = 1e5  # by one pod, for the same reason


class Cluster:
    """Every array has one entry per node, in the order of `nodes`.

    A row lasts until a node is added or removed. Finished pods are not held here, nor are
    pending ones that are neither Wattshed's to start nor found unschedulable by their scheduler.
    """

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.pods: dict[str, Pod] = {}
        self.pending: dict[str, Pod] = {}
        self.nominated: dict[str, Pod] = {}  # pending pods for which a node is making room
        self.resized: dict[str, Pod] = {}  # bound, with other CPU than they declared
        self.throttled: dict[str, Pod] = {}  # the Burstable ones whose limit is lowered
        self.releasing: dict[str, Pod] = {}  # bound, and terminating or with an unconfirmed cut
        self.slowed: dict[str, Pod] = {}  # by their node's power cap
        self.version = 0  # rises whenever a node's draw may have changed
        self.census = Census(self.pods)
        self.holdings, self.gangs = Holdings(), Gangs()
        self.replicas, self.daemons = Replicas(), Daemons()
        self.disruptions_allowed: dict[str, int] = {}  # by disruption budget
        self._job_parts: dict[tuple[str, str], int] = {}  # bound, by namespace and resource
        # By node. Each entry is replaced, not changed, so that copies can share them.
        self._bound: dict[str, dict[str, Pod]] = {}
        self._measured_cpu: dict[str, float] = {}
        self._members: dict[str | None, Mask] = {}
        self._by_profile: dict[PowerProfile, Ints] = {}
        self._undo: list[Callable[[], None]] | None = None
        self.set_nodes(nodes)

    def set_nodes(self, nodes: Iterable[Node]) -> None:
        """Replace every node at once, which counts every pod again."""
        self.nodes = list(nodes)
        self.capped: dict[str, Node] = {}  # with a power cap, whether asked for or in force
        self.allocatable: dict[str, Floats] = {}
        self.requested: dict[str, Floats] = {}
        self.daemon_requested: dict[str, Floats] = {}  # the part of `requested` that never leaves
        self._parts: dict[tuple[str, str, bool], int] = {}  # by node, resource and "daemons only"
        self.load = self._zeros()  # cores in use: measured, else as declared
        self.workloads = self._zeros()  # pods other than daemons
        self.in_state: dict[NodeState, Mask] = {
            state: self._zeros().astype(bool) for state in NodeState
        }
        self.available: Mask = self._zeros().astype(bool)
        self.by_template: Mask = self._zeros().astype(bool)  # down, or starting up
        self.anchors = self._zeros()  # what keeps it on: a rule, and each service that cannot move
        self._renumber()
        for resource in (CPU, MEMORY, PODS):
            self._track(resource)
        for row, node in enumerate(self.nodes):
            self._fill(row, node)

    def put_node(self, node: Node) -> None:
        row = self.rows.get(node.name)
        if row is None:
            self.nodes = [*self.nodes, node]
            self._reshape(lambda array: np.append(array, array.dtype.type(0)))
            self._fill(len(self.nodes) - 1, node)
            return
        old = self.nodes[row]
        self._record(partial(self.put_node, old))
        self.nodes[row] = node
        self.anchors[row] -= old.stays_on is not None
        self._describe(row, node)
        if old.shape != node.shape:
            self.daemons.nodes_changed()
        elif old.by_template != node.by_template:
            self.daemons.forget_awaited()
        if (old.envelope, old.profile) != (node.envelope, node.profile):
            self._forget_groups()
        if old.labels != node.labels:
            self.node_index = NodeIndex(self.nodes)
        elif old.taints != node.taints:
            self.node_index.forget_taints()

    def remove_node(self, name: str) -> None:
        if (row := self.rows.get(name)) is not None:
            for pod in self.pods_on(name):
                self._charge(row, pod, -1)
            self.capped.pop(name, None)
            self.nodes = self.nodes[:row] + self.nodes[row + 1 :]
            self._reshape(lambda array: np.delete(array, row))

    def node(self, name: str) -> Node:
        return self.nodes[self.rows[name]]

    def set_daemon_sets(self, daemon_sets: Mapping[str, Pod]) -> None:
        """Give, for each DaemonSet, the pod that its controller would make now."""
        self.version += 1
        self.daemons.follow(daemon_sets)

    def daemon_set_nodes(self) -> Mapping[str, Mask]:
        """By DaemonSet, the nodes that it suits and fits, whether they are on or not."""
        return self.daemons.runs(self)

    def put_pod(self, pod: Pod) -> None:
        old = self.pods.get(pod.key)
        self._record(partial(self.put_pod, old) if old else partial(self.remove_pod, pod.key))
        if old:
            self._count(old, -1)
            if old.node != pod.node:
                self._home(old).pop(old.key)
        self.pods[pod.key] = self._home(pod)[pod.key] = pod
        self._count(pod, 1)

    def remove_pod(self, key: str) -> None:
        if pod := self.pods.pop(key, None):
            self._record(partial(self.put_pod, pod))
            self._count(pod, -1)
            self._home(pod).pop(key)
            if self._undo is None:
                self._measured_cpu.pop(key, None)

    def pods_on(self, node: str) -> list[Pod]:
        return list(self._bound.get(node, {}).values())

    def spend_disruption(self, budget: str, count: int = 1) -> None:
        self._record(partial(self.spend_disruption, budget, -count))
        self.disruptions_allowed[budget] = self.disruptions_allowed.get(budget, 0) - count

    def record_use(self, cores_by_pod: Mapping[str, float]) -> None:
        """Replace the measurements of CPU use. A pod without one counts as it declared."""
        self._measured_cpu = dict(cores_by_pod)
        self.version += 1
        for name, pods in self._bound.items():
            if (row := self.rows.get(name)) is not None:
                self.load[row] = sum(map(self.use, pods.values())) if pods else 0.0

    @property
    def measures_use(self) -> bool:
        return bool(self._measured_cpu)

    def measured_use(self, key: str) -> float | None:
        return self._measured_cpu.get(key)

    def use(self, pod: Pod) -> float:
        """The cores that a pod uses, or would if it were bound."""
        cores = self._measured_cpu.get(pod.key)
        if cores is None:
            cores = min(pod.peak_cpu, MOST_CORES_USED)
        limit = pod.resized_limit
        return cores if limit is None or cores < limit else limit

    def unconfirmed_use(self, pod: Pod) -> float:
        """The cores that it goes on using beyond `use` until its kubelet confirms a cut."""
        if pod.limit_in_force is None:
            return 0.0
        cores = self._measured_cpu.get(pod.key, pod.peak_cpu)
        return max(min(cores, pod.limit_in_force) - self.use(pod), 0.0)

    def job_requests(self, namespace: str, resource: str) -> float:
        """What a namespace's bound jobs request."""
        return self._job_parts.get((namespace, resource), 0) / PARTS

    def free(self, resource: str) -> Floats:
        if resource not in self.allocatable:
            return self._zeros()
        return self.allocatable[resource] - self.requested[resource] - self.awaited(resource)

    def awaited(self, resource: str) -> Floats | float:
        """How much more, or less, the daemons of a node that is down will request once it is up."""
        return self.daemons.awaited(resource, self)

    def by_row(self, by_node: Mapping[str, int]) -> Floats:
        """Counts by node name as an array, without those of nodes that are gone."""
        counts = np.zeros(len(self.nodes) + 1)
        rows = np.fromiter(map(self.rows.get, by_node, repeat(-1)), np.intp, len(by_node))
        counts[rows] = np.fromiter(by_node.values(), float, len(by_node))
        return counts[:-1]

    def members(self, envelope: str | None) -> Mask:
        if envelope not in self._members:
            mine = [node.envelope == envelope for node in self.nodes]
            self._members[envelope] = np.array(mine, dtype=bool)
        return self._members[envelope]

    def rows_by_profile(self) -> Mapping[PowerProfile, Ints]:
        if not self._by_profile:
            rows: dict[PowerProfile, list[int]] = {}
            for row, node in enumerate(self.nodes):
                rows.setdefault(node.profile, []).append(row)
            self._by_profile = {profile: np.array(same) for profile, same in rows.items()}
        return self._by_profile

    @contextmanager
    def what_if(self) -> Iterator[Callable[[], None]]:
        """Undo the changes made inside, unless the function that this yields is called."""
        outer, self._undo = self._undo, []
        steps = self._undo
        kept: list[bool] = []
        try:
            yield partial(kept.append, True)
        finally:
            if not kept:
                self._undo = []
                for step in reversed(steps):
                    step()
            elif outer is not None:
                outer.extend(steps)
            self._undo = outer

    def copy(self) -> Self:
        """An independent Cluster, for work in another thread."""
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | list):
                setattr(twin, name, value.copy())
        twin.replicas, twin.daemons = self.replicas.copy(), self.daemons.copy()
        twin.gangs = self.gangs.copy()
        twin._replace_arrays(np.copy)
        twin.node_index = NodeIndex(twin.nodes)
        twin.census, twin.holdings = Census(twin.pods), self.holdings.copy()
        twin._undo = None
        return twin

    def _record(self, step: Callable[[], None]) -> None:
        if self._undo is not None:
            self._undo.append(step)

    def _home(self, pod: Pod) -> dict[str, Pod]:
        """The pods that are where this one is, to be changed at once."""
        if pod.node is None:
            return self.pending
        pods = self._bound[pod.node] = self._bound.get(pod.node, {}).copy()
        return pods

    def _zeros(self) -> Floats:
        return np.zeros(len(self.nodes))

    def _reshape(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        """Replace every array, to match `nodes`."""
        self._replace_arrays(change)
        self._renumber()

    def _replace_arrays(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        self.load, self.workloads = change(self.load), change(self.workloads)
        self.available, self.by_template = change(self.available), change(self.by_template)
        self.anchors = change(self.anchors)
        self.in_state = {state: change(mask) for state, mask in self.in_state.items()}
        self.allocatable, self.requested, self.daemon_requested = (
            {resource: change(amounts) for resource, amounts in table.items()}
            for table in (self.allocatable, self.requested, self.daemon_requested)
        )

    def _renumber(self) -> None:
        self.version += 1
        self.rows = {node.name: row for row, node in enumerate(self.nodes)}
        self.node_index = NodeIndex(self.nodes)
        self.daemons.nodes_changed()
        self._forget_groups()

    def _forget_groups(self) -> None:
        self._members, self._by_profile = {}, {}

    def _track(self, resource: str) -> None:
        """Keep arrays for a resource that a node offers. Pods may name any number of others."""
        if resource in self.allocatable:
            return
        self.allocatable[resource] = self._zeros()
        for daemons_only in (False, True):
            parts = [self._parts.get((node.name, resource, daemons_only), 0) for node in self.nodes]
            self._requested(daemons_only)[resource] = np.array([each / PARTS for each in parts])

    def _requested(self, daemons_only: bool) -> dict[str, Floats]:
        return self.daemon_requested if daemons_only else self.requested

    def _fill(self, row: int, node: Node) -> None:
        self._describe(row, node)
        for pod in self.pods_on(node.name):
            self._charge(row, pod, 1)

    def _describe(self, row: int, node: Node) -> None:
        self.version += 1
        amounts = {CPU: node.cpu, MEMORY: node.memory_bytes, PODS: node.max_pods, **node.extended}
        for resource in node.extended:
            self._track(resource)
        for resource, allocatable in self.allocatable.items():
            allocatable[row] = amounts.get(resource, 0.0)
        for state, mask in self.in_state.items():
            mask[row] = node.state is state
        self.available[row], self.by_template[row] = node.unavailable is None, node.by_template
        self.anchors[row] += node.stays_on is not None
        if node.cap and min(node.cap.expected_watts, node.cap.in_force) < math.inf:
            self.capped[node.name] = node
        else:
            self.capped.pop(node.name, None)

    def _count(self, pod: Pod, sign: int) -> None:
        self.replicas.count(pod, sign)
        if pod.gang:
            self.gangs.count(pod.gang.name, pod, sign)
        if pod.node is None:
            if pod.nominated_node is not None:
                _index(self.nominated, pod, sign)
            return
        self._count_cuts(pod, sign)
        self.census.count(pod, pod.node, sign)
        if pod.daemon_set:
            self.daemons.count(pod, pod.node, sign)
        if pod.constraints is not UNCONSTRAINED:
            self.holdings.count(pod.constraints, pod.node, sign)
        if pod.namespace and pod.takes_turns:
            for resource, amount in requests(pod):
                _add(self._job_parts, (pod.namespace, resource), sign * amount)
        if (row := self.rows.get(pod.node)) is not None:
            self._charge(row, pod, sign)

    def _count_cuts(self, pod: Pod, sign: int) -> None:
        if pod.resized_request is not None or pod.resized_limit is not None:
            _index(self.resized, pod, sign)
        if pod.resized_limit is not None and not pod.guaranteed:
            _index(self.throttled, pod, sign)
        if pod.terminating or pod.limit_in_force is not None:
            _index(self.releasing, pod, sign)
        if pod.node_speed < 1:
            _index(self.slowed, pod, sign)

    def _charge(self, row: int, pod: Pod, sign: int) -> None:
        self.version += 1
        node, parts = self.nodes[row].name, self._parts
        for resource, amount in requests(pod):
            for daemons_only in (False, True) if pod.daemon else (False,):
                total = _add(parts, (node, resource, daemons_only), sign * amount)
                if resource in self.requested:
                    self._requested(daemons_only)[resource][row] = total
        self.load[row] += sign * self.use(pod)
        self.workloads[row] += sign * (not pod.daemon)
        if pod.daemon_set and self.by_template[row]:
            self.daemons.forget_awaited()
        if pod.pinned and not (pod.daemon or pod.is_batch):
            self.anchors[row] += sign


def _index(pods: dict[str, Pod], pod: Pod, sign: int) -> None:
    if sign > 0:
        pods[pod.key] = pod
    else:
        del pods[pod.key]


def _add(parts: dict[Key, int], key: Key, amount: float) -> float:
    """Add to an exact sum, and return that."""
    if total := parts.pop(key, 0) + round(amount * PARTS):
        parts[key] = total
    return total / PARTS
