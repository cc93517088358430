"""Powers nodes on: for pods that wait, ahead of those that are planned, and for the minimum."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from policies.estimate.slack import boot_seconds
from policies.framework.transaction import Transaction
from policies.model.actions import PowerOn, Wait
from policies.model.cluster import Cluster
from policies.model.estimator import DAY_SECONDS
from policies.model.node import Node, NodeState
from policies.model.pod import Control, Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.power.curves import watts_per_core
from policies.scheduling.filters.fit import could_ever_fit
from policies.scheduling.queue import units_in_order
from policies.scheduling.scheduler import Scheduler, Unplaced


class Expected(NamedTuple):
    pod: Pod  # at the size with which it would start
    node: str
    wake: PowerOn | None  # None if the node is on its way already


@dataclass
class Waker:
    """Wakes nodes for pods, and remembers how that turned out so that it never goes in circles."""

    in_vain: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # as in the Snapshot
    _awaiting: dict[tuple[str, str], Pod] = field(default_factory=dict)  # by pod and node
    _let_down: dict[tuple[str, str], tuple[Pod, float]] = field(default_factory=dict)  # and when

    def wake_for_waiting(self, transaction: Transaction, policy: Policy) -> None:
        """Wake a node for each pod that no node which is on, or on its way, will hold."""
        snapshot = transaction.snapshot
        if not (snapshot.usable(NodeState.OFF) | snapshot.usable(NodeState.DRAINING)).any():
            return
        with expecting(transaction, policy, boot_seconds(snapshot)) as expected:
            pass
        for pod, node, wake in expected:
            if wake is None or transaction.propose(wake):
                self._awaiting[pod.key, node] = pod

    def review(self, snapshot: Snapshot) -> None:
        """Find the nodes that are up and could not hold their pod even if they were empty."""
        cluster, now = snapshot.cluster, snapshot.now
        self._let_down = {
            pair: (pod, at)
            for pair, (pod, at) in self._let_down.items()
            if _is_pending(pod, cluster) and abs(now - at) < DAY_SECONDS
        }
        on = snapshot.usable()
        for (key, name), pod in list(self._awaiting.items()):
            row = cluster.rows.get(name)
            if row is None or cluster.in_state[NodeState.OFF][row] or not _is_pending(pod, cluster):
                del self._awaiting[key, name]
            elif on[row] and not cluster.nodes[row].is_starting_up(now):
                now_asks = replace(pod, constraints=cluster.pending[key].constraints)
                if not could_ever_fit(now_asks, cluster, on)[row]:
                    self._let_down[key, name] = self._awaiting.pop((key, name)), now
        in_vain: dict[str, tuple[str, ...]] = {}
        for key, name in self._let_down:
            in_vain[key] = (*in_vain.get(key, ()), name)
        self.in_vain = in_vain  # replaced whole, as placing reads it from another thread


@contextmanager
def expecting(transaction: Transaction, policy: Policy, seconds: float) -> Iterator[list[Expected]]:
    """A what-if in which the pods that start within `seconds` are bound.

    Yields those whose node is not on yet.
    """
    snapshot = transaction.snapshot
    soon = [pod for pod in snapshot.waiting() if _starts_by(pod, snapshot.now + seconds)]
    scheduler, expected = Scheduler(policy, snapshot), []
    with transaction.trial():
        if soon:
            _finish_start_ups(snapshot)
        for pod in units_in_order(soon, policy, snapshot):
            placements = scheduler.schedule_unit(pod)
            if isinstance(placements, Unplaced):
                if placements.cause is Wait.ENVELOPE and pod.control is Control.NONE:
                    unpowered = (each.key for each in snapshot.cluster.gangs.waiting(pod))
                    transaction.unpowered.update(unpowered)
                continue
            # Past `nodePower.maxBooting`, a gang's other nodes follow in later cycles.
            for placement in placements:
                node, wake = snapshot.cluster.node(placement.node.name), None
                if node.state not in (NodeState.ON, NodeState.BOOTING):
                    wake = _wake_for(placement.pod, node, snapshot.now)
                    if not transaction.propose(wake):
                        continue
                if node.state is not NodeState.ON:
                    expected.append(Expected(placement.pod, node.name, wake))
                scheduler.assume(placement)
        yield expected


def _finish_start_ups(snapshot: Snapshot) -> None:
    """In a what-if, let the nodes that are still starting up match their templates."""
    for node in snapshot.nodes(snapshot.usable()):
        if node.start_up and node.is_starting_up(snapshot.now):
            template = node.start_up
            snapshot.cluster.put_node(
                replace(node, extended=template.extended, taints=template.taints)
            )


def _is_pending(pod: Pod, cluster: Cluster) -> bool:
    return pod.key in cluster.pending and cluster.pending[pod.key].uid == pod.uid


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
