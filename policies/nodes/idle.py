"""The usual wish for nodes: drain those that have been unneeded for `nodePower.idleAfter`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache

from policies.model.arrays import Mask
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Drain, Keep, NodeWish, Policy
from policies.power.curves import watts_per_core


@dataclass
class IdleFor:
    unneeded: Callable[[Snapshot], Mask] = Snapshot.empty
    # The jobs on a node that should be paused rather than moved.
    pauses: Callable[[str, Snapshot], tuple[str, ...]] = lambda node, snapshot: ()
    _since: dict[str, float] = field(default_factory=dict)

    def __call__(self, policy: Policy, snapshot: Snapshot) -> Iterator[NodeWish]:
        cluster, now = snapshot.cluster, snapshot.now
        wait = snapshot.envelope.node_power.idle_after_seconds
        nodes = snapshot.nodes(snapshot.usable() & self.unneeded(snapshot))
        self._since = {node.name: self._since.get(node.name, now) for node in nodes}
        ripe = []
        too_briefly = cache(lambda at: Why.IDLE_TOO_BRIEFLY(at=at, now=now))  # for many at once
        for node in nodes:
            goes_off_at = self._since[node.name] + wait
            if cause := node.stays_on or node.needed:
                yield Keep(node.name, Why.ABOUT(subject="it", cause=cause))
            elif now < goes_off_at:
                yield Keep(node.name, too_briefly(goes_off_at))
            else:
                ripe.append(cluster.rows[node.name])
        if not ripe:
            return
        hunger = watts_per_core(cluster)
        for row in sorted(ripe, key=lambda row: (cluster.workloads[row] > 0, -hunger[row])):
            name = cluster.nodes[row].name
            yield Drain(
                name, Why.IDLE(seconds=now - self._since[name]), self.pauses(name, snapshot)
            )
