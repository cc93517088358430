"""Lets the drains that are under way share one check of the room for their pods."""

import math
import time

from policies.framework.disruption import tenants, why_not_drainable
from policies.model.node import NodeState
from policies.model.reasons import Reason
from policies.model.snapshot import Snapshot

# A check stands for this many times as long as it took, so hardly at all where it is cheap.
STANDS_FOR, LONGEST_SECONDS = 4.0, 5.0


class SharedRoom:
    """A check for one node places the pods of every draining node, so it answers for those too."""

    def __init__(self) -> None:
        self._placed: set[str] = set()  # keys of pods
        self._until = -math.inf

    def why_not_drainable(self, snapshot: Snapshot, node: str) -> Reason | None:
        """For a node whose pods have just been found unprotected."""
        cluster, began = snapshot.cluster, time.monotonic()
        leaving = tenants(cluster, node)
        if began < self._until and all(pod.key in self._placed and not pod.gang for pod in leaving):
            return None
        self._until = -math.inf
        if reason := why_not_drainable(snapshot, node):
            return reason
        draining = snapshot.nodes(cluster.in_state[NodeState.DRAINING])
        self._placed = {pod.key for each in draining for pod in tenants(cluster, each.name)}
        now = time.monotonic()
        self._until = now + min(STANDS_FOR * (now - began), LONGEST_SECONDS)
        return None
