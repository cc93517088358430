"""Berral's lambda rule: keep the share of powered nodes that have work between two bounds."""

import math
from dataclasses import dataclass, field

import numpy as np

from policies.framework.transaction import Transaction
from policies.model.actions import PowerOn
from policies.model.envelope import Thresholds
from policies.model.node import NodeState
from policies.model.snapshot import Snapshot
from policies.nodes.draining import SleepWhen, empty, power_off
from policies.policy import Policy
from policies.scheduling.scores import watts_per_core


@dataclass
class SwitchNodes:
    """By `nodePower.thresholds` where they are set, else empty nodes go off after `idleAfter`."""

    _sleep: SleepWhen = field(default_factory=lambda: SleepWhen(empty))

    def __call__(self, transaction: Transaction, policy: Policy) -> None:
        thresholds = transaction.snapshot.envelope.node_power.thresholds
        if thresholds is None:
            self._sleep(transaction, policy)
        else:
            _follow(transaction, policy, thresholds)


def working_and_awake(snapshot: Snapshot) -> tuple[int, int]:
    awake = snapshot.usable() | snapshot.usable(NodeState.BOOTING)
    return int(np.count_nonzero(awake & ~empty(snapshot))), int(np.count_nonzero(awake))


def _follow(transaction: Transaction, policy: Policy, thresholds: Thresholds) -> None:
    snapshot = transaction.snapshot
    working, awake = working_and_awake(snapshot)
    fewest = math.ceil(working / thresholds.on_above - 1e-9)
    # With few nodes no count may lie between the bounds. Then the larger wins, or they would flap.
    most = max(math.floor(working / max(thresholds.off_below, 1e-9) + 1e-9), fewest)
    share = f"{working} of the {awake} nodes that are on have work"
    hunger = watts_per_core(snapshot.cluster)
    rows = snapshot.cluster.rows
    if awake < fewest:
        asleep = snapshot.nodes(snapshot.usable(NodeState.OFF))
        for node in sorted(asleep, key=lambda node: hunger[rows[node.name]]):
            reason = f"{share}, over the threshold of {thresholds.on_above:.0%}"
            awake += transaction.propose(PowerOn(node.name, reason))
            if awake == fewest:
                break
        return
    idle = snapshot.nodes(snapshot.usable() & empty(snapshot))
    transaction.kept_on.update({node.name: f"{share}, within the thresholds" for node in idle})
    if awake <= most:
        return
    reason = f"{share}, under the threshold of {thresholds.off_below:.0%}"
    for node in sorted(idle, key=lambda node: -hunger[rows[node.name]]):
        before = len(transaction.actions)
        power_off(transaction, policy, {node.name: reason})
        awake -= len(transaction.actions) - before
        if awake == most:
            break
