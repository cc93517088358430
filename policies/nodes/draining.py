"""Powering nodes off once they have had little or nothing to do for a while."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from policies.estimate.slack import boot_seconds
from policies.framework.guard import why_not_off
from policies.framework.transaction import Transaction
from policies.model.actions import PowerOff, PowerOn
from policies.model.arrays import Mask
from policies.model.cluster import CPU, MEMORY, Cluster
from policies.model.node import NodeState
from policies.model.snapshot import Snapshot
from policies.model.wording import clock, count, span
from policies.nodes.waking import expecting
from policies.policy import Policy
from policies.power.curves import watts_when_on
from policies.power.ledger import Headroom
from policies.scheduling.scores import cheapest, watts_per_core

# Whatever should be done to a node's pods first; taken back if the node then stays on.
Prepare = Callable[[Transaction, str], None]
# Finding out whether a node's pods fit elsewhere is dear, so a refusal stands for a while.
RETRY_STEPS = 5
# A stand-in is worth a power cycle if it idles on under this share of the other node's watts.
STAND_IN_SHARE = 0.7


def empty(snapshot: Snapshot) -> Mask:
    return snapshot.cluster.workloads < 1


def under_half(snapshot: Snapshot) -> Mask:
    """Under 50% requested in CPU and memory and running no job, as cluster-autoscaler has it."""
    cluster = snapshot.cluster
    light = snapshot.usable()
    for resource in (CPU, MEMORY):
        light &= cluster.requested[resource] < cluster.allocatable[resource] / 2
    for node in snapshot.nodes(light):
        if any(pod.is_batch for pod in cluster.pods_on(node.name)):
            light[cluster.rows[node.name]] = False
    return light


@dataclass
class SleepWhen:
    """Drain and power off the nodes for which `unneeded` has held for `nodePower.idleAfter`."""

    unneeded: Callable[[Snapshot], Mask]
    prepare: Prepare | None = None
    since: dict[str, float] = field(default_factory=dict)
    refused: dict[str, tuple[float, str]] = field(default_factory=dict)  # until when, and why

    def __call__(self, transaction: Transaction, policy: Policy) -> None:
        snapshot = transaction.snapshot
        cluster, now = snapshot.cluster, snapshot.now
        wait = snapshot.envelope.node_power.idle_after_seconds
        names = [node.name for node in snapshot.nodes(snapshot.usable() & self.unneeded(snapshot))]
        self.since = {name: self.since.get(name, now) for name in names}
        retry_at = now + RETRY_STEPS * snapshot.step_seconds
        self.refused = {name: kept for name, kept in self.refused.items() if now < kept[0]}
        ripe = {}
        for name, since in self.since.items():
            if reason := cluster.node(name).stays_on:
                transaction.kept_on[name] = f"it {reason}"
            elif name in self.refused:
                transaction.kept_on[name] = self.refused[name][1]
            elif now - since < wait:
                transaction.kept_on[name] = (
                    f"it goes off at {clock(since + wait, now)} unless it is needed"
                )
            else:
                ripe[name] = f"too little to do for {span(now - since)}"
        if ripe:
            power_off(transaction, policy, _empty_and_hungry_first(ripe, cluster), self.prepare)
        for name in ripe:
            if name in transaction.kept_on and cluster.workloads[cluster.rows[name]]:
                self.refused[name] = (retry_at, transaction.kept_on[name])


def _empty_and_hungry_first(reasons: dict[str, str], cluster: Cluster) -> dict[str, str]:
    hunger = watts_per_core(cluster)

    def turn(name: str) -> tuple[bool, float]:
        row = cluster.rows[name]
        return cluster.workloads[row] > 0, -hunger[row]

    return {name: reasons[name] for name in sorted(reasons, key=turn)}


def power_off(
    transaction: Transaction,
    policy: Policy,
    reasons: dict[str, str],
    prepare: Prepare | None = None,
) -> None:
    """Power nodes off in order, except the spares and those that pods are about to need."""
    snapshot = transaction.snapshot
    cluster = snapshot.cluster
    before = cluster.workloads.copy()
    # A node that would have to boot again before it had even stopped is better left on.
    with expecting(snapshot, policy, 2 * boot_seconds(snapshot)):
        booked = cluster.workloads > before
    spare = snapshot.envelope.node_power.spare
    for name, reason in reasons.items():
        row = cluster.rows[name]
        if booked[row]:
            transaction.kept_on[name] = "a pod is about to start on it"
        elif spare and before[row] < 1 and np.count_nonzero(_spares(snapshot)) <= spare:
            transaction.kept_on[name] = f"nodePower.spare keeps {count(spare, 'empty node')} on"
        elif _drained(transaction, PowerOff(name, reason), prepare):
            transaction.kept_on.pop(name, None)
        else:
            transaction.kept_on[name] = transaction.refused[-1][1]
            if before[row] < 1 and cluster.nodes[row].profile.devices:
                _wake_stand_in(transaction, policy, row)


def _wake_stand_in(transaction: Transaction, policy: Policy, row: int) -> None:
    """Let a cheaper node make up `nodePower.minOn` in place of one with idle GPUs."""
    snapshot = transaction.snapshot
    cluster, envelope = snapshot.cluster, snapshot.envelope
    unbound = replace(envelope, node_power=replace(envelope.node_power, min_on=0))
    if snapshot.usable(NodeState.BOOTING).any() or why_not_off(
        cluster.nodes[row], replace(snapshot, envelope=unbound)
    ):
        return
    idle, hunger = watts_when_on(cluster, np.zeros(len(cluster.nodes))), watts_per_core(cluster)
    # It must be the less hungry too, or it would be the one that goes off again.
    among = snapshot.usable(NodeState.OFF) & (hunger < hunger[row])
    among &= idle < STAND_IN_SHARE * idle[row]
    if not among.any():
        return
    node = cluster.nodes[cheapest(idle, among, cluster)]
    needs = max(node.profile.boot_watts, idle[cluster.rows[node.name]]) * envelope.pue
    if not policy.keeps_envelope or Headroom(snapshot).watts >= needs:
        why = f"it can make up nodePower.minOn on less power than {cluster.nodes[row].name}"
        transaction.propose(PowerOn(node.name, why))


def _drained(transaction: Transaction, action: PowerOff, prepare: Prepare | None) -> bool:
    with transaction.trial() as keep:
        if prepare:
            prepare(transaction, action.node)
        if accepted := transaction.propose(action):
            keep()
    return accepted


def keep_minimum(transaction: Transaction, policy: Policy) -> None:
    """Wake nodes until `nodePower.minOn` are on and `nodePower.spare` of them are empty."""
    snapshot = transaction.snapshot
    cluster, rules = snapshot.cluster, snapshot.envelope.node_power
    awake = snapshot.usable() | snapshot.usable(NodeState.BOOTING)
    below_minimum = rules.min_on - np.count_nonzero(awake)
    missing = max(below_minimum, rules.spare - np.count_nonzero(awake & empty(snapshot)))
    if missing <= 0:
        return
    headroom = Headroom(snapshot) if policy.keeps_envelope else None
    hunger = watts_per_core(cluster)
    asleep = snapshot.nodes(snapshot.usable(NodeState.OFF))
    for node in sorted(asleep, key=lambda node: hunger[cluster.rows[node.name]]):
        if missing <= 0:
            break
        needs = max(node.profile.boot_watts, node.profile.watts[0]) * snapshot.envelope.pue
        if below_minimum <= 0 and headroom and headroom.watts < needs:
            continue
        field_name = "minOn" if below_minimum > 0 else "spare"
        if transaction.propose(
            PowerOn(node.name, f"nodePower.{field_name} asks for one more node")
        ):
            missing, below_minimum = missing - 1, below_minimum - 1


def _spares(snapshot: Snapshot) -> Mask:
    return snapshot.usable() & empty(snapshot)
