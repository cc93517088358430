"""Powering nodes on: for pods that wait now, and ahead of those that are planned."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from policies.estimate.heat.ceiling import cool_enough
from policies.estimate.slack import boot_seconds
from policies.framework.placing import in_order, sized
from policies.framework.transaction import Transaction
from policies.model.actions import PowerOn, Wait
from policies.model.arrays import Mask
from policies.model.node import Node, NodeState
from policies.model.plan import Start
from policies.model.pod import Control, Pod
from policies.model.snapshot import Snapshot
from policies.model.wording import clock
from policies.policy import Policy
from policies.power.ledger import Headroom
from policies.scheduling.filters.fit import feasible
from policies.scheduling.scores import cheapest


def wake_for_waiting(transaction: Transaction, policy: Policy) -> None:
    """Wake a node for each pod that no node which is on or booting will hold."""
    snapshot = transaction.snapshot
    if not (snapshot.usable(NodeState.OFF) | snapshot.usable(NodeState.DRAINING)).any():
        return
    with expecting(snapshot, policy, boot_seconds(snapshot)) as wanted:
        pass
    for node, pod in wanted.items():
        until = pod.hold.until if pod.hold else math.inf
        when = "is waiting" if math.isinf(until) else f"starts at {clock(until, snapshot.now)}"
        transaction.propose(PowerOn(node, f"{pod.key} needs it and {when}"))


@contextmanager
def expecting(snapshot: Snapshot, policy: Policy, seconds: float) -> Iterator[dict[str, Pod]]:
    """A what-if in which the pods that start within `seconds` are bound.

    Yields the nodes that would have to be woken for them, each with the first pod that needs it.
    """
    soon = [pod for pod in snapshot.waiting() if _starts_by(pod, snapshot.now + seconds)]
    wanted: dict[str, Pod] = {}
    with snapshot.cluster.what_if():
        if soon:
            _book(snapshot, policy, in_order(soon, policy, snapshot), wanted)
        yield wanted


def _starts_by(pod: Pod, time: float) -> bool:
    if pod.control is Control.NONE:
        return True
    return pod.hold is not None and (pod.hold.cause is Wait.NODE or pod.hold.until <= time)


def _book(snapshot: Snapshot, policy: Policy, pods: Iterable[Pod], wanted: dict[str, Pod]) -> None:
    cluster = snapshot.cluster
    limited = policy.keeps_envelope and math.isfinite(snapshot.envelope.grid_limit_watts)
    headroom = Headroom(snapshot, policy) if limited else None
    reachable, trial = snapshot.reachable(), Transaction(snapshot)
    for pod in pods:
        if pod.control is not Control.NONE:
            pod = sized(trial, policy, pod, _start_of(pod, snapshot))
        fits = feasible(pod, cluster, policy.open_to(pod, snapshot, reachable))
        if pod.control is not Control.NONE:
            fits = cool_enough(pod, snapshot, fits)
        if headroom and fits.any() and headroom.binds(pod):
            fits &= headroom.allows(pod)
        node = _choose(pod, snapshot, policy, fits) if fits.any() else None
        if node is None:
            continue
        if node.state in (NodeState.DRAINING, NodeState.OFF):
            if not trial.propose(PowerOn(node.name, "")):
                continue
            wanted[node.name] = pod
        cluster.put_pod(pod.bound(node.name, snapshot.now))


def _choose(pod: Pod, snapshot: Snapshot, policy: Policy, fits: Mask) -> Node | None:
    """A node that is on or booting; else one that is draining; else one that is off."""
    cluster, state = snapshot.cluster, snapshot.cluster.in_state
    costs = policy.choose(pod, snapshot)
    if pod.control is not Control.NONE and (fits & np.isfinite(costs)).any():
        fits = fits & np.isfinite(costs)
    start = _start_of(pod, snapshot)
    planned = cluster.rows.get(start.node or "") if start else None
    awake = state[NodeState.ON] | state[NodeState.BOOTING]
    for tier in (awake, state[NodeState.DRAINING], state[NodeState.OFF]):
        among = fits & tier
        if planned is not None and among[planned]:
            return cluster.nodes[planned]
        if among.any():
            return cluster.nodes[cheapest(costs, among, cluster)]
    return None


def _start_of(pod: Pod, snapshot: Snapshot) -> Start | None:
    return snapshot.plan.starts.get(pod.key) if snapshot.plan else None
