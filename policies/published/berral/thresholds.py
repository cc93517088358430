"""Berral's lambda rule: keep the share of powered nodes that have work between two bounds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from policies.model.envelope import Thresholds
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.nodes.idle import IdleFor
from policies.nodes.waking import most_efficient_asleep
from policies.policy import Drain, Keep, NodeWish, Policy, Wake
from policies.power.curves import watts_per_core


@dataclass
class SwitchNodes:
    """By `nodePower.thresholds` where they are set, else empty nodes go off after `idleAfter`."""

    _idle: IdleFor = field(default_factory=IdleFor)

    def __call__(self, policy: Policy, snapshot: Snapshot) -> Iterator[NodeWish]:
        thresholds = snapshot.envelope.node_power.thresholds
        return self._idle(policy, snapshot) if thresholds is None else _follow(thresholds, snapshot)


def _follow(thresholds: Thresholds, snapshot: Snapshot) -> Iterator[NodeWish]:
    def awake() -> int:
        return int(np.count_nonzero(snapshot.awake()))

    working = int(np.count_nonzero(snapshot.awake() & ~snapshot.empty()))
    fewest = math.ceil(working / thresholds.on_above - 1e-9)
    # With few nodes no count may lie between the bounds. Then the larger wins, or they would flap.
    most = max(math.floor(working / max(thresholds.off_below, 1e-9) + 1e-9), fewest)
    counts = {"working": working, "on": awake()}
    if awake() < fewest:
        for node in most_efficient_asleep(snapshot):
            if awake() < fewest:
                yield Wake(node.name, Why.OVER_THRESHOLD(at=thresholds.on_above, **counts))
        return
    hunger, rows = watts_per_core(snapshot.cluster), snapshot.cluster.rows
    idle = snapshot.nodes(snapshot.usable() & snapshot.empty())
    for node in sorted(idle, key=lambda node: -hunger[rows[node.name]]):
        if awake() > most:
            yield Drain(node.name, Why.UNDER_THRESHOLD(at=thresholds.off_below, **counts))
        else:
            yield Keep(node.name, Why.WITHIN_THRESHOLDS(**counts))
