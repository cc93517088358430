"""Powers nodes on: for pods that wait, ahead of those that are planned, and for the minimum."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from policies.estimate.slack import boot_seconds
from policies.framework.transaction import Transaction
from policies.model.actions import PowerOn, Wait
from policies.model.node import Node, NodeState
from policies.model.pod import Control, Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.power.curves import watts_per_core
from policies.scheduling.queue import units_in_order
from policies.scheduling.scheduler import Scheduler, Unplaced


def wake_for_waiting(transaction: Transaction, policy: Policy) -> None:
    """Wake a node for each pod that no node which is on or booting will hold."""
    snapshot = transaction.snapshot
    if not (snapshot.usable(NodeState.OFF) | snapshot.usable(NodeState.DRAINING)).any():
        return
    with expecting(transaction, policy, boot_seconds(snapshot)) as wakes:
        pass
    for wake in wakes:
        transaction.propose(wake)


@contextmanager
def expecting(transaction: Transaction, policy: Policy, seconds: float) -> Iterator[list[PowerOn]]:
    """A what-if in which the pods that start within `seconds` are bound. Yields their wake-ups."""
    snapshot = transaction.snapshot
    soon = [pod for pod in snapshot.waiting() if _starts_by(pod, snapshot.now + seconds)]
    scheduler, wakes = Scheduler(policy, snapshot), []
    with transaction.trial():
        for pod in units_in_order(soon, policy, snapshot):
            placements = scheduler.schedule_unit(pod)
            if isinstance(placements, Unplaced):
                if placements.cause is Wait.ENVELOPE and pod.control is Control.NONE:
                    unpowered = (each.key for each in snapshot.cluster.gangs.waiting(pod))
                    transaction.unpowered.update(unpowered)
                continue
            # Past `nodePower.maxBooting`, a gang's other nodes follow in later cycles.
            for placement in placements:
                node = snapshot.cluster.node(placement.node.name)
                if node.state not in (NodeState.ON, NodeState.BOOTING):
                    wake = _wake_for(placement.pod, node, snapshot.now)
                    if not transaction.propose(wake):
                        continue
                    wakes.append(wake)
                scheduler.assume(placement)
        yield wakes


def keep_minimum(transaction: Transaction, policy: Policy) -> None:
    """Wake nodes until `nodePower.minOn` are on and `nodePower.spare` of them are empty."""
    if not policy.nodes:
        return
    snapshot = transaction.snapshot
    rules, awake = snapshot.envelope.node_power, snapshot.awake()
    below_minimum = rules.min_on - np.count_nonzero(awake)
    missing = max(below_minimum, rules.spare - np.count_nonzero(awake & snapshot.empty()))
    for node in most_efficient_asleep(snapshot) if missing > 0 else ():
        reason = Why.BELOW_MIN_ON() if below_minimum > 0 else Why.BELOW_SPARE()
        if transaction.propose(PowerOn(node.name, reason)):
            missing, below_minimum = missing - 1, below_minimum - 1
        if missing == 0:
            return


def most_efficient_asleep(snapshot: Snapshot) -> list[Node]:
    """The nodes that are off, from the fewest watts a core."""
    hunger, rows = watts_per_core(snapshot.cluster), snapshot.cluster.rows
    asleep = snapshot.nodes(snapshot.usable(NodeState.OFF))
    return sorted(asleep, key=lambda node: hunger[rows[node.name]])


def _starts_by(pod: Pod, time: float) -> bool:
    if pod.control is Control.NONE:
        return True
    if pod.hold is None or pod.hold.cause is Wait.GANG:
        return False
    return pod.hold.cause is Wait.NODE or pod.hold.until <= time


def _wake_for(pod: Pod, node: Node, now: float) -> PowerOn:
    if pod.hold is None or math.isinf(pod.hold.until):
        return PowerOn(node.name, Why.POD_IS_WAITING(pod=pod.key), pod.key)
    return PowerOn(node.name, Why.POD_STARTS_SOON(pod=pod.key, at=pod.hold.until, now=now), pod.key)
