"""Nodes with their power state, each in the envelope that selects it."""

from collections.abc import Mapping
from dataclasses import replace

from controller.api.base import LabelSelector
from controller.cache.changes import Changes
from policies.model.cluster import Cluster
from policies.model.node import Node

# For more nodes than this it is quicker to count every pod again than to reshape for each.
ONE_BY_ONE = 100


class NodeCache:
    """Adding or removing a node rebuilds the Cluster's arrays, so those wait for `settle`."""

    def __init__(self, cluster: Cluster, changes: Changes) -> None:
        self.contested: dict[str, tuple[str, ...]] = {}  # by node, the envelopes that select it
        self._cluster, self._changes = cluster, changes
        self._selectors: Mapping[str, LabelSelector] = {}
        self._joining: dict[str, Node] = {}
        self._leaving: set[str] = set()

    def put(self, node: Node) -> None:
        envelope = self._envelope_of(node)
        if envelope != node.envelope:
            node = replace(node, envelope=envelope)
        self._leaving.discard(node.name)
        if node.name not in self._cluster.rows:
            self._joining[node.name] = node
        elif node != self._cluster.node(node.name):
            self._cluster.put_node(node)
        else:
            return
        self._changes.hurry()

    def remove(self, name: str) -> None:
        self.contested.pop(name, None)
        self._joining.pop(name, None)
        if name in self._cluster.rows:
            self._leaving.add(name)
            self._changes.hurry()

    def room_changed(self) -> None:
        self._changes.hurry()

    def select_by(self, selectors: Mapping[str, LabelSelector]) -> None:
        """Give every node to the first of these envelopes that selects it."""
        if list(selectors.items()) != list(self._selectors.items()):
            self._selectors = selectors
            self.settle()
            for node in list(self._cluster.nodes):
                self.put(node)

    def settle(self) -> None:
        cluster, joining, leaving = self._cluster, self._joining.values(), self._leaving
        self._joining, self._leaving = {}, set()
        if len(joining) + len(leaving) > ONE_BY_ONE:
            cluster.set_nodes([*(n for n in cluster.nodes if n.name not in leaving), *joining])
            return
        for name in leaving:
            cluster.remove_node(name)
        for node in joining:
            cluster.put_node(node)

    def _envelope_of(self, node: Node) -> str | None:
        claims = tuple(name for name, each in self._selectors.items() if each.matches(node.labels))
        if len(claims) > 1:
            self.contested[node.name] = claims
        else:
            self.contested.pop(node.name, None)
        return claims[0] if claims else None
