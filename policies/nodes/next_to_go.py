"""Which nodes the replacements of a drain should keep off, so that no pod has to move twice.

Wattshed's own scheduler packs. kube-scheduler spreads, so it would choose the emptiest node, which
is the very one that is drained next.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from policies.framework.disruption import TIGHTEST_FIT, tenants, why_pinned
from policies.model.cluster import CPU, MEMORY
from policies.model.node import NodeState
from policies.model.pod import Control, Pod
from policies.model.snapshot import Snapshot
from policies.scheduling.scheduler import Scheduler

# A node that is at most this full may be drained soon, though its policy has not yet said so.
LIGHT = 0.5
# Each costs two writes. The emptiest matter most, as kube-scheduler likes them best.
MOST_MARKED = 200
# A StatefulSet makes a replacement only once the old pod has gone, and the next drain may follow.
LINGER_SECONDS = 30.0


@dataclass
class NextToGo:
    marked: frozenset[str] = frozenset()
    _receivers: frozenset[str] = frozenset()  # could go too, but are to take the replacements
    _drains: set[str] = field(default_factory=set)
    _drained_at: float = -math.inf

    def must_wait(self, node: str) -> bool:
        """Whether a node takes the pods of others that should go before it."""
        return node in self._receivers and bool(self.marked)

    def update(self, snapshot: Snapshot, unwanted: Sequence[str]) -> None:
        """`unwanted` are the nodes that the policy would drain, in its order."""
        cluster = snapshot.cluster
        drains = {
            node.name
            for node in snapshot.nodes(snapshot.usable(NodeState.DRAINING) & ~snapshot.empty())
            if any(map(_is_placed_by_another, cluster.pods_on(node.name)))
        }
        if drains - self._drains:
            self._choose(snapshot, drains, unwanted)
        self._drains = drains
        if drains:
            self._drained_at = snapshot.now
        if abs(snapshot.now - self._drained_at) > LINGER_SECONDS:
            self.marked = self._receivers = frozenset()
        if self.marked:
            self.marked &= {node.name for node in snapshot.nodes(snapshot.usable())}

    def _choose(self, snapshot: Snapshot, drains: set[str], unwanted: Sequence[str]) -> None:
        """Put each pod on a node that stays, or else on the last to go that it fits."""
        cluster, on = snapshot.cluster, snapshot.usable()
        in_turn = self._in_turn(snapshot, unwanted)
        staying, costs = on.copy(), np.zeros(len(cluster.nodes))
        for place, name in enumerate(in_turn):
            staying[cluster.rows[name]], costs[cluster.rows[name]] = False, len(in_turn) - place
        scheduler = Scheduler(replace(TIGHTEST_FIT, score=lambda pod, snapshot: costs), snapshot)
        with cluster.what_if():
            for pod in [pod for name in sorted(drains) for pod in tenants(cluster, name)]:
                if scheduler.reschedule([pod], staying) and not scheduler.reschedule([pod], on):
                    staying[cluster.rows[cluster.pods[pod.key].node or ""]] = True
        receivers = frozenset(name for name in in_turn if staying[cluster.rows[name]])
        self.marked, self._receivers = frozenset(in_turn) - receivers, receivers

    def _in_turn(self, snapshot: Snapshot, unwanted: Sequence[str]) -> list[str]:
        """The nodes that may go, from the first to the last."""
        cluster, on = snapshot.cluster, snapshot.usable()
        shares = [
            cluster.requested[resource] / np.maximum(cluster.allocatable[resource], 1e-9)
            for resource in (CPU, MEMORY)
        ]
        fullness = np.maximum(*shares)
        light = [node.name for node in snapshot.nodes(on & (fullness <= LIGHT))]
        light.sort(key=lambda name: fullness[cluster.rows[name]])
        names = [
            name
            for name in dict.fromkeys([*unwanted, *light])
            if on[cluster.rows[name]] and not cluster.anchors[cluster.rows[name]]
            if not any(map(why_pinned, tenants(cluster, name)))
        ]
        # An earlier drain's receivers stay the last, or its replacements would move again.
        names.sort(key=lambda name: name in self._receivers)
        return names[:MOST_MARKED]


def _is_placed_by_another(pod: Pod) -> bool:
    return pod.control is Control.NONE and not pod.daemon
